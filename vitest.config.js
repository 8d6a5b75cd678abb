import { readdirSync, readFileSync } from "node:fs";
import { join, relative, resolve } from "node:path";
import { defineConfig } from "vitest/config";
import { BaseSequencer } from "vitest/node";

const files = readdirSync("test", { recursive: true })
  .filter((name) => name.endsWith(".test.ts"))
  .map((name) => `test/${name.replaceAll("\\", "/")}`);

// Loading Effect takes longer than most files do, so they share processes. Not so one that changes
// its process, or whose helper keeps state for one file.
const needsOwnProcess = /\bvi\.|process\.chdir|\/(example|cores)\.ts"/;
const matching = (pattern) => files.filter((file) => pattern.test(readFileSync(file, "utf8")));
const alone = matching(needsOwnProcess);
// Only Vitest's own loader can replace a module.
const mocking = matching(/\bvi\.(mock|doMock)\(/);

const takesLong = new RegExp(
  [
    ...["conformance/", "vm[./]", "cgroup-v2", "soak", "cluster/", "trainer", "network/"],
    ...[
      "live/(up|snapshots|verifier|capacity)",
      "sim/(queueing|scenarios)",
      "kit/policies",
      "core/faults",
    ],
  ].join("|"),
);

/** Vitest goes by a file's size, and the longest suites are a few lines. Last, they would run alone. */
class SlowFirst extends BaseSequencer {
  async sort(specs) {
    const rank = ({ moduleId }) => Number(!takesLong.test(moduleId.split("/test/").at(-1)));
    return (await super.sort(specs)).sort((a, b) => rank(a) - rank(b));
  }
}

/**
 * `npm test` has just built, so its tests take src from dist, which Node loads by itself. Vitest's own
 * loader compiles each module again, and makes every use of an import the call of a getter.
 */
const fromBuild = {
  name: "from-build",
  enforce: "pre",
  resolveId(name, importer) {
    if (!/^(\.\.\/)+src\/.*\.ts$/.test(name)) return null;
    return resolve("dist", relative("src", join(importer, "..", name))).replace(/ts$/, "js");
  },
};
const plugins = process.env.DSEC_FROM_BUILD ? [fromBuild] : [];

export default defineConfig({
  test: {
    testTimeout: 300_000,
    hookTimeout: 300_000,
    // The default leaves a small machine one, though the tests of real sandboxes mostly wait.
    maxWorkers: 5,
    // The default of a second is too little on a busy machine.
    expect: { poll: { timeout: 3000 } },
    // The simulator makes much short-lived garbage.
    execArgv: ["--max-semi-space-size=64"],
    // With these, each start of Node parses all certificates, which doubles its time.
    env: { NODE_EXTRA_CA_CERTS: "", DSEC_OUTER_CA_CERTS: process.env.NODE_EXTRA_CA_CERTS ?? "" },
    server: { deps: { external: [/\/dist\/.*\.js$/] } },
    sequence: { sequencer: SlowFirst },
    projects: [
      {
        extends: true,
        plugins,
        test: { name: "shared", include: files, exclude: alone, isolate: false },
      },
      { extends: true, plugins, test: { name: "alone", include: alone, exclude: mocking } },
      { extends: true, test: { name: "mocking", include: mocking } },
    ],
  },
});
