import { expect, it } from "vitest";
import { viewOf } from "../../src/runtime/snapshots/workspace/image-view.ts";
import { listingOf, present } from "../../src/runtime/snapshots/workspace/view.ts";
import { file, folder, openRig, symlink } from "../layers/erofs-rig.ts";

async function survey(shown) {
  const children = {};
  for (const [name, child] of await listingOf(shown)) {
    if (present(child)) children[name] = await survey(child);
  }
  const { kind, attributes, target } = shown;
  return { kind, attributes, target, children };
}

it("shows the same names in EROFS layers as in the tars that they were made of", async () => {
  const rig = await openRig();
  const many = Array.from({ length: 300 }, (_, at) => `many/${"n".repeat(at % 90)}\xff${at}`);
  const xattrs = new Map([["user.note", "odd"]]);
  const layers = await rig.upload(
    [folder("many"), ...many.map((it) => file(it)), folder("opaque"), file("opaque/old")],
    [folder("opaque", { xattrs, uid: 70_000 }), file("opaque/.wh..wh..opq"), file("opaque/new")],
    [folder("many"), file("many/.wh.\xff0"), symlink("long", "t/".repeat(2040))],
  );
  const stack = await rig.build(layers);
  const { children } = await survey(await viewOf(rig.stores, { layers, stack }, false));
  expect(stack).toHaveLength(3);
  expect(Object.keys(children.many.children)).toHaveLength(299);
  expect(Object.keys(children.opaque.children)).toEqual(["new"]);
  expect(children).toEqual((await survey(await viewOf(rig.stores, { layers }, false))).children);
});
