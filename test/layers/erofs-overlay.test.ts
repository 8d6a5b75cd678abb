import * as fs from "node:fs";
import { join } from "node:path";
import { Readable } from "node:stream";
import fc from "fast-check";
import { expect, it } from "vitest";
import { extractTar } from "../../src/archive/extract.ts";
import { writeTar } from "../../src/archive/write.ts";
import { InputError } from "../../src/core/errors.ts";
import { applyTar } from "../../src/runtime/layers/erofs/apply.ts";
import { Tree } from "../../src/runtime/layers/erofs/tree.ts";
import { contentsOf } from "../images/tars.ts";
import { describeLive } from "../live/machine.ts";
import { file, folder, hardLink, openMounts, openRig, programs } from "./erofs-rig.ts";
import { special, symlink, treeOf } from "./erofs-rig.ts";

async function unpack(rig, tars) {
  const root = fs.mkdtempSync(join(rig.path, "unpacked-"));
  for (const entries of tars) {
    await extractTar(Readable.from(writeTar(entries)), root, { asLayer: true });
  }
  return root;
}

/** Unmerged, merged in part and merged whole, each under a real overlay, against extractTar. */
async function expectSameTrees(rig, mounts, tars, thresholds = [0, Infinity]) {
  const unpacked = treeOf(await unpack(rig, tars));
  const layers = await rig.upload(...tars);
  for (const mergeBelowBytes of thresholds) {
    const root = await mounts.overlay(await rig.build(layers, { mergeBelowBytes }));
    expect(treeOf(root), `merged below ${mergeBelowBytes}`).toEqual(unpacked);
  }
}

const path = fc
  .array(fc.constantFrom("a", "b", "c"), { minLength: 1, maxLength: 3 })
  .map((parts) => parts.join("/"));
const step = fc.record({
  kind: fc.constantFrom(
    ...["file", "file", "folder", "folder", "symlink", "link", "link", "fifo", "device"],
    ...["delete", "delete", "empty"],
  ),
  path,
  target: fc.tuple(fc.constantFrom("", "/", "../"), path).map((it) => it.join("")),
  pick: fc.nat(99),
  bytes: fc.constantFrom(0, 5, 4096, 5000),
  mode: fc.constantFrom(0o700, 0o1777, 0o4755),
});
const steps = fc.array(step, { minLength: 4, maxLength: 12 });
const plans = fc.array(fc.record({ listsParents: fc.boolean(), steps }), {
  minLength: 2,
  maxLength: 5,
});

function entryOf({ kind, path, target, pick, bytes, mode }, fileNames) {
  const more = { mode, uid: pick, gid: 70_000 + pick, mtime: new Date(pick * 1000) };
  if (kind === "file") return file(path, "".padEnd(bytes, `${path}${pick}`), more);
  if (kind === "folder") return folder(path, more);
  if (kind === "symlink") return symlink(path, target, more);
  if (kind === "link") return hardLink(path, fileNames.at(-1 - (pick % 4)) ?? "a");
  if (kind === "delete") return file(path.replace(/.$/, ".wh.$&"));
  if (kind === "empty") return file(path.replace(/.$/, ".wh..wh..opq"));
  return special(kind, path, more);
}

/** What the converter refuses, extractTar must refuse too. */
async function isValid(rig, tars) {
  const tree = new Tree(0);
  try {
    for (const entries of tars) await applyTar(tree, writeTar(entries));
    return true;
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    await expect(unpack(rig, tars)).rejects.toThrow(InputError);
    return false;
  }
}

/** Leaves out the steps that cannot be taken, such as a file inside a file. */
async function tarsOf(rig, plan) {
  const tars = [];
  const fileNames = [];
  for (const { listsParents, steps } of plan) {
    let entries = [];
    for (const step of steps) {
      const entry = entryOf(step, fileNames);
      const parents = entry.parts.slice(1).map((_, at) => entry.parts.slice(0, at + 1).join("/"));
      const longer = [...entries, ...(listsParents ? parents.map((it) => folder(it)) : []), entry];
      if (!(await isValid(rig, [...tars, longer]))) continue;
      entries = longer;
      if (["file", "link", "fifo"].includes(step.kind)) fileNames.push(step.path);
    }
    tars.push(entries);
  }
  return tars;
}

