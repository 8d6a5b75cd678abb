import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import * as fs from "node:fs";
import { join } from "node:path";
import { PassThrough, Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import { describe, expect, it, vi } from "vitest";
import { InputError } from "../../src/core/errors.ts";
import { openRootCache } from "../../src/runtime/images/root-cache.ts";
import { rootKeyOf } from "../../src/runtime/link/roots.ts";
import { describeLive } from "../live/machine.ts";
import { openLayerStore } from "./tar-store.ts";
import { contentsOf, digestOf, file, folder, streamOf, tarOf, temporaryFolder } from "./tars.ts";

const filesIn = (root) =>
  Object.entries(contentsOf(root)).flatMap(([name, it]) => (it === "folder" ? [] : [name]));

async function newStore(limits) {
  const root = temporaryFolder();
  return { root, store: await openLayerStore(root, limits) };
}

const tar = await tarOf(file("a", randomBytes(2000)), file("é", "b"));

describe("the layer store", () => {
  it("keeps a layer once, plain, under the digest of its plain bytes", async () => {
    const { root, store } = await newStore();
    const layer = { digest: digestOf(tar), bytes: tar.length };
    const uploads = [tar, gzipSync(tar), tar].map((bytes) => store.add(streamOf(bytes)));
    expect(await Promise.all(uploads)).toEqual([layer, layer, layer]);
    expect(filesIn(root)).toEqual([`v1/sha256/${layer.digest.slice(7)}.tar`]);
    expect(await buffer((await openLayerStore(root)).read(layer.digest))).toEqual(tar);
    await store.remove(layer.digest);
    await store.remove(layer.digest);
    expect(filesIn(root)).toEqual([]);
    expect(() => store.read("sha256:../../x")).toThrow("not a digest");
  });

  it("takes the empty layer", async () => {
    const { store } = await newStore();
    expect(await store.add(streamOf(Buffer.alloc(1024)))).toMatchObject({ bytes: 1024 });
  });

  it("refuses a tar cut at any block", async () => {
    const { root, store } = await newStore();
    for (let bytes = 512; bytes <= tar.length - 1024; bytes += 256) {
      await expect(store.add(streamOf(tar.subarray(0, bytes)))).rejects.toThrow("cut short");
    }
    expect(filesIn(root)).toEqual([]);
  });

  it.each([
    ["it is empty", () => Buffer.alloc(0)],
    ["not a tar", () => Buffer.from("hello")],
    ["not a tar", () => Buffer.alloc(4096, "text")],
    ["gzip data is cut short", () => gzipSync(tar).subarray(0, -4)],
    ["climbs out", () => tarOf(file("a/../../b"))],
    ["names no file", () => tarOf(file("a/.wh..."))],
    ["invalid owner", () => tarOf(file("a", "", { pax: { uid: "-1" } }))],
    ["sparse", () => tarOf(file("a", "", { pax: { "GNU.sparse.major": "1" } }))],
    ["limit of 3 entries", () => tarOf(...["a", "b", "c", "d"].map((name) => file(name)))],
    ["limit of 100000 bytes", () => tarOf(file("a", "", { pax: { size: "100001" } }))],
    ["limit of 100000 bytes", () => gzipSync(Buffer.alloc(10_000_000))],
  ])("refuses with '%s', and keeps nothing", async (message, make) => {
    const { root, store } = await newStore({ layerBytes: 100_000, archiveEntries: 3 });
    const error = await store.add(streamOf(await make())).catch((it) => it);
    expect(error).toBeInstanceOf(InputError);
    expect(error.message).toContain(message);
    expect(filesIn(root)).toEqual([]);
  });

  it("refuses an endless upload that decompresses to nothing", async () => {
    const { store } = await newStore({ layerBytes: 10_000, archiveEntries: 3 });
    const member = gzipSync("");
    const upload = new Readable({ read: () => upload.push(member) });
    await expect(store.add(upload)).rejects.toThrow("upload is larger than the limit");
  });

  it.each([(it) => it, gzipSync])("refuses at once, and leaves the upload open", async (encode) => {
    const { store } = await newStore();
    const upload = new PassThrough();
    upload.write(encode(await tarOf(file("../a"))));
    await expect(store.add(upload)).rejects.toThrow("climbs out");
    expect(upload.destroyed).toBe(false);
  });

  it.each([(it) => it, gzipSync])("keeps nothing of an aborted upload", async (encode) => {
    const { root, store } = await newStore();
    const upload = new PassThrough();
    upload.write(encode(tar));
    const adding = store.add(upload);
    await vi.waitFor(() => expect(filesIn(root)).toHaveLength(1));
    upload.destroy(new Error("aborted"));
    await expect(adding).rejects.toThrow("aborted");
    expect(filesIn(root)).toEqual([]);
  });

  it("removes what a killed daemon left, and refuses a later format", async () => {
    const { root } = await newStore();
    fs.writeFileSync(join(root, "v1/drafts/half"), "half");
    fs.utimesSync(join(root, "v1/drafts/half"), 0, 0);
    await openLayerStore(root);
    expect(filesIn(root)).toEqual([]);
    fs.mkdirSync(join(root, "v2"));
    await expect(openLayerStore(root)).rejects.toThrow("format v2");
  });
});

async function newCache() {
  const { root: storeRoot, store } = await newStore();
  const root = temporaryFolder();
  const add = async (...entries) => store.add(streamOf(await tarOf(...entries)));
  const read = vi.spyOn(store, "read");
  return { root, storeRoot, store, add, read, cache: await openRootCache(root, store) };
}

describeLive("the root cache", ["sync"], () => {
  const modeOf = (path) => fs.statSync(path).mode & 0o7777;

  it("applies layers in order, once for all callers and across restarts", async () => {
    const { root, store, add, read, cache } = await newCache();
    const image = [await add(file("a", "1"), file("b")), await add(file("a", "2"), file(".wh.b"))];
    const [first, second] = await Promise.all([cache.folderOf(image), cache.folderOf(image)]);
    expect(second).toBe(first);
    expect(await (await openRootCache(root, store)).folderOf(image)).toBe(first);
    expect(read).toHaveBeenCalledTimes(2);
    expect(contentsOf(first)).toEqual({ a: "2" });
    expect(contentsOf(await cache.folderOf(image.toReversed()))).toEqual({ a: "1", b: "" });
    expect([modeOf(root), modeOf(first)]).toEqual([0o700, 0o755]);
    expect(modeOf(await cache.folderOf([await add(folder("./", { mode: 0o751 }))]))).toBe(0o751);
  });

  it.each([10, 600])("fails on a layer damaged at byte %i, until it is sent again", async (at) => {
    const { root, storeRoot, store, cache } = await newCache();
    const image = [await store.add(streamOf(tar))];
    const damaged = Buffer.from(tar);
    damaged[at] ^= 1;
    fs.writeFileSync(join(storeRoot, filesIn(storeRoot)[0]), damaged);
    await expect(cache.folderOf(image)).rejects.toThrow("does not match its digest");
    expect(Object.keys(contentsOf(root))).toEqual(["v1", "v1/drafts", "v1/images"]);
    await store.add(streamOf(tar));
    expect(filesIn(await cache.folderOf(image))).toHaveLength(2);
  });

  it("does not take an extraction that never ended for whole", async () => {
    const { root, store, read, cache } = await newCache();
    const image = [await store.add(streamOf(tar))];
    const stalled = new PassThrough();
    stalled.write(tar.subarray(0, 2560));
    read.mockReturnValueOnce(stalled);
    const first = cache.folderOf(image);
    await vi.waitFor(() => expect(filesIn(root)).toHaveLength(1));
    const copy = temporaryFolder();
    execFileSync("cp", ["-a", `${root}/.`, copy]);
    stalled.end(tar.subarray(2560));
    const restarted = await openRootCache(copy, store);
    expect(filesIn(copy)).toEqual([]);
    expect(contentsOf(await restarted.folderOf(image))).toEqual(contentsOf(await first));
  });

  it("removes unwanted images, beside callers that want them", async () => {
    const { root, add, cache } = await newCache();
    const [a, b, c] = [[await add(file("a"))], [await add(file("b"))], [await add(file("c"))]];
    const keepA = () => cache.keepOnly([rootKeyOf(a)]);
    await Promise.all([cache.folderOf(a), cache.folderOf(b)]);
    const results = await Promise.all([cache.folderOf(c), keepA(), cache.folderOf(b)]);
    expect([contentsOf(results[0]), contentsOf(results[2])]).toEqual([{ c: "" }, { b: "" }]);
    await Promise.all([keepA(), keepA()]);
    expect(filesIn(root)).toEqual([expect.stringMatching(/\/a$/)]);
  });
});
