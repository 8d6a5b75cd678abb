/** The program that live sandboxes run in place of a task: guest/player. */
import { copyFile, mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Dsec } from "../../sdk/index.ts";

export const playerImage = "dsec-player";
export const player = "/player";

// A pause costs a step at most this much, and the kernel's period for CPU limits is the same.
const sliceMs = 100;

/** A stretch of constant use. */
export interface Step {
  readonly durationMs: number;
  readonly cpuMilli: number;
  readonly memoryMiB: number;
  /** Of its time: what contention for the CPU stretches. With 0 no command runs. */
  readonly toolShare: number;
}

function lineOf({ durationMs, cpuMilli, memoryMiB, toolShare }: Step): string {
  const isAsleep = toolShare === 0 && cpuMilli === 0;
  const slices = isAsleep ? 1 : Math.max(1, Math.round(durationMs / sliceMs));
  const sliceUs = (1000 * durationMs) / slices;
  const busyUs = sliceUs * (toolShare || 1);
  const timesUs = [(sliceUs * cpuMilli) / 1000, busyUs, sliceUs - busyUs].map(Math.round);
  return `${memoryMiB} ${timesUs.join(" ")} ${slices}\n`;
}

/** The player's stdin. The command ends before the steps `after`, which it plays unattended. */
export function inputOf(steps: readonly Step[], after: readonly Step[] = []): string {
  return `${steps.map(lineOf).join("")}-\n${after.map(lineOf).join("")}`;
}

/** `fill` may add files beside it. */
export async function importPlayer(
  dsec: Dsec,
  program: string,
  image = playerImage,
  fill?: (folder: string) => Promise<void>,
): Promise<void> {
  const folder = await mkdtemp(join(tmpdir(), "dsec-player-"));
  try {
    await copyFile(program, join(folder, player));
    await fill?.(folder);
    await dsec.images.import(image, folder);
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}
