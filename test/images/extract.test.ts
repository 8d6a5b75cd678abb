import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { extractTar } from "../../src/archive/extract.ts";
import { InputError } from "../../src/core/errors.ts";
import { describeLive } from "../live/machine.ts";
import { contentsOf, detailsOf, file, folder, hardLink, mtime, symlink } from "./tars.ts";
import { streamOf, tarOf, temporaryFolder } from "./tars.ts";

async function extract(target, entries, asLayer) {
  await extractTar(streamOf(await tarOf(...entries)), target, { asLayer });
  return target;
}

async function stack(...layers) {
  const target = temporaryFolder();
  for (const entries of layers) await extract(target, entries, true);
  return target;
}

const attributesOf = (path) => {
  const { mode, uid, gid, mtime } = fs.lstatSync(path);
  return { mode: mode & 0o7777, uid, gid, mtime };
};

describeLive("applying a layer", ["mkfifo"], () => {
  const lower = [file("a/b/c/bar"), file("a/top"), file("other")];

  it("hides what lies below an opaque folder, wherever the marker stands", async () => {
    const upper = [folder("a"), folder("a/b"), folder("a/b/c"), file("a/b/c/foo")];
    for (let index = 0; index <= upper.length; index++) {
      const root = await stack(lower, upper.toSpliced(index, 0, file("a/.wh..wh..opq")));
      expect(Object.keys(contentsOf(root))).toEqual(["a", "a/b", "a/b/c", "a/b/c/foo", "other"]);
    }
  });

  it("applies whiteouts to lower layers alone, in either order", async () => {
    const upper = [file("a/new"), file(".wh.a"), file("other", "2"), file(".wh.other")];
    for (const entries of [upper, upper.toReversed()]) {
      const root = await stack(lower, [...entries, file("gone/.wh.x"), file(".wh..wh.plnk/1")]);
      expect(contentsOf(root)).toEqual({ a: "folder", "a/new": "", gone: "folder", other: "2" });
    }
  });

  it("replaces a folder by a file, and a file or a symlink by a folder", async () => {
    const upper = [file("a", "now a file"), folder("other"), file("other/x"), folder("link")];
    expect(contentsOf(await stack(lower, [symlink("link", "other")], upper))).toEqual({
      a: "now a file",
      link: "folder",
      other: "folder",
      "other/x": "",
    });
  });

  it("writes and deletes through the symlinks of a merged /usr", async () => {
    const merged = [file("usr/bin/old"), symlink("bin", "usr/bin"), symlink("sbin", "/bin")];
    const root = await stack(merged, [file("bin/a"), file("sbin/b"), file("bin/.wh.old")]);
    expect(fs.readdirSync(join(root, "usr/bin"))).toEqual(["a", "b"]);
    expect(fs.readlinkSync(join(root, "bin"))).toBe("usr/bin");
  });

  it("deletes nothing through a symlink that replaces a folder, or is replaced", async () => {
    const base = [file("old/x"), file("new/x"), symlink("link", "new")];
    const upper = [symlink("old", "new"), file("old/.wh.x"), file("link/.wh..wh..opq")];
    expect(contentsOf(await stack(base, [...upper, folder("link")]))).toEqual({
      link: "folder",
      new: "folder",
      "new/x": "",
      old: "-> new",
    });
  });

  it("links to a lower file, and replaces one name without changing the other", async () => {
    const root = await stack([file("a", "1")], [hardLink("b", "/a"), hardLink("c", "./a")]);
    await extract(root, [file("a", "2")], true);
    expect(contentsOf(root)).toEqual({ a: "2", b: "1", c: "1" });
    expect(fs.statSync(join(root, "b")).nlink).toBe(2);
  });

  it("gives a folder its latest attributes, and an implied one root's", async () => {
    const shared = { mode: 0o2770, uid: 5, gid: 6 };
    const root = await stack([file("a/kept")], [folder("a", shared), file("a/new")]);
    expect(attributesOf(join(root, "a"))).toEqual({ ...shared, mtime });
    await extract(root, [file("a/implied/x")], true);
    expect(attributesOf(join(root, "a/implied"))).toMatchObject({ mode: 0o755, uid: 0, gid: 0 });
    expect(fs.readdirSync(join(root, "a"))).toEqual(["implied", "kept", "new"]);
  });

  it("skips device nodes, and links to them", async () => {
    const device = { name: "null", type: "character-device", devmajor: 1, devminor: 3 };
    expect(contentsOf(await stack([device, hardLink("again", "null")]))).toEqual({});
  });
});

