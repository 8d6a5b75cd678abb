// dsec policy check examples/policy.ts
// dsec sim scenarios/overcommit.yaml --set policy.module=examples/policy.ts
import type { OwnPolicies, PlacementPolicy } from "dsec-ts";

export const placement: PlacementPolicy = {
  name: "least memory",
  sampleSize: 4,
  score: (node) => node.memoryUsedMiB / node.spec.memoryMiB + node.load,
};

export const overcommit: OwnPolicies["overcommit"] = {
  memory: { name: "thrice the use", predictPeak: ({ used }) => 3 * used },
};
