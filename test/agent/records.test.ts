import { PassThrough, Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { setTimeout } from "node:timers/promises";
import tarStream from "tar-stream";
import { describe, expect, it } from "vitest";
import { InputError } from "../../src/core/errors.ts";
import { recordsToTar, tarToRecords } from "../../src/runtime/agent/record-tars.ts";
import { filesToRecords } from "../../src/runtime/agent/records.ts";
import { UploadDigest } from "../../src/runtime/agent/upload-digest.ts";

function tarOf(...entries) {
  const pack = tarStream.pack();
  for (const { text, ...header } of entries) pack.entry(header, text);
  pack.finalize();
  return buffer(pack);
}

const toRecords = (tar) => buffer(tarToRecords(Readable.from([tar])));
const toTar = (records) => buffer(recordsToTar(Readable.from([records])));
const recordsOf = (path, bytes = Buffer.from("text")) => filesToRecords([{ path, bytes, mode: 0 }]);

async function namesIn(tar) {
  const names = [];
  for await (const entry of Readable.from([tar]).pipe(tarStream.extract())) {
    names.push(entry.header.name);
    entry.resume();
  }
  return names;
}

describe("a tar turned into records", () => {
  it("has a digest that heeds all but its times, however it is cut into pieces", async () => {
    async function digestOf(change, pieceBytes = 4096) {
      const last = { name: "b", text: "0123456789abcdef", mtime: new Date(1e12), ...change };
      const records = await toRecords(
        await tarOf({ name: "a", type: "symlink", linkname: "b" }, last),
      );
      const digest = new UploadDigest("unpack");
      for (let at = 0; at < records.length; at += pieceBytes)
        digest.add(records.subarray(at, at + pieceBytes));
      return digest.sha256;
    }
    const first = await digestOf({});
    for (const pieceBytes of [1, 7, 33])
      expect(await digestOf({ mtime: new Date(0) }, pieceBytes)).toBe(first);
    for (const change of [{ name: "c" }, { mode: 0o755 }, { text: "01234567_9abcdef" }]) {
      expect(await digestOf(change)).not.toBe(first);
    }
  });

  it("loses leading slashes and dots, and special files", async () => {
    const tar = await tarOf(
      { name: "./", type: "directory" },
      { name: "/a", text: "1" },
      { name: "./b//c", text: "" },
      { name: "pipe", type: "fifo" },
      { name: "disk", type: "block-device" },
    );
    expect(await namesIn(await toTar(await toRecords(tar)))).toEqual(["./", "a", "b/c"]);
  });

  it.each([
    { name: "a/../../b", text: "" },
    { name: "a", type: "link", linkname: "../b" },
    { name: "x".repeat(5000), text: "" },
    { name: ".", text: "1" },
  ])("is refused for a bad path (%#)", async (entry) => {
    await expect(toRecords(await tarOf(entry))).rejects.toThrow(InputError);
  });

  it("is refused if it is no tar, or is cut anywhere", async () => {
    await expect(toRecords(Buffer.alloc(2048, "x"))).rejects.toThrow(InputError);
    const tar = await tarOf({ name: "a", text: "\0".repeat(1024) }, { name: "é", text: "1" });
    for (let length = 0; length < tar.length - 512; length += 256) {
      await expect(toRecords(tar.subarray(0, length))).rejects.toThrow(InputError);
    }
  });

  it("passes on the failure of its stream", async () => {
    const stream = new PassThrough();
    const result = buffer(tarToRecords(stream));
    stream.write((await tarOf({ name: "a", text: "1".repeat(9999) })).subarray(0, 2000));
    await setTimeout(10);
    stream.destroy(new Error("the client left"));
    await expect(result).rejects.toThrow("the client left");
  });
});

describe("records turned into a tar", () => {
  it("are refused if they are cut, malformed or lead out of the folder", async () => {
    const records = Buffer.from(recordsOf("a"));
    for (let length = 0; length < records.length; length++) {
      await expect(toTar(records.subarray(0, length))).rejects.toThrow(InputError);
    }
    for (const bad of [
      Buffer.alloc(99, 255),
      recordsOf("../a"),
      Buffer.concat([records, records]),
    ]) {
      await expect(toTar(bad)).rejects.toThrow(InputError);
    }
  });

  it("give a tar that opens, whatever time a file has", async () => {
    const records = Buffer.from(recordsOf("é"));
    records.writeBigUInt64LE(2n ** 63n - 1n, 8);
    expect(await namesIn(await toTar(await toRecords(await toTar(records))))).toEqual(["é"]);
  });

  it("are read no faster than the tar, in either direction", async () => {
    const record = recordsOf("a", Buffer.alloc(100_000)).subarray(0, -32);
    let count = 0;
    async function* endless() {
      for (; count < 10_000; count++) yield record;
    }
    const tar = recordsToTar(endless());
    const records = tarToRecords(tar)[Symbol.asyncIterator]();
    await records.next();
    await setTimeout(100);
    expect(count).toBeLessThan(100);
    await records.return();
    tar.destroy();
  });
});
