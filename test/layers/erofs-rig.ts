/** Converts tars in a real store, and mounts the result where only the test sees it. */
import { execFileSync, spawn } from "node:child_process";
import { createHash, randomUUID } from "node:crypto";
import { once } from "node:events";
import * as fs from "node:fs";
import { join } from "node:path";
import { Readable } from "node:stream";
import { onTestFinished } from "vitest";
import { partsOf } from "../../src/archive/names.ts";
import { writeTar } from "../../src/archive/write.ts";
import { buildStack } from "../../src/runtime/layers/erofs/stack.ts";
import { openStores } from "../../src/runtime/layers/store/open.ts";
import { mtime, temporaryFolder } from "../images/tars.ts";

export const programs = ["fsck.erofs", "unshare", "nsenter", "mount", "tar"];

const entryOf = (type, name, mode, more) => ({
  ...{ type, parts: partsOf(name), mode, uid: 0, gid: 0, mtime },
  ...more,
});

/** Names and contents are raw. */
export const file = (name, text = "", more = {}) => {
  const content = () => Readable.from([Buffer.from(text, "latin1")]);
  return entryOf("file", name, 0o644, { bytes: text.length, content, ...more });
};
export const folder = (name, more = {}) => entryOf("directory", name, 0o755, more);
export const symlink = (name, linkName, more = {}) =>
  entryOf("symlink", name, 0o777, { linkName, ...more });
export const hardLink = (name, linkName) => entryOf("link", name, 0o644, { linkName });
export const special = (type, name, more = {}) => entryOf(type, name, 0o640, more);

export async function openRig() {
  const path = temporaryFolder();
  const real = await openStores({ folder: join(path, "store") }, join(path, "drafts"));
  const saved = new Map();
  const conversions = {
    find: async (key) => saved.get(key),
    save: async (key, volume) => void saved.set(key, volume),
  };
  const reads = [];
  const read = (digest) => (reads.push(digest), real.tars.read(digest));
  const stores = { ...real, tars: { ...real.tars, read } };
  const bytesOf = async (volume) => {
    const reader = await real.volumes.open(volume);
    const chunks = await reader.read(0, Math.ceil(volume.bytes / reader.chunkBytes));
    return Buffer.concat(chunks, volume.bytes);
  };
  return {
    path,
    bytesOf,
    stores,
    saved,
    /** The digest of each tar that a conversion read. */
    reads,
    async upload(...tars) {
      const layers = [];
      for (const entries of tars)
        layers.push(await real.tars.add(Readable.from(writeTar(entries))));
      return layers;
    },
    build: (layers, more = {}) =>
      buildStack({ layers, mergeBelowBytes: 0, ...more }, stores, conversions),
    /** As a file, which fsck.erofs has accepted. */
    async checkedImage(volume) {
      const image = join(path, `${volume.digest.slice(-64)}.erofs`);
      if (fs.existsSync(image)) return image;
      fs.writeFileSync(image, await bytesOf(volume));
      check(image, "--extract");
      return image;
    },
  };
}

export const check = (image, ...options) => execFileSync("fsck.erofs", [...options, image]);

/** The mounts, and with them their loop devices, end with the test. */
export async function openMounts(rig) {
  const holder = spawn("unshare", ["-m", "sh", "-c", "echo; exec cat"]);
  const closed = once(holder, "close");
  onTestFinished(async () => void (holder.stdin.end(), await closed));
  await once(holder.stdout, "data");
  const outside = (path) => `/proc/${holder.pid}/root${path}`;
  const newFolder = () => {
    const path = join(rig.path, randomUUID());
    fs.mkdirSync(path);
    return path;
  };
  const mount = (type, options, source) => {
    const target = newFolder();
    const command = ["mount", "-n", "-t", type, "-o", options, source, target];
    // The newer system calls, which mount takes since util-linux 2.39, hold 255 bytes of an option.
    const env = { ...process.env, LIBMOUNT_FORCE_MOUNT2: "always" };
    execFileSync("nsenter", ["-m", "-t", String(holder.pid), ...command], { env });
    return target;
  };
  const mounted = new Map();
  const mountLayer = async (volume) => {
    const image = await rig.checkedImage(volume);
    if (!mounted.has(image)) mounted.set(image, mount("erofs", "ro,loop", image));
    return mounted.get(image);
  };
  return {
    image: (image) => outside(mount("erofs", "ro,loop", image)),
    layer: async (volume) => outside(await mountLayer(volume)),
    async overlay(stack) {
      const lower = new Set();
      for (const volume of stack.toReversed()) lower.add(await mountLayer(volume));
      const options = `lowerdir=${[...lower, newFolder()].join(":")}`;
      return outside(mount("overlay", options, "overlay"));
    },
  };
}

/**
 * All that a stack must keep of each name. Hard links show as the first name of their file, since
 * a lower layer's count of links includes the names that upper layers hide.
 */
export function treeOf(root) {
  const tree = {};
  const firstNames = new Map();
  const pathOf = (name) => Buffer.concat([Buffer.from(root), Buffer.from(`/${name}`, "latin1")]);
  const visit = (prefix) => {
    for (const base of fs.readdirSync(pathOf(prefix), "latin1").sort()) {
      const name = prefix + base;
      const stats = fs.lstatSync(pathOf(name), { bigint: true });
      const facts = [stats.mode.toString(8), `${stats.uid}:${stats.gid}`];
      if (stats.isSymbolicLink()) facts.push(fs.readlinkSync(pathOf(name), "latin1"));
      if (stats.isFile()) {
        facts.push(
          createHash("md5")
            .update(fs.readFileSync(pathOf(name)))
            .digest("hex"),
        );
      }
      if (!stats.isDirectory()) {
        const inode = `${stats.dev}:${stats.ino}`;
        if (!firstNames.has(inode)) firstNames.set(inode, name);
        facts.push(stats.mtime.toISOString(), firstNames.get(inode));
      }
      tree[name] = facts.join(" ");
      if (stats.isDirectory()) visit(`${name}/`);
    }
  };
  visit("");
  return tree;
}
