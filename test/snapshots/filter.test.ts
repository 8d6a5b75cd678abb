/** What no container produces at will: tars from an untrusted guest, and changes amid a snapshot. */
import { mkdtempSync, readdirSync, rmSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { expect, it, onTestFinished } from "vitest";
import { readTar } from "../../src/archive/read.ts";
import { writeTar } from "../../src/archive/write.ts";
import { addressOf, openStores } from "../../src/runtime/layers/store/open.ts";
import { filterChanges } from "../../src/runtime/snapshots/filter.ts";
import { takeSnapshot } from "../../src/runtime/snapshots/take.ts";

const attributes = { mode: 0o755, uid: 0, gid: 0, mtime: new Date(0) };
const entry = (type, path, more) => ({ type, parts: path.split("/"), ...attributes, ...more });
const file = (path, content = "", more = {}) =>
  entry("file", path, { bytes: content.length, content: () => [Buffer.from(content)], ...more });
const link = (path, linkName) => entry("link", path, { linkName });
const place = (fate, children = {}) => ({
  fate,
  folder: attributes,
  children: new Map(Object.entries(children)),
});

function newFolder() {
  const folder = mkdtempSync(join(tmpdir(), "dsec-filter-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  return folder;
}

async function filter(entries, exclusions = place("kept")) {
  const draft = join(newFolder(), "draft");
  await writeFile(draft, writeTar(entries));
  const kept = {};
  for await (const it of readTar(Readable.from(filterChanges(draft, exclusions)))) {
    kept[it.parts.join("/")] = { ...it, text: await text(it.content()) };
  }
  return kept;
}

it("drops devices, mount points, uploads and attributes that an overlay would obey", async () => {
  const xattrs = new Map(
    ["trusted.overlay.redirect", "user.note", "security.capability"].map((it) => [it, "\xff\0"]),
  );
  const kept = await filter([
    entry("device", "disk"),
    file("dev/shm/.dsec-shell-main"),
    file("work/.dsec-upload-7", "half"),
    file("etc/ld.so.preload"),
    file("program", "", { xattrs }),
  ]);
  expect(Object.keys(kept)).toEqual(["program"]);
  expect([...kept.program.xattrs]).toEqual([...xattrs].slice(1));
});

it("keeps a file of the platform's once the task has changed it or linked to it", async () => {
  const own = file("etc/hostname", "sandbox\n");
  expect(await filter([own])).toEqual({});
  expect((await filter([file("etc/hostname", "changed\n")]))["etc/hostname"].text).toBe(
    "changed\n",
  );
  expect(await filter([own, link("copy", "etc/hostname")])).toMatchObject({
    "etc/hostname": { text: "sandbox\n" },
    copy: { type: "link" },
  });
});

const marked = { xattrs: new Map([["trusted.dsec.new", "y"]]) };

it.each([
  ["got a later name", [file("a/secret", "42"), link("b", "a/secret")]],
  ["got an earlier name", [file("b", "42"), link("a/secret", "./b")]],
  ["was moved out of a lower layer", [file("a/.wh.secret"), file("b", "42")]],
  ["was moved out of a new folder", [entry("directory", "a", marked), file("b", "42")]],
  ["was moved with its folder", [file(".wh.a"), file("b/secret", "42")]],
  ["is behind a new link", [entry("symlink", "a", { linkName: "b" }), file("b/secret", "42")]],
])("refuses if an excluded file %s after it was looked up", async (_, entries) => {
  const exclusions = place("kept", { a: place("kept", { secret: place("gone") }) });
  await expect(filter(entries, exclusions)).rejects.toThrow("changed while the snapshot was taken");
});

it.each([
  ["is no tar", () => "x".repeat(2000)],
  ["climbs out of the root", () => writeTar([file("fine"), file("../up")])],
  ["has a whiteout of nothing", () => writeTar([file("a/.wh.")])],
])("publishes nothing and leaves no draft if what was packed %s", async (_, bytes) => {
  const folder = newFolder();
  const stores = await openStores(addressOf({}, folder), join(folder, "drafts"));
  const files = () =>
    readdirSync(folder, { recursive: true, withFileTypes: true }).filter((it) => it.isFile());
  const before = files();
  const parts = { ...stores, setup: { cwd: "/" }, packChanges: (it) => writeFile(it, bytes()) };
  await expect(takeSnapshot(parts, [])).rejects.toMatchObject({ problem: { code: "conflict" } });
  expect(files()).toEqual(before);
});
