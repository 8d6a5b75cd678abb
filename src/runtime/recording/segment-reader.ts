import type { FileHandle } from "node:fs/promises";
import { InputError } from "../../core/errors.ts";
import { type Entry, formatVersion, type Header, type RecordedKind } from "./format.ts";

const newline = 0x0a;
const maxLineBytes = 256 * 2 ** 20;

export interface Line {
  /** `file:number`. */
  readonly place: string;
  readonly number: number;
  readonly text: string;
}

export function refuseAt(place: string, cause: string): never {
  throw new InputError({ message: `${place}: ${cause}` });
}

/**
 * The finished lines that the file has now. An unfinished last one is no damage: the daemon may be
 * writing it, or may have died doing so.
 */
export async function* linesOf(file: FileHandle, path: string): AsyncGenerator<Line, void> {
  const { size } = await file.stat();
  if (size === 0) return;
  const chunks = file.createReadStream({ end: size - 1, autoClose: false, highWaterMark: 2 ** 20 });
  let parts: Buffer[] = [];
  let number = 1;
  for await (const chunk of chunks as AsyncIterable<Buffer>) {
    let start = 0;
    for (let end = chunk.indexOf(newline); end >= 0; end = chunk.indexOf(newline, start)) {
      const text = Buffer.concat([...parts, chunk.subarray(start, end)]).toString();
      yield { place: `${path}:${number}`, number: number++, text };
      parts = [];
      start = end + 1;
    }
    parts.push(chunk.subarray(start));
    if (parts.reduce((bytes, part) => bytes + part.length, 0) > maxLineBytes) {
      refuseAt(`${path}:${number}`, `damaged: the line is over ${maxLineBytes / 2 ** 20} MiB long`);
    }
  }
}

function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null;
}

function parseLine({ place, text }: Line): Record<string, unknown> {
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch {
    refuseAt(place, "damaged: the line is not JSON");
  }
  return isObject(value) ? value : refuseAt(place, "damaged: the line is not a JSON object");
}

/** Leaves the policy unchecked: it is not needed if another takes its place. */
export function parseHeader(line: Line, kind: RecordedKind): Header {
  const header = parseLine(line);
  const { format, core, policy, policyHash, checkpoint } = header;
  if (typeof format === "number" && format > formatVersion) {
    const cause = `the recording has format ${format}, and this dsec reads ${formatVersion}`;
    refuseAt(line.place, `${cause}; replay it with a newer dsec`);
  }
  const texts = [policyHash, checkpoint, ...(isObject(core) ? [core.version, core.hash] : [core])];
  const isWhole = isObject(core) && isObject(policy) && texts.every((it) => typeof it === "string");
  if (format !== formatVersion || !isWhole) {
    refuseAt(line.place, "damaged: the line is not a segment's header");
  }
  if (header.kind !== kind) {
    refuseAt(line.place, `expected a ${kind} segment here, got ${JSON.stringify(header.kind)}`);
  }
  return header as unknown as Header;
}

export function parseEntry(line: Line): Entry {
  const entry = parseLine(line);
  const { atMs, event, commands } = entry;
  const hasEvent = isObject(event) && typeof event._tag === "string";
  if (typeof atMs !== "number" || !hasEvent || !Array.isArray(commands)) {
    refuseAt(line.place, "damaged: expected an event with its time and commands");
  }
  return entry as unknown as Entry;
}
