import { readdirSync, readFileSync } from "node:fs";
import { defineConfig } from "vitest/config";
import { BaseSequencer } from "vitest/node";

const files = readdirSync("test", { recursive: true })
  .filter((name) => name.endsWith(".test.ts"))
  .map((name) => `test/${name.replaceAll("\\", "/")}`);

// Loading Effect takes longer than most files do, so they share processes. Not so one that changes
// its process, or whose helper keeps state for one file.
const needsOwnProcess = /\bvi\.|process\.chdir|\/(example|cores)\.ts"/;
const alone = files.filter((file) => needsOwnProcess.test(readFileSync(file, "utf8")));

const takesMinutes = /conformance\/|vm[./]|cgroup-v2|soak|cluster\/|trainer|network\//;

/** Vitest goes by a file's size, and the longest suites are a few lines. Last, they would run alone. */
class SlowFirst extends BaseSequencer {
  async sort(specs) {
    const rank = ({ moduleId }) => Number(!takesMinutes.test(moduleId.split("/test/").at(-1)));
    return (await super.sort(specs)).sort((a, b) => rank(a) - rank(b));
  }
}

export default defineConfig({
  test: {
    testTimeout: 300_000,
    hookTimeout: 300_000,
    // The default leaves a small machine one, though the tests of real sandboxes mostly wait.
    maxWorkers: 3,
    sequence: { sequencer: SlowFirst },
    projects: [
      { extends: true, test: { name: "shared", include: files, exclude: alone, isolate: false } },
      { extends: true, test: { name: "alone", include: alone } },
    ],
  },
});
