/** Says why a node controller does something to a sandbox, from its state at that moment. */
import { requestedOf } from "../node/gauge.ts";
import { memoryPeakMiB } from "../node/holdings.ts";
import type { Node, Sandbox } from "../node/state.ts";
import { expiresAtMs, pausesAtTtl } from "../node/timeouts.ts";
import { checkpointName, isOwnName } from "../policies/guard.ts";
import { itemAt } from "../support/fifo.ts";
import { find } from "../support/serial-table.ts";
import type { Cause } from "./reasons.ts";
import type { Deed } from "./witness.ts";

function forMemory(
  { state, policies }: Node,
  deed: Extract<Deed, { kind: "memory" }>,
): Cause | null {
  const { rung, victim, ranking, candidates } = deed;
  // A reclaim takes nothing that the sandbox would miss.
  if (rung.step === "reclaim") return null;
  const { priority, qos } = victim.spec;
  const rank = ranking.indexOf(victim) + 1;
  const behind = { higherPriority: 0, betterQos: 0, others: 0 };
  for (const { spec } of ranking.slice(rank)) {
    if (spec.priority > priority) behind.higherPriority++;
    else if (qos === "best-effort" && spec.qos !== qos) behind.betterQos++;
    else behind.others++;
  }
  const { memoryMiB, ageMs, idleForMs } = victim;
  return {
    ...{ kind: "memory", step: rung.step, isUrgent: rung.isUrgent ?? false },
    ...{ nodeMiB: state.spec.memoryMiB, usedMiB: state.memoryUsedMiB },
    discountedMiB: state.reliefMiB + (rung.excusedMiB ?? 0),
    requestedMiB: requestedOf(state.memory),
    ...{ threshold: rung.aboveShare, target: rung.downToShare },
    victim: { memoryMiB, priority, qos, ageMs, idleForMs },
    ownPolicy: isOwnName(checkpointName(policies.pressure)) ? policies.pressure.name : null,
    ...{ rank, candidates: candidates.length, behind },
  };
}

/** Null unless the sandbox waits for room to resume. */
export function whyNotResumed(
  { state }: Node,
  serial: number,
): Extract<Cause, { kind: "resume-queue" }> | null {
  const sandbox = find(state.sandboxes, serial);
  if (sandbox?.stage !== "waking") return null;
  let ahead = 0;
  for (let at = 0; at < state.waking.size && itemAt(state.waking, at) !== serial; at++) {
    if (find(state.sandboxes, itemAt(state.waking, at))?.stage === "waking") ahead++;
  }
  return {
    ...{ kind: "resume-queue", ahead, needsMiB: sandbox.memoryMiB - sandbox.residualMiB },
    ...{ nodeMiB: state.spec.memoryMiB, usedMiB: state.memoryUsedMiB },
    predictedMiB: Math.round(memoryPeakMiB(state)),
  };
}

function forTimer(node: Node, sandbox: Sandbox): Cause {
  const { ttlMs, idleTtlMs } = sandbox.spec;
  const limitMs = node.settings.pauseLimit;
  const resume = whyNotResumed(node, sandbox.serial);
  if (resume !== null) return { ...resume, kind: "never-resumed", limitMs };
  if (sandbox.pausedAtMs >= 0) return { kind: "pause-limit", limitMs };
  const isOld = expiresAtMs(node, { ...sandbox, idle: false }) <= node.nowMs;
  if (!isOld) return { kind: "idle-ttl", limitMs: idleTtlMs };
  return { kind: pausesAtTtl(sandbox) ? "paused-at-ttl" : "ttl", limitMs: ttlMs };
}

/** Null for what needs no explaining. */
export function causeOf(node: Node, sandbox: Sandbox, deed: Deed): Cause | null {
  // The first cause of a stop stands.
  if (sandbox.goal === "stop") return null;
  switch (deed.kind) {
    case "memory":
      return forMemory(node, deed);
    case "disk": {
      const { shortMiB, diskMiB, disks } = deed;
      const rank = disks.filter((it) => it.diskMiB > diskMiB).length + 1;
      return { kind: "disk", shortMiB, diskMiB, rank, candidates: disks.length };
    }
    case "timer":
      return forTimer(node, sandbox);
    case "asked":
      return { kind: "asked-pause" };
    case "start-queue": {
      const limit = node.settings.maxConcurrentStarts;
      return { kind: "start-queue", ahead: node.state.queued.size, limit };
    }
  }
}
