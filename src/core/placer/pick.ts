/** Chooses a node for one sandbox. */
import { abilitiesFor, roundingSlack, suits } from "../fit.ts";
import type { SandboxSpec } from "../model.ts";
import { placementPolicy } from "../policies/placement.ts";
import type { OvercommitPolicy, PlacementPolicy } from "../policies/types.ts";
import { integerBelow } from "../support/random.ts";
import type { Member, Placer, Request, View } from "./state.ts";
import { addFootprint, emptyFootprint, hasMemoryFor } from "./views.ts";

const fallbackPlacement = placementPolicy({ name: "power-of-k", k: 3 });

export function hasRoom(placer: Placer, view: View, spec: SandboxSpec): boolean {
  return (
    view.openSlots > 0 &&
    placer.nowMs < view.staleAtMs &&
    !view.refusing &&
    spec.cpuMilli <= view.cpuRoomMilli &&
    spec.diskMiB <= view.diskRoomMiB &&
    spec.gpuMilli <= view.gpuRoomMilli &&
    (view.owner === null || view.owner === spec.user) &&
    suits(view.spec, spec) &&
    (spec.memoryMiB <= view.memoryRoomMiB || hasMemoryFor(view, spec)) &&
    (placer.policies.placement.filter?.(view, spec) ?? true)
  );
}

/** Draws until the sample is full, so null means that no node has room. */
function bestOf(
  placer: Placer,
  views: View[],
  spec: SandboxSpec,
  policy: PlacementPolicy = placer.policies.placement,
): View | null {
  const { random, placement } = placer.state;
  const draws = policy.sampleSize < views.length;
  let best: View | null = null;
  let bestScore = Infinity;
  let ties = 0;
  for (let at = 0, found = 0; at < views.length && found < policy.sampleSize; at++) {
    const drawn = draws ? at + integerBelow(random, views.length - at) : at;
    const view = views[drawn]!;
    views[drawn] = views[at]!;
    views[at] = view;
    if (!hasRoom(placer, view, spec)) continue;
    found++;
    const score = policy.score(view, spec, placement);
    // A user's policy has failed. Its other scores are on a scale of their own, so all are dropped.
    if (Number.isNaN(score) && policy !== fallbackPlacement)
      return bestOf(placer, views, spec, fallbackPlacement);
    if (best === null || score < bestScore) {
      best = view;
      bestScore = score;
      ties = 1;
    } else if (!draws && score === bestScore && integerBelow(random, ++ties) === 0) best = view;
  }
  return best;
}

/** Under user isolation a user fills its own nodes first, or it would soon own them all. */
function bestForUser(placer: Placer, views: View[], spec: SandboxSpec): View | null {
  if (!placer.settings.userIsolation) return bestOf(placer, views, spec);
  const owned = views.filter((view) => view.owner === spec.user);
  return bestOf(placer, owned, spec) ?? bestOf(placer, views, spec);
}

/** By requests. Sparse disks promise far more than is free, which would make an empty node look full. */
function diskLoad({ spec: node, report, pending }: View, spec: SandboxSpec): number {
  if (spec.diskMiB > (report.diskFreeMiB ?? Infinity)) return 1;
  return 1 - (node.diskMiB - report.diskRequestedMiB - pending.diskMiB) / node.diskMiB;
}

/** The mean load of the own nodes that suit the sandbox. One that is not heard from is full. */
function ownLoad(placer: Placer, spec: SandboxSpec): number {
  let load = 0;
  let count = 0;
  for (const view of placer.state.ownViews) {
    if (!suits(view.spec, spec)) continue;
    count++;
    const disk = spec.diskMiB > 0 ? diskLoad(view, spec) : 0;
    const gpus = spec.gpuMilli > 0 ? 1 - view.gpuRoomMilli / view.spec.gpuMilli : 0;
    load += placer.nowMs < view.staleAtMs ? Math.max(view.load, disk, gpus) : 1;
  }
  return count > 0 ? load / count : 1;
}

