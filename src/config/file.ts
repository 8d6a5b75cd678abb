import { closeSync, fstatSync, openSync, readSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, isAbsolute, join } from "node:path";
import { maxFileBytes } from "./limits.ts";
import { decodeText } from "./text.ts";
import { type Origin, refuse } from "./written.ts";

export interface ConfigFile {
  readonly text: string;
  readonly origin: Origin;
}

const causeByCode = new Map([
  ["ENOENT", "no such file"],
  ["ENOTDIR", "no such file"],
  ["EISDIR", "this is a folder; name a YAML file in it"],
  ["EACCES", "no permission to read this file"],
  ["ENAMETOOLONG", "the file name is too long"],
]);

/** A file name as the working directory sees it. No shell has expanded its `~`. */
export function locate(written: string, folder: string): string {
  if (/^~([/\\]|$)/.test(written)) return join(homedir(), written.slice(1));
  return isAbsolute(written) ? written : join(folder, written);
}

/** Stops one byte past the limit, since a pipe or a device does not state its size. */
function readBounded(file: string): { bytes: Uint8Array; isRegular: boolean } {
  const descriptor = openSync(file, "r");
  try {
    const buffer = Buffer.allocUnsafe(maxFileBytes + 1);
    let length = 0;
    while (length < buffer.length) {
      const readBytes = readSync(descriptor, buffer, length, buffer.length - length, null);
      if (readBytes === 0) break;
      length += readBytes;
    }
    return { bytes: buffer.subarray(0, length), isRegular: fstatSync(descriptor).isFile() };
  } finally {
    closeSync(descriptor);
  }
}

export function readConfigFile(file: string): ConfigFile {
  let content;
  try {
    content = readBounded(file);
  } catch (error) {
    const { code = "", message } = error as NodeJS.ErrnoException;
    return refuse(file, causeByCode.get(code) ?? `cannot read this file: ${message}`);
  }
  if (content.bytes.length > maxFileBytes) {
    refuse(file, `larger than ${maxFileBytes / 2 ** 20} MiB, the limit for a configuration file`);
  }
  const decoded = decodeText(content.bytes);
  // DOS tools end a text file with Ctrl-Z.
  const text = decoded.endsWith("\x1a") ? decoded.slice(0, -1) : decoded;
  if (/[^\P{Cc}\t\n\f\r\x7f-\x9f]/u.test(text)) {
    refuse(file, "this is a binary file; expected YAML or JSON as plain text");
  }
  const folder = content.isRegular ? dirname(file) : ".";
  return { text, origin: { kind: "file", label: file, folder } };
}
