/** What a verifier gets of any tar, such as a privileged guest may send, judged by unpacking it. */
import fc from "fast-check";
import * as fs from "node:fs";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { extractTar } from "../../src/archive/extract.ts";
import { writeTar } from "../../src/archive/write.ts";
import { matches } from "../../src/runtime/snapshots/workspace/rules.ts";
import { takeWorkspace } from "../../src/runtime/snapshots/workspace/take.ts";
import { temporaryFolder } from "../images/tars.ts";
import { file, folder, hardLink, openRig, special, symlink } from "../layers/erofs-rig.ts";
import { describeLive } from "../live/machine.ts";

const image = [
  [folder("bin"), file("bin/sh", "shell"), folder("srv", { mode: 0o711 }), folder("old")],
  [folder("srv"), folder("srv/w", { uid: 7 }), file("srv/w/a", "a"), folder("srv/w/sub")],
  [folder("srv/w/sub"), file("srv/w/sub/b", "b"), file("srv/w/sub/conf", "own")],
  [symlink("w", "srv/w"), file(".wh.old"), folder("srv", { mode: 0o711 })],
];
const tests = [
  ...[folder("srv"), folder("srv/w"), folder("srv/w/t"), file("srv/w/t/test", "hidden")],
  ...[folder("expected"), file("expected/out", "42")],
];
const untouched = {
  "bin/": "755 0",
  "bin/sh": "shell",
  "expected/": "755 0",
  "expected/out": "42",
  "srv/": "711 0",
  "srv/w/": "755 7",
  "srv/w/a": "a",
  "srv/w/sub/": "755 0",
  "srv/w/sub/b": "b",
  "srv/w/sub/conf": "own",
  "srv/w/t/": "755 0",
  "srv/w/t/test": "hidden",
  w: "-> srv/w",
};
const without = (...paths) =>
  Object.fromEntries(Object.entries(untouched).filter(([path]) => !paths.includes(path)));
const emptied = without("srv/w/a", "srv/w/sub/", "srv/w/sub/b", "srv/w/sub/conf");

function survey(root, at = "") {
  return fs.readdirSync(join(root, at)).flatMap((name) => {
    const [path, whole] = [at + name, join(root, at + name)];
    const stats = fs.lstatSync(whole);
    if (stats.isSymbolicLink()) return [[path, `-> ${fs.readlinkSync(whole)}`]];
    if (stats.isFile()) return [[path, fs.readFileSync(whole, "latin1")]];
    const summary = `${(stats.mode & 0o7777).toString(8)} ${stats.uid}`;
    return [[`${path}/`, summary], ...survey(root, `${path}/`)];
  });
}

async function openVerifier(isStacked) {
  const rig = await openRig();
  const rootOf = async (...tars) => {
    const layers = await rig.upload(...tars);
    return { layers, stack: isStacked ? await rig.build(layers) : undefined };
  };
  const roots = { root: await rootOf(...image), tests: await rootOf(tests) };
  const usual = {
    cwd: "/",
    workspace: ["/w"],
    ignore: [],
    files: [],
    commandCwd: "/",
    protect: [],
  };
  return async (entries, wishes = {}) => {
    const packChanges = (draft) =>
      writeFile(draft, Buffer.isBuffer(entries) ? entries : writeTar(entries));
    rig.reads.length = 0;
    const parts = { ...rig.stores, ...roots, packChanges };
    const { changes, dropped } = await takeWorkspace(parts, { ...usual, ...wishes });
    if (isStacked) expect(rig.reads).toEqual([]);
    const root = temporaryFolder();
    for (const { digest } of [...roots.root.layers, ...roots.tests.layers, changes]) {
      await extractTar(rig.stores.tars.read(digest), root, { asLayer: true });
    }
    const causes = Object.fromEntries(dropped.map((it) => [it.path, it.cause]));
    return { root, causes, files: Object.fromEntries(survey(root)) };
  };
}

