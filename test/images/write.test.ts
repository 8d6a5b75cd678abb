import { execFileSync } from "node:child_process";
import { buffer } from "node:stream/consumers";
import { describe, expect, it } from "vitest";
import { readTar } from "../../src/archive/read.ts";
import { relocateTar } from "../../src/archive/relocate.ts";
import { writeTar } from "../../src/archive/write.ts";
import { file, folder, hardLink, mtime, streamOf, symlink, tarOf } from "./tars.ts";

async function entriesOf(tar) {
  const entries = [];
  for await (const entry of readTar(tar)) {
    const text = (await buffer(entry.content())).toString("latin1");
    entries.push({ ...entry, name: entry.parts.join("/"), text });
  }
  return entries;
}

async function* inPieces(bytes, pieceBytes) {
  for (let at = 0; at < bytes.length; at += pieceBytes) yield bytes.subarray(at, at + pieceBytes);
}

const plain = { type: "file", parts: ["a"], mode: 0o644, uid: 0, gid: 0, mtime };
const holding = (text) => ({ bytes: text.length, content: () => streamOf(Buffer.from(text)) });

describe("readTar", () => {
  it("takes an empty file whose name ends in a slash for a folder, as in V7", async () => {
    const tar = await tarOf(file("a/"), file("a/b"), file("c/", "content"));
    expect(await entriesOf(streamOf(tar))).toMatchObject([
      { name: "a", type: "directory" },
      { name: "a/b", type: "file" },
      { name: "c", type: "file", text: "content" },
    ]);
  });

  it("keeps a file a file when GNU tar cuts its long name after a slash", async () => {
    const name = `${"x".repeat(99)}/y`;
    const options = ["-cf", "-", "--format=gnu", `--transform=s,.*,${name},`];
    const tar = execFileSync("tar", [...options, "package.json"]);
    expect(await entriesOf(streamOf(tar))).toMatchObject([{ name, type: "file" }]);
  });
});

describe("writeTar", () => {
  const everyByte = String.fromCharCode(...Array(256).keys());
  const entries = [
    { ...plain, type: "directory", parts: [], mode: 0 },
    { ...plain, parts: ["x".repeat(99), "\xff\n"], ...holding("x".repeat(70_000)) },
    { ...plain, type: "symlink", linkName: "\xfe".repeat(4095), mtime: new Date(-1001) },
    { ...plain, type: "fifo", uid: 2 ** 32 - 2, gid: 8 ** 7, mtime: new Date(1_700_000_000_999) },
    { ...plain, type: "link", parts: ["\xff".repeat(100)], linkName: "a" },
    { ...plain, type: "device" },
    // Their records' lengths pass from two digits to three.
    ...[70, 71, 72, 73, 74, 75, 76, 77].map((bytes) => ({
      ...plain,
      xattrs: new Map([
        ["user.a", "\xff".repeat(bytes)],
        ["user.\xff=%3D", everyByte],
      ]),
    })),
  ];

  it.each([100, 4096, 2 ** 20])("writes what readTar reads, in pieces of %i", async (bytes) => {
    const tar = await buffer(writeTar(entries));
    const expected = entries.map((it) => {
      const fields = Object.entries(it).filter(([key]) => key !== "content");
      return Object.fromEntries(fields);
    });
    expect(await entriesOf(inPieces(tar, bytes))).toMatchObject(expected);
    expect((await buffer(writeTar(readTar(inPieces(tar, bytes))))).equals(tar)).toBe(true);
  });

  it("writes what the system's tar reads", async () => {
    const name = `${"x".repeat(99)}/${"y".repeat(99)}`;
    const entry = { ...plain, parts: name.split("/"), uid: 2 ** 31, ...holding("content") };
    const input = await buffer(writeTar([plain, entry]));
    expect(execFileSync("tar", ["-xOf", "-", name], { input }).toString()).toBe("content");
    expect(execFileSync("tar", ["-tvf", "-"], { input }).toString()).toContain("2147483648");
  });

  it.each([2, 4])("refuses content that is not of its stated size (%i)", async (bytes) => {
    const tar = writeTar([{ ...plain, ...holding("abc"), bytes }]);
    await expect(buffer(tar)).rejects.toThrow(`"a" does not have ${bytes} bytes`);
  });
});

describe("readTar", () => {
  it("does not round a time into the next second", async () => {
    const tar = await tarOf(file("a", "", { pax: { mtime: "1700000000.999999999" } }));
    expect((await entriesOf(streamOf(tar)))[0].mtime.getTime()).toBe(1_700_000_000_999);
  });

  it("holds only so many bytes of headers", async () => {
    const tar = await buffer(writeTar([{ ...plain, xattrs: new Map([["user.a", "b"]]) }]));
    const padded = inPieces(Buffer.concat([Buffer.alloc(17 * 2 ** 20), tar]), 2 ** 20);
    await expect(entriesOf(padded)).rejects.toThrow("more than 16777216 bytes of headers");
  });
});

describe("relocateTar", () => {
  const source = () =>
    tarOf(
      ...[folder("./", { mode: 0o750, uid: 5 }), file("./a", "text"), hardLink("b", "./a")],
      ...[symlink("c", "/a"), file(".wh.d")],
    );
  const moved = async (folder) => entriesOf(relocateTar(streamOf(await source()), folder));

  it("moves entries and hard links, under parents as systems have them", async () => {
    expect(await moved("/var/tmp//work/")).toMatchObject([
      { name: "", mode: 0o755, uid: 0 },
      { name: "var", mode: 0o755, uid: 0, mtime: new Date("2000-01-01T00:00:00Z") },
      { name: "var/tmp", mode: 0o1777 },
      { name: "var/tmp/work", mode: 0o750, uid: 5 },
      { name: "var/tmp/work/a", text: "text" },
      { name: "var/tmp/work/b", linkName: "var/tmp/work/a" },
      { name: "var/tmp/work/c", linkName: "/a" },
      { name: "var/tmp/work/.wh.d" },
    ]);
  });

  it.each([
    ["tmp", 0o1777],
    ["root", 0o700],
  ])("leaves /%s its mode", async (name, mode) => {
    const entries = (await moved(`/${name}`)).filter((it) => it.name === name);
    expect(entries).toMatchObject([{ mode, uid: 0 }]);
  });

  it.each(["", "work", "/a/../b", "/a\0", "/.wh.a"])("refuses the folder %j", async (folder) => {
    await expect(moved(folder)).rejects.toThrow(/is not an absolute path|as deletions do/);
  });
});
