/** Makes a cgroup's processes stand still, and run on. They cannot tell, except by the clock. */
import { readFileSync, writeFileSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { codeOf } from "../../../archive/errors.ts";

export const freezerFiles = {
  1: { file: "freezer.state", on: "FROZEN", off: "THAWED", state: "freezer.state", is: "FROZEN" },
  2: { file: "cgroup.freeze", on: "1", off: "0", state: "cgroup.events", is: "frozen 1" },
} as const;

const freezeTimeoutMs = 20_000;
const longestPollMs = 100;

/** If it rejects, some of them may stand still until `thaw`. */
export async function freeze(version: 1 | 2, folder: string): Promise<void> {
  const { file, on, state, is } = freezerFiles[version];
  await writeFile(join(folder, file), on, { flag: "r+" });
  // Counted in sleeps, so that a daemon that stood still does not give up.
  for (let waitedMs = 0; !readFileSync(join(folder, state), "latin1").includes(is);) {
    if (waitedMs >= freezeTimeoutMs) {
      throw new Error(`its processes did not stand still in ${freezeTimeoutMs / 1000} s`);
    }
    const pollMs = Math.min(longestPollMs, waitedMs + 1);
    waitedMs += pollMs;
    await sleep(pollMs);
  }
}

/** Does nothing to a cgroup that is gone, or is not frozen. */
export function thaw(version: 1 | 2, folder: string): void {
  const { file, off } = freezerFiles[version];
  try {
    writeFileSync(join(folder, file), off, { flag: "r+" });
  } catch (error) {
    if (codeOf(error) !== "ENOENT") throw error;
  }
}