describeLive("a verifier's files", [], () => {
  describe.each([
    ["EROFS layers", true],
    ["tars", false],
  ])("on %s", (_, isStacked) => {
    it("have the changes in the workspace, and no others", async () => {
      const verify = await openVerifier(isStacked);
      expect((await verify([])).files).toEqual(untouched);
      const { files, causes } = await verify([
        ...[folder("srv", { mode: 0o777 }), file("srv/beside"), file("bin/sh", "fake")],
        ...[file(".wh.bin"), symlink("w", "/bin"), file("srv/w/.wh.a"), file("srv/w/new", "new")],
        ...[file("srv/w/sub/.wh..wh..opq"), file("srv/w/sub/c", "c"), file("srv/w/.wh.absent")],
      ]);
      const left = without("srv/w/a", "srv/w/sub/b", "srv/w/sub/conf");
      expect(files).toEqual({ ...left, "srv/w/new": "new", "srv/w/sub/c": "c" });
      expect(causes).toEqual({});
    });

    it("have an empty workspace if it, or a folder above, was replaced", async () => {
      const verify = await openVerifier(isStacked);
      const elsewhere = [file("x/w/a", "planted"), file("x/a", "planted")];
      for (const entries of [
        [symlink("srv/w", "/x")],
        [symlink("srv", "/x"), file("srv/w/a", "through the link")],
        [file("srv/.wh..wh..opq")],
        [file(".wh..wh..opq")],
        [file(".wh.srv")],
        [file("srv/w")],
      ]) {
        expect((await verify([...elsewhere, ...entries])).files).toEqual(emptied);
      }
    });

    it("keep the tests and ignored paths, whatever became of their folders", async () => {
      const verify = await openVerifier(isStacked);
      const given = { path: "w/new/deep/given", bytes: Buffer.from("given"), mode: 0o644 };
      const wishes = { ignore: ["**/con*", "/w/no/such"], files: [given] };
      const { files, causes } = await verify(
        [
          ...[folder("srv/w", { mode: 0o777 }), folder("srv/w/t", { mode: 0, uid: 9 })],
          ...[file("srv/w/t/test", "fake"), file("srv/w/t/conf"), symlink("srv/w/new", "/bin")],
          ...[symlink("srv/w/sub", "a"), symlink("srv/w/no", ".")],
        ],
        wishes,
      );
      const folders = { "srv/w/new/": "755 0", "srv/w/new/deep/": "755 0" };
      const expected = { ...without("srv/w/sub/b"), ...folders, "srv/w/new/deep/given": "given" };
      expect(files).toEqual(expected);
      expect(causes).toMatchObject({
        "/srv/w/t/test": "tests",
        "/srv/w/t/conf": "ignored",
        "/srv/w/new": "not-a-folder",
        "/srv/w/no": "not-a-folder",
        "/srv/w/sub": "not-a-folder",
      });
    });
  });

  it("keep hard links among themselves, and lose devices and setuid bits", async () => {
    const verify = await openVerifier(true);
    const { root, files, causes } = await verify([
      ...[
        file("outside", "shared", { mode: 0o6755, uid: 2 ** 32 - 2 }),
        hardLink("srv/w/1", "outside"),
      ],
      ...[hardLink("srv/w/2", "outside"), hardLink("srv/w/3", "expected/out")],
      ...[special("device", "srv/w/a"), special("fifo", "srv/w/pipe")],
    ]);
    expect(files).toEqual({ ...without("srv/w/a"), "srv/w/1": "shared", "srv/w/2": "shared" });
    const stats = fs.statSync(join(root, "srv/w/1"));
    expect(stats).toMatchObject({ nlink: 2, mode: 0o100755, uid: 65_534 });
    expect(Object.values(causes)).toEqual(["special", "special", "special"]);
  });

  it("keep symlinks, but none that could lead to the tests", async () => {
    const verify = await openVerifier(true);
    const kept = { tool: "/bin/sh", near: "sub/b", dir: "/w/sub", built: "out/later" };
    const stray = {
      ...{ a: "/expected/out", up: "../../expected", second: "up/out", beside: "t", loop: "loop" },
      ...{ magic: "/proc/self/root/expected/out", later: "/tmp/out", round: "no/../t/test" },
    };
    const links = Object.entries({ ...kept, ...stray });
    const { files, causes } = await verify(links.map(([it, to]) => symlink(`srv/w/${it}`, to)));
    const shown = Object.entries(kept).map(([name, to]) => [`srv/w/${name}`, `-> ${to}`]);
    expect(files).toEqual({ ...without("srv/w/a"), ...Object.fromEntries(shown) });
    const blamed = Object.keys(stray).map((name) => [`/srv/w/${name}`, "symlink"]);
    expect(causes).toEqual(Object.fromEntries(blamed));
  });

  it("are refused, as the sandbox's doing, if a driver could fail on them", async () => {
    const verify = await openVerifier(true);
    for (const tar of [
      Buffer.from("no tar".repeat(500)),
      [file(`srv/w/${"d/".repeat(300)}f`)],
      [file(`srv/w/${"n".repeat(256)}`)],
      [{ ...file("x"), parts: ["..", "x"] }],
    ]) {
      const problem = { code: "conflict", field: "workspace" };
      await expect(verify(tar)).rejects.toMatchObject({ problem });
    }
  });

  it("are not taken for a wrong request", async () => {
    const verify = await openVerifier(true);
    const at = (...paths) => ({ files: paths.map((path) => ({ path, bytes: [], mode: 0 })) });
    for (const [wishes, message] of [
      [{ workspace: ["/"] }, /^workspace: .* whole/],
      [{ workspace: ["/w/../.."] }, /^workspace: .* whole/],
      [{ workspace: ["/proc/1"] }, /^workspace: .* no layer holds/],
      [{ workspace: ["/w/*"] }, /^workspace: .* wildcard/],
      [{ workspace: ["/bin/sh/x"] }, /^workspace: .* below a file/],
      [{ ignore: ["**/a/b"] }, /^ignore: .* one name/],
      [at("/w/sub"), /^files\[0\].path: .* folder/],
      [at("/f", "/f/g"), /^files\[1\].path: .* another/],
      [at("/.wh.bin"), /^files\[0\].path: .* deletions/],
    ]) {
      const problem = { code: "invalid", message: expect.stringMatching(message) };
      await expect(verify([], wishes)).rejects.toMatchObject({ problem });
    }
  });

  it("differ from the clean ones only in the workspace, for any tar", async () => {
    const verify = await openVerifier(true);
    const name = fc.constantFrom("srv", "w", "t", "test", "sub", "conf", "bin", "sh", "expected");
    const path = fc
      .tuple(
        fc.constantFrom("", "srv/", "srv/w/", "srv/w/"),
        fc.array(name, { minLength: 1, maxLength: 2 }),
      )
      .map(([start, names]) => start + names.join("/"));
    const entry = fc.oneof(
      path.map((it) => file(it, "agent")),
      path.map((it) => folder(it, { mode: 0o777 })),
      path.map((it) => file(`${it}/.wh..wh..opq`)),
      path.map((it) => file(it.replace(/[^/]+$/, ".wh.$&"))),
      fc.tuple(path, path).map(([it, to]) => symlink(it, `/${to}`)),
      fc.tuple(path, path).map(([it, to]) => hardLink(it, to)),
    );
    const isFixed = ([it]) => !/^srv\/w\/./.test(it) || /\/conf\/?$|^srv\/w\/t\/(test)?$/.test(it);
    const check = async (entries) => {
      const { files } = await verify(entries, { ignore: ["**/conf"] });
      const fixedOf = (all) => Object.fromEntries(Object.entries(all).filter(isFixed));
      expect(fixedOf(files)).toEqual(fixedOf(untouched));
    };
    const tars = fc.array(entry, { maxLength: 12, size: "max" });
    await fc.assert(fc.asyncProperty(tars, check), { seed: 1, numRuns: 30 });
  });
});

it("matches names as a regular expression would", () => {
  const text = (...letters) => fc.string({ unit: fc.constantFrom(...letters), maxLength: 6 });
  const agrees = (pattern, name) =>
    matches(pattern.split("*"), name) ===
    new RegExp(`^${pattern.replaceAll("*", ".*")}$`).test(name);
  fc.assert(fc.property(text("a", "b", "*"), text("a", "b"), agrees), { seed: 1, numRuns: 2000 });
});
