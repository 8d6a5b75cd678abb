import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import * as fs from "node:fs";
import { join } from "node:path";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import { expect, it } from "vitest";
import { decompress } from "../../src/archive/decompress.ts";
import { describeLive } from "../live/machine.ts";
import { digestOf, streamOf, temporaryFolder } from "./tars.ts";

const run = (program, input, ...flags) =>
  execFileSync(program, ["-c", ...flags], { input, maxBuffer: 1e8 });
const plainOf = (bytes) => buffer(decompress(streamOf(bytes)));

describeLive("decompression", ["zstd", "xz", "bzip2"], () => {
  const text = Array.from({ length: 50_000 }, (_, index) => `line ${index ** 2}\n`).join("");
  const data = Buffer.concat([Buffer.from(text), randomBytes(300_000), Buffer.alloc(400_000)]);

  it.each([["gzip"], ["zstd"], ["zstd", "-12", "--no-check"]])(
    "undoes %s %s",
    async (program, ...flags) => {
      expect(digestOf(await plainOf(run(program, data, ...flags)))).toBe(digestOf(data));
    },
  );

  it.each([0, 1, 300, 70_000, 500_000])("undoes zstd of a file of %i bytes", async (bytes) => {
    const path = join(temporaryFolder(), "file");
    fs.writeFileSync(path, data.subarray(0, bytes));
    expect(digestOf(await plainOf(run("zstd", "", path)))).toBe(digestOf(data.subarray(0, bytes)));
  });

  it("joins members and frames, skips metadata, and takes a byte at a time", async () => {
    const skippable = Buffer.from("502a4d1802000000ffff", "hex");
    for (const pieces of [
      [gzipSync("one"), gzipSync("two"), Buffer.alloc(9)],
      [skippable, run("zstd", "one"), skippable, run("zstd", "two")],
      [Buffer.from("onetwo")],
    ]) {
      const bytes = Readable.from([...Buffer.concat(pieces)].map((byte) => Buffer.of(byte)));
      expect(String(await buffer(decompress(bytes)))).toBe("onetwo");
    }
  });

  it("unpacks a zstd bomb only as fast as it is read", async () => {
    const runOf128KiB = Buffer.from("02001000", "hex");
    const bomb = Buffer.concat([
      Buffer.from("28b52ffd0038", "hex"),
      ...Array(999).fill(runOf128KiB),
    ]);
    const chunks = decompress(streamOf(bomb));
    expect((await chunks.next()).value.length).toBeLessThan(1024 * 1024);
    await chunks.return();
  });

  it.each([
    ["xz -dk", () => run("xz", "x", "-0")],
    ["bzip2 -dk", () => run("bzip2", "x")],
    ["without --long", () => run("zstd", "x", "--long=27")],
    ["zstd data is cut short", () => run("zstd", data).subarray(0, -1)],
    ["something else follows", () => Buffer.concat([run("zstd", "x"), Buffer.from("more")])],
    ["does not match its checksum", () => run("zstd", randomBytes(999)).fill(1, 500, 510)],
    ["gzip data is damaged", () => gzipSync(data).fill(1, 5000, 5010)],
  ])("refuses with '%s'", async (message, make) => {
    await expect(plainOf(make())).rejects.toThrow(message);
  });
});
