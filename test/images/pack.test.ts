import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import * as fs from "node:fs";
import { createServer } from "node:net";
import { dirname, join } from "node:path";
import { buffer } from "node:stream/consumers";
import { setTimeout } from "node:timers/promises";
import { describe, expect, it, onTestFinished } from "vitest";
import { extractTar } from "../../src/archive/extract.ts";
import { packFolder } from "../../src/archive/pack.ts";
import { readTar } from "../../src/archive/read.ts";
import { describeLive } from "../live/machine.ts";
import { detailsOf, streamOf, temporaryFolder } from "./tars.ts";

const MiB = 1024 * 1024;

async function entriesOf(tar) {
  const entries = [];
  for await (const entry of readTar(tar)) entries.push({ ...entry, name: entry.parts.join("/") });
  return entries;
}

function sparseFile(bytes) {
  const path = join(temporaryFolder(), "sparse");
  fs.writeFileSync(path, "");
  fs.truncateSync(path, bytes);
  return path;
}

function awkwardFolder() {
  const root = temporaryFolder();
  const at = (name) => join(root, name);
  const deep = `${"d".repeat(120)}/${"e".repeat(200)}`;
  fs.mkdirSync(at(deep), { recursive: true });
  fs.writeFileSync(at(`${deep}/${"f".repeat(255)}`), "long");
  for (const name of ["empty", "no-access", "setuid", "early", "日本 語\n"]) {
    fs.writeFileSync(at(name), name === "empty" ? "" : name);
  }
  fs.writeFileSync(at("large"), randomBytes(MiB + 1));
  fs.chownSync(at("setuid"), 4_000_000_000, 300_000);
  fs.chmodSync(at("setuid"), 0o6755);
  fs.chmodSync(at("no-access"), 0);
  fs.utimesSync(at("early"), new Date(-86_400_000), new Date(-86_400_000));
  fs.mkdirSync(at("sticky"));
  fs.chmodSync(at("sticky"), 0o1777);
  fs.linkSync(at(`${deep}/${"f".repeat(255)}`), at("hard"));
  fs.symlinkSync("/nowhere/é", at("dangling"));
  fs.symlinkSync(deep, at("to-folder"));
  fs.lchownSync(at("to-folder"), 7, 8);
  execFileSync("mkfifo", [at("fifo")]);
  return root;
}

describeLive("a folder's round trip", ["tar", "mkfifo"], () => {
  it("is exact when GNU tar unpacks", async () => {
    const [source, target] = [awkwardFolder(), temporaryFolder()];
    const input = await buffer(packFolder(source, { keepsOwners: true }));
    execFileSync("tar", ["-xp", "--numeric-owner", "-C", target], { input, stdio: "pipe" });
    expect(detailsOf(target)).toEqual(detailsOf(source));
  });

  it.each(["gnu", "posix"])("is exact when GNU tar packs as %s", async (format) => {
    const [source, target] = [awkwardFolder(), temporaryFolder()];
    if (format === "gnu") fs.writeFileSync(Buffer.from(`${source}/caf\xe9`, "latin1"), "latin1");
    const tar = execFileSync("tar", ["-c", "-H", format, "-C", source, "."], { maxBuffer: 9e6 });
    await extractTar(streamOf(tar), target, { asLayer: true });
    expect(detailsOf(target)).toEqual(detailsOf(source));
  });

  it("keeps a mode of 0, and spends no pax header on a fraction of a second", async () => {
    const root = temporaryFolder();
    fs.writeFileSync(join(root, "é"), "", { mode: 0 });
    fs.utimesSync(join(root, "é"), 7.9, 7.9);
    const [, entry] = await entriesOf(packFolder(root));
    expect(entry).toMatchObject({ mode: 0, mtime: new Date(7000), offsetBytes: 1024 });
  });

  it("gives files to root, unless owners are kept", async () => {
    const source = awkwardFolder();
    const ownersOf = async (options) =>
      new Set((await entriesOf(packFolder(source, options))).map((it) => `${it.uid}:${it.gid}`));
    expect(await ownersOf({})).toEqual(new Set(["0:0"]));
    expect(await ownersOf({ keepsOwners: true, asRoot: { uid: 7, gid: 8 } })).toEqual(
      new Set(["0:0", "4000000000:300000"]),
    );
  });
});

describe("packing", () => {
  it("sorts, starts with the root, skips sockets, and repeats itself", async () => {
    const root = temporaryFolder();
    fs.mkdirSync(join(root, "m"));
    for (const name of ["z", "m/b", "a", "m/a"]) fs.writeFileSync(join(root, name), name);
    const server = createServer().listen(join(root, "socket"));
    onTestFinished(() => void server.close());
    await once(server, "listening");
    const tar = await buffer(packFolder(root));
    expect(tar.toString("latin1", 0, 3)).toBe("./\0");
    const names = (await entriesOf(streamOf(tar))).map((it) => it.name);
    expect(names).toEqual(["", "a", "m", "m/a", "m/b", "z"]);
    expect(await buffer(packFolder(root))).toEqual(tar);
  });

  it("states a size over 8 GiB, and reads no further than its reader", async () => {
    const bytes = 9 * 1024 * MiB;
    const tar = packFolder(dirname(sparseFile(bytes)));
    await once(tar, "readable");
    await setTimeout(50);
    expect(tar.readableLength).toBeLessThan(2 * MiB);
    const entries = readTar(tar);
    await entries.next();
    expect((await entries.next()).value).toMatchObject({ parts: ["sparse"], bytes });
    await entries.return();
  });

  it.each([4 * MiB, 12 * MiB])("fails if a file of 8 MiB becomes %i bytes", async (bytes) => {
    const path = sparseFile(8 * MiB);
    const tar = packFolder(dirname(path));
    await once(tar, "readable");
    fs.truncateSync(path, bytes);
    await expect(buffer(tar)).rejects.toThrow(`${path} changed size`);
  });

  it("names what it cannot read", async () => {
    const root = temporaryFolder();
    await expect(buffer(packFolder(`${root}/x`))).rejects.toThrow(`${root}/x: no such file`);
    await expect(buffer(packFolder(sparseFile(0)))).rejects.toThrow("not a folder");
  });
});
