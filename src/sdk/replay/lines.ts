/** A trajectory's JSON Lines, as people save them: perhaps compressed, in UTF-8 or UTF-16. */
import { isUtf8 } from "node:buffer";
import { ByteReader } from "../../archive/byte-reader.ts";
import { decompress } from "../../archive/decompress.ts";
import { causeOf, messageOf } from "../../archive/errors.ts";
import { DsecError } from "../error.ts";

/** Something that should be an entry, and where it was found. */
export interface Found {
  readonly value: unknown;
  readonly place: string;
}

// The largest result has two streams of 16 MiB, in base64.
const maxLineMiB = 128;
const lineFeed = 0x0a;

export function damaged(place: string, cause: string): DsecError {
  return new DsecError("invalid", `${place}: ${cause}`, { field: "entries" });
}

async function* asUtf8(source: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  const reader = new ByteReader(decompress(source));
  try {
    const mark = (await reader.peek(2)).toString("hex");
    if (mark !== "fffe" && mark !== "feff") return void (yield* reader.rest());
    const decoder = new TextDecoder(mark === "fffe" ? "utf-16le" : "utf-16be");
    for await (const chunk of reader.rest()) {
      yield Buffer.from(decoder.decode(chunk, { stream: true }));
    }
    yield Buffer.from(decoder.decode());
  } finally {
    reader.release();
  }
}

/** Undefined if the line is blank. */
function parse(line: Buffer, place: string): unknown {
  // A guess at the encoding could change a command.
  if (!isUtf8(line)) throw damaged(place, "is not UTF-8; save the file as UTF-8");
  // This also drops byte order marks, of which joined files have several.
  const text = line.toString().trim();
  if (text === "") return undefined;
  if (text.includes("\0")) throw damaged(place, "has NUL bytes; save the file as UTF-8");
  if (/^[[{]$/.test(text)) throw damaged(place, "expected one entry on each line, as from jq -c");
  try {
    return JSON.parse(text);
  } catch (error) {
    throw damaged(place, `is damaged or cut short (${messageOf(error)})`);
  }
}

export async function* valuesIn(
  name: string,
  source: AsyncIterable<Buffer>,
): AsyncGenerator<Found, void> {
  let [number, heldBytes] = [1, 0];
  let held: Buffer[] = [];
  const place = (): string => `${name}, line ${number}`;
  function hold(piece: Buffer): void {
    held.push(piece);
    heldBytes += piece.length;
    if (heldBytes > maxLineMiB * 2 ** 20) throw damaged(place(), `has over ${maxLineMiB} MiB`);
  }
  function* endLine(): Generator<Found> {
    const value = parse(Buffer.concat(held), place());
    [held, heldBytes] = [[], 0];
    if (value !== undefined) yield { value, place: place() };
    number++;
  }
  try {
    for await (let chunk of asUtf8(source)) {
      for (let end; (end = chunk.indexOf(lineFeed)) >= 0; chunk = chunk.subarray(end + 1)) {
        hold(chunk.subarray(0, end));
        yield* endLine();
      }
      hold(chunk);
    }
    yield* endLine();
  } catch (error) {
    if (error instanceof DsecError) throw error;
    throw damaged(number > 1 ? place() : name, causeOf(error));
  }
}
