/** Gives the core a sample each period, and an early one whenever memory grows near its limit. */
import * as Effect from "effect/Effect";
import { attemptInput } from "../../core/errors.ts";
import { growthUntilSampleMiB } from "../../core/sampling.ts";
import type { LiveCore } from "../live-core.ts";
import { messageOf, type Warn } from "../problem.ts";
import { ignore } from "../promises.ts";
import { type Opened, opened } from "../resources.ts";
import { repeat } from "../time.ts";
import { MemoryWatch } from "./memory-watch.ts";
import type { LiveNode } from "./node.ts";
import { readMachineMemory, Sampler, type SamplerOptions } from "./sampler.ts";

/** Done once the core has had the first. It follows each change of the policy. */
export function keepSampling(
  live: LiveCore,
  warn: Warn,
  node: LiveNode,
  options: SamplerOptions,
): Opened<void> {
  const { spec, drivers, memory } = options;
  const sampler = new Sampler(options);
  const periodMs = (): number => live.core.settings.protocol.samplePeriod;
  const complain = (error: unknown): void => warn(`cannot sample the node: ${messageOf(error)}`);
  // A Docker Engine's containers are outside the edge's cgroups.
  const readMiB =
    memory === null || drivers.some(({ name }) => name === "docker")
      ? (): number => readMachineMemory().usedMiB
      : (): number => memory.read().heldMiB;
  const watch = new MemoryWatch({
    stepFromMiB: (usedMiB) =>
      growthUntilSampleMiB(live.core.settings.pressure, spec.memoryMiB, usedMiB),
    readMiB,
    sample: () => sample("early"),
    onError: (error) => warn(`cannot watch the node's memory: ${messageOf(error)}`),
  });
  async function sample(kind: "regular" | "early"): Promise<void> {
    const beforeMiB = readMiB();
    const taken = await sampler.take(node.sandboxes, kind, periodMs());
    node.send(taken);
    watch.noteSample(taken.memoryMiB, beforeMiB);
  }

  let stopTimer: () => void = ignore;
  /** A sample comes at once, as a new predictor counts every request in full until it has one. */
  async function followPolicy(kind: "regular" | "early"): Promise<void> {
    stopTimer();
    stopTimer = repeat(periodMs(), () => sample("regular"), complain);
    // Without a ladder, slowing allocations down would only put off the kill.
    const hasLadder =
      live.core.settings.pressure.name !== "none" ||
      live.policy.module?.policies.pressure !== undefined;
    memory?.slowNearLimit(hasLadder ? spec.memoryMiB : Infinity);
    await sample(kind);
  }
  const onChange = (): void => void followPolicy("early").catch(complain);
  const stop = (): void => {
    live.listeners.delete(onChange);
    stopTimer();
    watch.stop();
  };
  return Effect.gen(function* () {
    yield* opened(() => live.listeners.add(onChange), stop);
    yield* attemptInput(() => followPolicy("regular"));
  });
}