describeLive("EROFS layers under an overlay", programs, () => {
  const base = [
    ...[folder("tmp", { mode: 0o1777, uid: 7 }), folder("usr"), folder("usr/bin")],
    ...[file("usr/bin/a", "a"), hardLink("usr/a", "usr/bin/a"), symlink("bin", "usr/bin")],
  ];

  it.each([
    ["an implied folder", [[file("tmp/new")]]],
    ["a path through a lower symlink", [[file("bin/b", "b"), file("bin/.wh.a")]]],
    ["a folder in a symlink's place", [[folder("bin"), file("bin/.wh..wh..opq")]]],
    ["a hard link to a lower file", [[hardLink("b", "bin/a")], [hardLink("c", "usr/a")]]],
    ["an opaque root", [[folder("usr"), file(".wh..wh..opq"), folder("tmp"), file("new")]]],
    ["a late opaque mark", [[file("usr/bin/b"), file("usr/.wh..wh..opq")]]],
    ["a folder that comes back", [[file(".wh.usr")], [folder("usr"), file("usr/new")]]],
    ["a folder that was a file between", [[file("usr")], [folder("usr"), folder("usr/bin")]]],
    ["a whiteout in a folder of one layer", [[folder("new"), file("new/.wh.nothing")]]],
    ["a device in a file's place", [[special("device", "usr/a"), hardLink("bin", "usr/a")]]],
    ["a link to a device that is gone", [[special("device", "x/a"), hardLink("x", "x/a")]]],
    ["the same tar twice", [[file("x", "1")], [file("x", "2")], [file("x", "1")], [], []]],
    ["more tars than the depth limit", [..."abcdefghij"].map((it) => [file(`bin/${it}`, it)])],
  ])("give the unpacked tree for %s", async (_, upper) => {
    const rig = await openRig();
    await expectSameTrees(rig, await openMounts(rig), [base, ...upper]);
  });

  it("delete from another image below them, merged or not, and hide nothing else", async () => {
    const rig = await openRig();
    const mounts = await openMounts(rig);
    const below = await rig.build(await rig.upload([...base, file("tmp/old"), file("usr/b", "b")]));
    const toolkit = await rig.upload(
      [folder("usr"), file("usr/.wh.bin"), file("usr/a", "mine"), file(".wh.tmp")],
      [file("usr/.wh.a"), file("tmp/new", "new"), file(".wh.bin")],
    );
    for (const mergeBelowBytes of [0, Infinity]) {
      const stack = [...below, ...(await rig.build(toolkit, { mergeBelowBytes }))];
      const expected = { tmp: "folder", "tmp/new": "new", usr: "folder", "usr/b": "b" };
      expect(contentsOf(await mounts.overlay(stack))).toEqual(expected);
    }
  });

  it("delete from another image in folders that they do not list", async () => {
    const rig = await openRig();
    const below = await rig.build(await rig.upload([file("a/b/x"), file("a/b/y"), file("c/x")]));
    const above = await rig.build(await rig.upload([file("a/b/.wh.x")], [file("c/.wh..wh..opq")]));
    const root = await (await openMounts(rig)).overlay([...below, ...above]);
    expect(contentsOf(root)).toEqual({ a: "folder", "a/b": "folder", "a/b/y": "", c: "folder" });
  });

  const rounds = process.env.DSEC_SLOW ? 12 : 1;
  it.each(Array.from({ length: rounds }, (_, seed) => seed))(
    "give the unpacked tree for random tars, at any threshold (seed %i)",
    async (seed) => {
      const rig = await openRig();
      const mounts = await openMounts(rig);
      const property = fc.asyncProperty(plans, fc.nat(40_000), async (plan, threshold) => {
        await expectSameTrees(rig, mounts, await tarsOf(rig, plan), [0, threshold, Infinity]);
      });
      await fc.assert(property, { seed, numRuns: 30, endOnFailure: true });
    },
  );
});
