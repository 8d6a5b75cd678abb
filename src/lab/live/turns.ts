/** Cuts a rollout's script into the commands that play it, and the thinking between them. */
import { makeRandom } from "../../core/support/random.ts";
import type { Scenario } from "../../sim/scenario/load.ts";
import { drawCallMs, toolCpuMilli } from "../../sim/workload/calls.ts";
import { type Rollout, segmentWidth } from "../../sim/workload/rollout.ts";
import type { Step } from "./player.ts";

// A trainer that keeps its sandboxes running can stop them only between two commands.
const keptCommandMs = 1000;

export interface Turn {
  /** One command. Empty in a first turn that begins with thinking. */
  readonly busy: Step[];
  readonly idle: Step[];
}

export function totalMs(steps: readonly Step[]): number {
  return steps.reduce((sum, { durationMs }) => sum + durationMs, 0);
}

/** From the same random stream as the simulator's, so both face the same calls. */
export function* stepsOf(rollout: Rollout, { seed, detail }: Scenario): Iterable<Step> {
  const { numbers, first, end, spec } = rollout;
  const random = makeRandom(~seed, rollout.stream);
  let [callLeftMs, isInTool] = [0, true];
  for (let at = first; at < end; at += segmentWidth) {
    const [memoryMiB, toolShare] = [numbers[at + 2]!, numbers[at + 3]!];
    const cpuMilli = Math.min(spec.cpuMilli, numbers[at + 1]!);
    let leftMs = numbers[at]!;
    if (detail === "phases" || toolShare === 0 || toolShare === 1) {
      yield { durationMs: leftMs, cpuMilli, memoryMiB, toolShare };
      continue;
    }
    do {
      if (callLeftMs <= 0) callLeftMs = drawCallMs(random, (isInTool = !isInTool), toolShare);
      const durationMs = Math.min(leftMs, callLeftMs);
      const usedMilli = isInTool ? toolCpuMilli(cpuMilli, toolShare, spec.cpuMilli) : 0;
      yield { durationMs, cpuMilli: usedMilli, memoryMiB, toolShare: isInTool ? 1 : 0 };
      callLeftMs -= durationMs;
      leftMs -= durationMs;
    } while (leftMs > 0);
  }
}

export function* turnsOf(rollout: Rollout, scenario: Scenario): Iterable<Turn> {
  const { preemptEvery, onPreempt } = scenario.trainers;
  const longestMs = preemptEvery !== undefined && onPreempt === "keep" ? keptCommandMs : Infinity;
  let turn: Turn = { busy: [], idle: [] };
  let busyMs = 0;
  for (const step of stepsOf(rollout, scenario)) {
    if (step.toolShare === 0) {
      turn.idle.push(step);
      continue;
    }
    let leftMs = step.durationMs;
    do {
      if (turn.idle.length > 0 || busyMs >= longestMs) {
        yield turn;
        [turn, busyMs] = [{ busy: [], idle: [] }, 0];
      }
      const durationMs = Math.min(leftMs, longestMs);
      turn.busy.push({ ...step, durationMs });
      busyMs += durationMs;
      leftMs -= durationMs;
    } while (leftMs > 0);
  }
  yield turn;
}
