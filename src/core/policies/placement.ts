import * as Schema from "effect/Schema";
import { integerBetween, numberBetween, withDefault } from "../fields.ts";
import type { SandboxSpec } from "../model.ts";
import { hashText, mix } from "../support/random.ts";
import type { NodeView, PlacementPolicy } from "./types.ts";

const SampleSize = integerBetween(1, 100_000);

export const PlacementChoice = Schema.Union(
  Schema.Struct({ name: Schema.Literal("power-of-k"), k: withDefault(SampleSize, 3) }),
  Schema.Struct({
    name: Schema.Literal("layer-affinity"),
    k: withDefault(SampleSize, 6),
    /** The load that a base layer's favourite node is worth, against its least favourite. */
    weight: withDefault(numberBetween(0, 100), 0.2),
  }),
  Schema.Struct({ name: Schema.Literal("random") }),
  Schema.Struct({ name: Schema.Literal("round-robin") }),
  Schema.Struct({ name: Schema.Literal("least-allocated") }),
  Schema.Struct({ name: Schema.Literal("best-fit") }),
  Schema.Struct({ name: Schema.Literal("e2b") }),
  Schema.Struct({
    name: Schema.Literal("layer-locality"),
    k: withDefault(SampleSize, 16),
    /** The load that a fully cached image is worth. */
    weight: withDefault(numberBetween(0, 100), 0.2),
  }),
);
export type PlacementChoice = typeof PlacementChoice.Type;

const roundRobin: PlacementPolicy<{ lastId: number }> = {
  name: "round-robin",
  sampleSize: Infinity,
  initialState: () => ({ lastId: -1 }),
  score: (node, _, { lastId }) => (node.id > lastId ? node.id - 2 ** 32 : node.id),
  picked: (node, state) => void (state.lastId = node.id),
};

/** The Kubernetes default: the mean requested share of CPU and memory, the newcomer included. */
function allocatedShare(node: NodeView, spec: SandboxSpec): number {
  const cpu = (node.cpuRequestedMilli + spec.cpuMilli) / node.spec.cpuMilli;
  const memory = (node.memoryRequestedMiB + spec.memoryMiB) / node.spec.memoryMiB;
  return (cpu + memory) / 2;
}

/** E2B ranks by requested CPU plus half the measured CPU, and ignores memory. */
function e2bScore(node: NodeView, spec: SandboxSpec): number {
  return (spec.cpuMilli + node.cpuRequestedMilli + node.cpuUsedMilli / 2) / node.spec.cpuMilli;
}

function cachedShare(node: NodeView, spec: SandboxSpec): number {
  let totalMiB = 0;
  let cachedMiB = 0;
  for (const layer of spec.layers) {
    totalMiB += layer.diskMiB;
    if (node.cachedLayers.has(layer.id)) cachedMiB += layer.diskMiB;
  }
  return totalMiB > 0 ? cachedMiB / totalMiB : 0;
}

/** Every placer ranks the nodes alike for a base layer, without a word between them. */
function layerAffinity(sampleSize: number, weight: number): PlacementPolicy {
  // One pick scores several nodes for the same layer.
  let [lastId, hash] = ["", hashText("")];
  return {
    name: "layer-affinity",
    sampleSize,
    score(node, { layers }) {
      if (layers.length === 0) return node.load;
      const { id } = layers[0]!;
      if (id !== lastId) hash = hashText((lastId = id));
      return node.load - weight * ((mix(hash, node.id) >>> 0) / 2 ** 32);
    },
  };
}

export function placementPolicy(choice: PlacementChoice): PlacementPolicy {
  const { name } = choice;
  switch (choice.name) {
    case "power-of-k":
      return { name: `power-of-${choice.k}`, sampleSize: choice.k, score: (node) => node.load };
    case "layer-affinity":
      return layerAffinity(choice.k, choice.weight);
    case "random":
      return { name, sampleSize: 1, score: () => 0 };
    case "round-robin":
      return roundRobin;
    case "least-allocated":
      return { name, sampleSize: Infinity, score: allocatedShare };
    case "best-fit":
      return { name, sampleSize: Infinity, score: (node, spec) => -allocatedShare(node, spec) };
    case "e2b":
      return { name, sampleSize: 3, score: e2bScore };
    case "layer-locality":
      return {
        name,
        sampleSize: choice.k,
        readsLayers: true,
        score: (node, spec) => node.load - choice.weight * cachedShare(node, spec),
      };
  }
}
