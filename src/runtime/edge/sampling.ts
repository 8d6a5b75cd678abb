/** Gives the core a sample each period, and an early one whenever memory grows near its limit. */
import * as Effect from "effect/Effect";
import { attemptInput } from "../../core/errors.ts";
import { messageOf } from "../problem.ts";
import { every, type Opened, opened, type Surroundings } from "../resources.ts";
import { MemoryWatch } from "./memory-watch.ts";
import type { LiveNode } from "./node.ts";
import { readMachineMemory, Sampler, type SamplerOptions } from "./sampler.ts";

/** Done once the core has had the first. */
export function keepSampling(
  { config: { policy }, policyModule, warn }: Surroundings,
  node: LiveNode,
  options: SamplerOptions,
): Opened<void> {
  const { spec, drivers, memory, periodMs } = options;
  const sampler = new Sampler(options);
  // A Docker Engine's containers are outside the edge's cgroups.
  const readMiB =
    memory === null || drivers.some(({ name }) => name === "docker")
      ? (): number => readMachineMemory().usedMiB
      : (): number => memory.read().heldMiB;
  const watch = new MemoryWatch({
    nodeMiB: spec.memoryMiB,
    quietBelowMiB: Math.min(policy.pressure.refuseAt, policy.pressure.reclaimAt) * spec.memoryMiB,
    readMiB,
    sample: () => sample("early"),
    onError: (error) => warn(`cannot watch the node's memory: ${messageOf(error)}`),
  });
  async function sample(kind: "regular" | "early"): Promise<void> {
    const beforeMiB = readMiB();
    const taken = await sampler.take(node.sandboxes, kind);
    node.send(taken);
    watch.noteSample(taken.memoryMiB, beforeMiB);
  }
  // Without a ladder, slowing allocations down would only put off the kill.
  const hasLadder =
    policy.pressure.name !== "none" || policyModule?.policies.pressure !== undefined;
  return Effect.gen(function* () {
    yield* opened(
      () => memory?.slowNearLimit(hasLadder ? spec.memoryMiB : Infinity),
      () => watch.stop(),
    );
    yield* attemptInput(() => sample("regular"));
    yield* every(periodMs, "sample the node", warn, () => sample("regular"));
  });
}