describe("receiving a download", () => {
  it("gives no effect to owners, setuid bits, whiteouts or the root's mode", async () => {
    const root = temporaryFolder();
    const tool = file("tool", "x", { mode: 0o6755, uid: 5 });
    await extract(root, [folder("./", { mode: 0o777 }), tool], false);
    await extract(root, [file(".wh.tool"), { name: "fifo", type: "fifo" }], false);
    expect(contentsOf(root)).toEqual({ ".wh.tool": "", tool: "x" });
    const uid = process.getuid();
    expect(attributesOf(join(root, "tool"))).toMatchObject({ mode: 0o755, uid, mtime });
    expect(attributesOf(root).mode).toBe(0o700);
  });

  it("does not wipe a local folder to make way for a file", async () => {
    const root = await extract(temporaryFolder(), [file("work/thesis", "mine")], false);
    await expect(extract(root, [file("work")], false)).rejects.toThrow(/"work": .*not empty/);
    expect(contentsOf(root)["work/thesis"]).toBe("mine");
  });

  it("leaves no half of a file, and keeps to its limits", async () => {
    const root = temporaryFolder();
    const tar = await tarOf(file("whole"), file("half", "x".repeat(2000)));
    const receive = (bytes, limits) =>
      extractTar(streamOf(bytes), root, { asLayer: false, ...limits });
    await expect(receive(tar.subarray(0, 2000))).rejects.toThrow("cut short");
    await expect(receive(tar, { maxEntries: 1 })).rejects.toThrow("limit of 1 entries");
    await expect(receive(tar, { maxBytes: 2048 })).rejects.toThrow("limit of 2048 bytes");
    expect(contentsOf(root)).toEqual({ whole: "" });
  });
});

describeLive("receiving a download without root", [], () => {
  it("fills read-only folders, and does so again", async ({ skip }) => {
    try {
      process.seteuid(0);
    } catch (error) {
      skip(error.message);
    }
    const root = temporaryFolder();
    fs.chownSync(root, 65534, 65534);
    const locked = { mode: 0o500 };
    const entries = [folder("a", locked), folder("a/b", locked), file("a/b/c", "x", locked)];
    // No other test runs in this process meanwhile.
    process.seteuid(65534);
    try {
      await extract(root, entries, false);
      await extract(root, entries, false);
    } finally {
      process.seteuid(0);
    }
    expect(attributesOf(join(root, "a/b"))).toMatchObject({ mode: 0o500, uid: 65534 });
    expect(contentsOf(root)["a/b/c"]).toBe("x");
  });
});

/** A target beside canaries, so deep that no name below could leave the test's own folder. */
function yard() {
  const top = join(temporaryFolder(), ...Array(40).fill("n"));
  const base = join(top, "n");
  const [target, outside] = [join(base, "target"), join(base, "outside")];
  fs.mkdirSync(join(outside, "a"), { recursive: true });
  for (const path of [`${base}/canary`, `${outside}/canary`]) fs.writeFileSync(path, "alive");
  const surroundings = () => detailsOf(top).filter((it) => !it.name.includes("n/target"));
  const reset = () => {
    fs.rmSync(target, { recursive: true, force: true });
    fs.mkdirSync(target);
    fs.symlinkSync(outside, join(target, "local"));
    fs.utimesSync(base, mtime, mtime);
  };
  reset();
  return { target, outside, surroundings, reset };
}

