/** Counts the nodes by what keeps a sandbox off them. It mirrors `hasRoom`, and a test holds it so. */
import { abilitiesFor, hasLabels, suits } from "../fit.ts";
import type { SandboxSpec } from "../model.ts";
import { holdsAlone } from "../placer/pick.ts";
import type { Placer, View } from "../placer/state.ts";
import { hasMemoryFor } from "../placer/views.ts";
import type { Census, Lack } from "./reasons.ts";

function whyUnsuited({ spec: node }: View, spec: SandboxSpec): Lack {
  if (abilitiesFor(node, spec) === undefined) return "backend";
  if (spec.nodeLabels !== null && !hasLabels(node.labels, spec.nodeLabels)) return "labels";
  return node.cloud && !spec.cloudEligible ? "cloud" : "size";
}

function whyClosed({ nowMs }: Placer, view: View, spec: SandboxSpec): Lack | null {
  const { report, pending } = view;
  if (view.staleAtMs < 0) return "lost";
  if (!suits(view.spec, spec)) return whyUnsuited(view, spec);
  if (view.refusing && view.cutOffAfter === report.sequence) return "unreachable";
  if (nowMs >= view.staleAtMs) return "stale";
  if (view.openSlots <= 0) {
    const isFull = report.sandboxes + pending.count >= view.spec.maxSandboxes;
    return report.closure ?? (isFull || report.openSlots === 0 ? "slots" : "starts");
  }
  return view.owner === null || view.owner === spec.user ? null : "owner";
}

/** Empty for a node with room. */
export function lacksOf(placer: Placer, view: View, spec: SandboxSpec): Lack[] {
  const closed = whyClosed(placer, view, spec);
  if (closed !== null) return [closed];
  const lacks: Lack[] = [];
  if (spec.memoryMiB > view.memoryRoomMiB && !hasMemoryFor(view, spec)) lacks.push("memory");
  if (spec.cpuMilli > view.cpuRoomMilli) lacks.push("cpu");
  if (spec.diskMiB > view.diskRoomMiB) lacks.push("disk");
  if (spec.gpuMilli > view.gpuRoomMilli) lacks.push("gpu");
  if (lacks.length > 0) return lacks;
  if (view.refusing) return ["refused"];
  return (placer.policies.placement.filter?.(view, spec) ?? true) ? [] : ["filter"];
}

/** What would keep it off even if the node were empty. */
function lastingLacksOf(placer: Placer, view: View, spec: SandboxSpec): Lack[] {
  if (holdsAlone(placer, view, spec)) return [];
  if (!suits(view.spec, spec)) return [whyUnsuited(view, spec)];
  return [spec.diskMiB > (view.report.diskFreeMiB ?? Infinity) ? "disk" : "size"];
}

export function takeCensus(placer: Placer, spec: SandboxSpec, when: "now" | "ever"): Census {
  const lacking: Partial<Record<Lack, number>> = {};
  let [total, withRoom] = [0, 0];
  for (const view of placer.state.views) {
    if (view === undefined) continue;
    const lacks = (when === "now" ? lacksOf : lastingLacksOf)(placer, view, spec);
    total++;
    if (lacks.length === 0) withRoom++;
    for (const lack of lacks) lacking[lack] = (lacking[lack] ?? 0) + 1;
  }
  return { total, withRoom, lacking };
}
