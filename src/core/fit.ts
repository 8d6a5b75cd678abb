/** The tests of fit that the placer and the node share, so that they cannot disagree. */
import type { BackendAbilities, Labels, NodeSpec, SandboxSpec } from "./model.ts";

/** Charges such as a third do not add up exactly. */
export const roundingSlack = 1e-6;

export function hasLabels(node: Labels, wanted: Labels): boolean {
  for (const key in wanted) {
    if (!Object.hasOwn(node, key) || !wanted[key]!.split("|").includes(node[key]!)) return false;
  }
  return true;
}

/** Spelt out, because a lookup by a changing key is slow, and a placement makes six. */
export function abilitiesFor(
  { backends }: NodeSpec,
  { backend }: SandboxSpec,
): BackendAbilities | undefined {
  if (backend === "container") return backends.container;
  if (backend === "microvm") return backends.microvm;
  return backend === "fncall" ? backends.fncall : backends.vm;
}

/** Whether the sandbox could run on this node if the node were empty. */
export function suits(node: NodeSpec, spec: SandboxSpec): boolean {
  const abilities = abilitiesFor(node, spec);
  return (
    abilities !== undefined &&
    spec.cpuMilli <= node.cpuMilli &&
    spec.memoryMiB + abilities.overheadMiB <= node.memoryMiB &&
    spec.diskMiB <= node.diskMiB &&
    spec.gpuMilli <= node.gpuMilli &&
    (!node.cloud || spec.cloudEligible) &&
    (spec.nodeLabels === null || hasLabels(node.labels, spec.nodeLabels))
  );
}