export function pickNode(placer: Placer, spec: SandboxSpec): View | null {
  const { ownViews, cloudViews } = placer.state;
  const mayBurst = cloudViews.length > 0 && spec.cloudEligible;
  const bursts = mayBurst && ownLoad(placer, spec) >= placer.settings.cloudThreshold;
  let view = bestForUser(placer, bursts ? cloudViews : ownViews, spec);
  if (mayBurst) view ??= bestForUser(placer, bursts ? ownViews : cloudViews, spec);
  if (view !== null) placer.policies.placement.picked?.(view, placer.state.placement);
  return view;
}

function mostRatio(policy: OvercommitPolicy): number {
  return "ratio" in policy ? policy.ratio : Infinity;
}

/** Stricter than `suits`, since an empty node has none of the layers either. */
export function holdsAlone(
  placer: Placer,
  { spec: node, report }: View,
  spec: SandboxSpec,
): boolean {
  // Sparse disks are mostly empty, so to wait for them to go would only hold up the queue.
  if (!suits(node, spec) || spec.diskMiB > (report.diskFreeMiB ?? Infinity)) return false;
  let diskMiB = spec.diskMiB;
  let memoryMiB = spec.memoryMiB / mostRatio(placer.policies.overcommit.memory);
  for (const layer of spec.layers) {
    diskMiB += layer.diskMiB;
    memoryMiB += layer.memoryMiB;
  }
  memoryMiB += abilitiesFor(node, spec)!.overheadMiB;
  return diskMiB <= node.diskMiB && memoryMiB <= node.memoryMiB + roundingSlack;
}

export function fitsSomeNode(placer: Placer, spec: SandboxSpec): boolean {
  for (const view of placer.state.ownViews) if (holdsAlone(placer, view, spec)) return true;
  for (const view of placer.state.cloudViews) if (holdsAlone(placer, view, spec)) return true;
  return false;
}

/**
 * For a group that has just found no room: true if every node that suits it is empty. Its members
 * must be alike, or another order of picks might have done.
 */
export function failedOnEmptyNodes(placer: Placer, { members, notBeforeMs }: Request): boolean {
  if (members.length === 1 || placer.nowMs < notBeforeMs) return false;
  const { spec } = members[0]!;
  const isEmpty = (view: View): boolean => view.sandboxes === 0 && hasRoom(placer, view, spec);
  const suited = placer.state.views.filter(
    (it): it is View => it !== undefined && suits(it.spec, spec),
  );
  const sizes = ["backend", "cpuMilli", "memoryMiB", "diskMiB", "gpuMilli"] as const;
  const isAlike = (member: Member): boolean => sizes.every((key) => member.spec[key] === spec[key]);
  return suited.length > 0 && suited.every(isEmpty) && members.every(isAlike);
}

/** True when the known nodes could not hold the request even if they were all empty. */
export function canNeverFit(placer: Placer, { members }: Request): boolean {
  const { ownViews, cloudViews } = placer.state;
  if (ownViews.length + cloudViews.length === 0) return false;
  if (!members.every(({ spec }) => fitsSomeNode(placer, spec))) return true;
  if (members.length === 1) return false;

  const over = emptyFootprint();
  for (const { spec } of members) addFootprint(over, spec, 1);
  const { cpu, memory } = placer.policies.overcommit;
  for (const { spec: node } of [...ownViews, ...cloudViews]) {
    if (!members.some(({ spec }) => suits(node, spec))) continue;
    over.count -= Math.min(node.maxSandboxes, placer.settings.maxStartBacklog);
    over.cpuMilli -= node.cpuMilli * mostRatio(cpu);
    over.memoryMiB -= node.memoryMiB * mostRatio(memory);
    over.diskMiB -= node.diskMiB;
    over.gpuMilli -= node.gpuMilli;
  }
  return Math.max(over.count, over.cpuMilli, over.memoryMiB, over.diskMiB, over.gpuMilli) > 0;
}
