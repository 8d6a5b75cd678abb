import { isUtf8 } from "node:buffer";

type TextEncoding = "utf-8" | "utf-16le" | "utf-16be" | "windows-1252";

const sniffedBytes = 4096;

/** UTF-16 without a byte order mark shows in its ASCII characters, whose high byte is zero. */
function unmarkedUtf16(bytes: Uint8Array): TextEncoding | undefined {
  const units = Math.floor(Math.min(bytes.length, sniffedBytes) / 2);
  let little = 0;
  let big = 0;
  for (let unit = 0; unit < units; unit++) {
    const first = bytes[2 * unit];
    const second = bytes[2 * unit + 1];
    if (first !== 0 && second === 0) little++;
    if (first === 0 && second !== 0) big++;
  }
  if (little > units / 2) return "utf-16le";
  return big > units / 2 ? "utf-16be" : undefined;
}

function detectEncoding(bytes: Uint8Array): TextEncoding {
  if (bytes[0] === 0xff && bytes[1] === 0xfe) return "utf-16le";
  if (bytes[0] === 0xfe && bytes[1] === 0xff) return "utf-16be";
  if (bytes[0] === 0xef && bytes[1] === 0xbb && bytes[2] === 0xbf) return "utf-8";
  return unmarkedUtf16(bytes) ?? (isUtf8(bytes) ? "utf-8" : "windows-1252");
}

/** A whole file as text, without its byte order mark. What is not Unicode is Windows-1252. */
export function decodeText(bytes: Uint8Array): string {
  const decoder = new TextDecoder(detectEncoding(bytes));
  // Outside streaming mode, some releases of Node read Windows-1252 as Latin-1 and lose its quotes.
  return (decoder.decode(bytes, { stream: true }) + decoder.decode()).replace(/^\uFEFF+/, "");
}