describeLive("a hostile tar", ["mkfifo"], () => {
  const open = { mode: 0o777, uid: 9 };
  const cases = (out, asLayer) => [
    [[file("../canary")], "climbs out"],
    [[file("a/../../canary")], "climbs out"],
    [[file(`${out}/canary`)]],
    [[file("local/canary")]],
    [[folder("local", open)]],
    [[symlink("s", out), file("s/canary"), folder("s/a", open)]],
    [[symlink("s", ".."), file("s/canary"), file("s/.wh.outside")]],
    [[symlink("s", `${out}/canary`), file("s", "dead")]],
    [[symlink("s", `${out}/canary`), hardLink("h", "s"), file("h", "dead")]],
    [[folder("d"), folder("d/a", open), file("d/x"), symlink("e", out), file("e/x")]],
    [[folder("d", open), symlink("d", out), file("d/canary")]],
    [[file(".wh.local"), symlink("e/s", out), file("e")], asLayer ? undefined : "not empty"],
    [[file("local/.wh.canary"), file("local/.wh..wh..opq")]],
    [[hardLink("h", "../canary")], "climbs out"],
    [[hardLink("h", `${out}/canary`)], "not a file in the tar"],
    [[hardLink("h", "local/canary")], "not a file in the tar"],
    [[symlink(".", out)], "root is not a folder"],
    [[symlink("s", "s"), file("s/x")], "loop of symlinks"],
    [[file("x".repeat(300))], "name too long"],
    [[file("f"), file("f/x")], "not a folder"],
  ];

  it.each([true, false])("changes nothing outside, with asLayer %s", async (asLayer) => {
    const { target, outside, surroundings, reset } = yard();
    const before = surroundings();
    for (const [entries, refusal] of cases(outside, asLayer)) {
      const error = await extract(target, entries, asLayer).then(() => {}, String);
      expect(error, JSON.stringify(entries)).toEqual(refusal && expect.stringContaining(refusal));
      expect(surroundings()).toEqual(before);
      reset();
    }
  });

  it.each([".wh.", ".wh..", ".wh..."])("cannot delete with %s", async (name) => {
    const { target } = yard();
    await expect(extract(target, [file(name)], true)).rejects.toThrow("names no file");
    expect(fs.readdirSync(target)).toEqual(["local"]);
  });

  it("changes nothing outside, whatever its entries", async () => {
    const { target, outside, surroundings, reset } = yard();
    const before = surroundings();
    const pathOf = (steps) =>
      fc.array(fc.constantFrom(...steps), { minLength: 1, maxLength: 2 }).map((it) => it.join("/"));
    const steps = ["a", "a", "a", "b", "b", "local", "canary"];
    const name = pathOf([...steps, ...steps, ".wh.canary", ".wh.a", ".wh..wh..opq", ".."]);
    const aim = fc.constantFrom(outside, `${outside}/canary`, "..", "../outside", "a", "b/..");
    const entry = fc.oneof(
      name.map((it) => file(it, "dead", open)),
      name.map((it) => folder(it, open)),
      { weight: 2, arbitrary: fc.tuple(name, aim).map(([from, to]) => symlink(from, to, open)) },
      fc.tuple(name, pathOf(steps)).map(([from, to]) => hardLink(from, to)),
    );
    const tars = fc.array(fc.array(entry, { maxLength: 5 }), { minLength: 2, maxLength: 3 });
    let accepted = 0;
    const property = fc.asyncProperty(tars, fc.boolean(), async (layers, asLayer) => {
      reset();
      for (const entries of layers) {
        await extract(target, entries, asLayer).then(
          () => (accepted += entries.length),
          (error) => expect(error).toBeInstanceOf(InputError),
        );
      }
      expect(surroundings()).toEqual(before);
    });
    await fc.assert(property, { seed: 1, numRuns: 300 });
    expect(accepted).toBeGreaterThan(300);
  });
});

describeLive("a tar of an old format", ["tar"], () => {
  it.each(["v7", "ustar", "oldgnu"])("is read as %s", async (format) => {
    const source = await stack([folder("a"), file("a/b", "x"), symlink("c", "a")]);
    const target = temporaryFolder();
    const tar = execFileSync("tar", ["-c", "-H", format, "-C", source, "."]);
    await extractTar(streamOf(tar), target, { asLayer: true });
    expect(detailsOf(target)).toEqual(detailsOf(source));
  });
});
