/** Tars made to order, and a way to compare folders. */
import { createHash } from "node:crypto";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { pack } from "tar-stream";
import { onTestFinished } from "vitest";

export const mtime = new Date("2020-01-02T03:04:05Z");

export const file = (name, content = "", more = {}) => ({ name, type: "file", content, ...more });
export const folder = (name, more = {}) => ({ name, type: "directory", ...more });
export const symlink = (name, linkname, more = {}) => ({
  name,
  type: "symlink",
  linkname,
  ...more,
});
export const hardLink = (name, linkname) => ({ name, type: "link", linkname });

export function tarOf(...entries) {
  const packer = pack();
  for (const { content = "", ...header } of entries) packer.entry({ mtime, ...header }, content);
  packer.finalize();
  return buffer(packer);
}

export const streamOf = (bytes) => Readable.from([bytes]);
export const digestOf = (bytes) => `sha256:${createHash("sha256").update(bytes).digest("hex")}`;

export function temporaryFolder() {
  const path = fs.realpathSync(fs.mkdtempSync(join(tmpdir(), "dsec-images-")));
  onTestFinished(() => fs.rmSync(path, { recursive: true, force: true }));
  return path;
}

function* walk(root, name = "") {
  const pathOf = (it) => Buffer.concat([Buffer.from(root), Buffer.from(`/${it}`, "latin1")]);
  for (const base of fs.readdirSync(pathOf(name), "latin1").sort()) {
    const path = pathOf(name + base);
    const stats = fs.lstatSync(path);
    yield { name: name + base, path, stats };
    if (stats.isDirectory()) yield* walk(root, `${name}${base}/`);
  }
}

function contentOf({ path, stats }) {
  if (stats.isSymbolicLink()) return `-> ${fs.readlinkSync(path, "latin1")}`;
  if (stats.isFile()) return fs.readFileSync(path, "latin1");
  return stats.isDirectory() ? "folder" : "special";
}

/** Each name below `root`, with its content, its link's target or "folder". */
export const contentsOf = (root) =>
  Object.fromEntries([...walk(root)].map((it) => [it.name, contentOf(it)]));

/** All that a tar can carry about each name below `root`. */
export const detailsOf = (root) =>
  [...walk(root)].map((it) => {
    const { mode, uid, gid, nlink, mtimeMs } = it.stats;
    const seconds = Math.floor(mtimeMs / 1000);
    return { name: it.name, content: digestOf(contentOf(it)), mode, uid, gid, nlink, seconds };
  });
