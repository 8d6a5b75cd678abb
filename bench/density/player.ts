/** The program that the sandboxes run: how it is built, calibrated and given its steps. */
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import type { Sandbox } from "../../src/sdk/index.ts";
import { makeBusyboxRoot } from "../../test/live/busybox.ts";
import { median } from "../live/jobs.ts";

/** See player.c. */
export interface Step {
  readonly memoryMiB: number;
  readonly workMs: number;
  readonly busyMs: number;
  readonly waitMs: number;
}

export interface Player {
  /** A root file system that holds it. */
  readonly root: string;
  readonly roundsPerMs: number;
}

const calibration = { rounds: 5e7, runs: 9 };

const stepTimesMs = (stdout: string): number[] =>
  stdout.match(/\d+/g)?.map((it) => Number(it) / 1000) ?? [];

export function buildPlayer(folder: string): Player {
  const root = makeBusyboxRoot(folder, { bash: false });
  const program = join(root, "bin/player");
  execFileSync("cc", ["-O2", "-static", "-Wall", "-o", program, "bench/density/player.c"]);
  const input = `0 ${calibration.rounds} 0 0\n`.repeat(calibration.runs);
  const timesMs = stepTimesMs(execFileSync(program, { input, encoding: "utf8" }));
  return { root, roundsPerMs: calibration.rounds / median(timesMs) };
}

/** Each step's time in milliseconds. Throws unless it played them all. */
export async function play(
  { roundsPerMs }: Player,
  box: Sandbox,
  steps: readonly Step[],
  core: number | null,
): Promise<number[]> {
  const lines = steps.map(({ memoryMiB, workMs, busyMs, waitMs }) =>
    [memoryMiB, workMs * roundsPerMs, busyMs * 1000, waitMs * 1000].map(Math.round).join(" "),
  );
  const argv = core === null ? ["player"] : ["taskset", "-c", String(core), "player"];
  const result = await box.run(argv, { stdin: lines.join("\n"), timeoutMs: 3_600_000 });
  const timesMs = stepTimesMs(result.stdout);
  if (result.exitCode === 0 && timesMs.length === steps.length) return timesMs;
  throw new Error(`${result.outcome} after ${timesMs.length} steps ${result.stderr}`.trim());
}
