/** Turns tars into an agent's records, and back. */
import { Readable } from "node:stream";
import { partsOf } from "../../archive/names.ts";
import { readTar } from "../../archive/read.ts";
import { type NewEntry, writeTar } from "../../archive/write.ts";
import { ByteQueue } from "./byte-queue.ts";
import { checkedName, encode, END, RecordReader, relativePath } from "./records.ts";

/** Each batch costs a round trip to the agent. */
const BATCH_BYTES = 512 * 1024;
/** The most that a plain tar holds, in the year 2242. A sandbox can set a time that no Date holds. */
const MAX_MTIME_SECONDS = 8 ** 11 - 1;

async function* recordsOf(entries: AsyncIterable<NewEntry>): AsyncGenerator<Uint8Array> {
  for await (const entry of entries) {
    const { type: kind, mode, linkName = "" } = entry;
    if (kind === "fifo" || kind === "device") continue;
    const path = checkedName(entry.parts.join("/"));
    const named = kind === "link" ? relativePath(linkName) : kind === "symlink" ? linkName : "";
    const size = kind === "file" ? (entry.bytes ?? 0) : 0;
    const mtimeSeconds = entry.mtime.getTime() / 1000;
    yield encode({ kind, path, target: checkedName(named), mode, mtimeSeconds, size });
    if (size > 0) yield* entry.content?.() ?? [];
  }
  yield encode(END);
}

/** Each chunk fits one `write`. Pipes and devices are left out, as a sandbox has no use for them. */
export async function* entriesToRecords(
  entries: AsyncIterable<NewEntry>,
): AsyncGenerator<Uint8Array> {
  const queue = new ByteQueue();
  for await (const piece of recordsOf(entries)) {
    queue.push(piece);
    while (queue.length >= BATCH_BYTES) yield queue.take(BATCH_BYTES);
  }
  if (queue.length > 0) yield queue.take(queue.length);
}

/** An error in the stream itself is passed on as it is. */
export function tarToRecords(tar: Readable): AsyncIterable<Uint8Array> {
  return entriesToRecords(readTar(tar));
}

async function* entriesOf(records: AsyncIterable<Uint8Array>): AsyncGenerator<NewEntry> {
  const source = records[Symbol.asyncIterator]();
  const reader = new RecordReader(source);
  try {
    for (;;) {
      const { kind: type, path, target: linkName, mode, mtimeSeconds, size } = await reader.entry();
      if (type === "end") return await reader.finish();
      yield {
        ...{ type, parts: partsOf(path), linkName, mode, uid: 0, gid: 0, bytes: size },
        mtime: new Date(Math.min(mtimeSeconds, MAX_MTIME_SECONDS) * 1000),
        content: () => reader.body(size),
      };
    }
  } finally {
    await source.return?.();
  }
}

/** The stream fails, and has no end marker, if the records fail or are cut short. */
export function recordsToTar(records: AsyncIterable<Uint8Array>): Readable {
  return Readable.from(writeTar(entriesOf(records)), { objectMode: false });
}
