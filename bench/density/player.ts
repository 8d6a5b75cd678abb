/** The program that the sandboxes run: its image, and how it is given its steps. */
import { copyFileSync } from "node:fs";
import { join } from "node:path";
import type { Sandbox } from "../../src/sdk/index.ts";
import { makeBusyboxRoot } from "../../test/live/busybox.ts";

/** One slice: see guest/player/player.h. */
export interface Step {
  readonly memoryMiB: number;
  readonly workMs: number;
  readonly busyMs: number;
  readonly waitMs: number;
}

/** Gives a root file system that holds it. */
export function buildPlayer(folder: string): string {
  const root = makeBusyboxRoot(folder, { bash: false });
  // Not by programPath, which looks beside the compiled benchmark.
  copyFileSync(`dist/guest/${process.arch}/dsec-player`, join(root, "bin/player"));
  return root;
}

/** Each step's time in milliseconds. Throws unless it played them all. */
export async function play(
  box: Sandbox,
  steps: readonly Step[],
  core: number | null,
): Promise<number[]> {
  const lines = steps.map(({ memoryMiB, workMs, busyMs, waitMs }) =>
    [memoryMiB, workMs * 1000, busyMs * 1000, waitMs * 1000, 1].map(Math.round).join(" "),
  );
  const argv = core === null ? ["player"] : ["taskset", "-c", String(core), "player"];
  const result = await box.run(argv, { stdin: lines.join("\n"), timeoutMs: 3_600_000 });
  const timesMs = result.stdout.match(/\d+/g)?.map((it) => Number(it) / 1000) ?? [];
  if (result.exitCode === 0 && timesMs.length === steps.length) return timesMs;
  throw new Error(`${result.outcome} after ${timesMs.length} steps ${result.stderr}`.trim());
}
