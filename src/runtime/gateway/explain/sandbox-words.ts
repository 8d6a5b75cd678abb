/** Puts in words what a node did to a sandbox, and why. */
import type { Cause } from "../../../core/explain/reasons.ts";
import type { Explanation, NotedCause } from "../../../sdk/api/explanations.ts";
import { counted, indented, percent, size, span, time, underPolicy } from "./figures.ts";

type Of<Kind> = Extract<Cause, { kind: Kind }>;
type Told = NonNullable<Explanation["sandbox"]>;

function thresholdWords({ step, isUrgent, threshold, target }: Of<"memory">): string {
  if (isUrgent) {
    return `That is above ${percent(threshold)}, half-way from policy.pressure.evictAt to the kernel's limit, where there is no time for gentler steps.`;
  }
  const setting = step === "evict" ? "evictAt" : "pauseAt";
  return `The step begins above policy.pressure.${setting}, ${percent(threshold)}, and goes on down to ${percent(target)}.`;
}

function rankWords({ step, ownPolicy, rank, candidates, behind }: Of<"memory">): string {
  if (candidates === 1) return "It was the only candidate.";
  const place = `number ${rank} of ${candidates} candidates`;
  if (ownPolicy !== null) return `The module's pressure policy "${ownPolicy}" made it ${place}.`;
  const others = step === "evict" ? "held no more memory for their age" : "had been idle no longer";
  const parts = [
    [behind.higherPriority, "had a higher priority"],
    [behind.betterQos, "were latency-sensitive"],
    [behind.others, others],
  ] as const;
  const after = parts.flatMap(([count, words]) => (count > 0 ? [`${count} ${words}`] : []));
  return `It was ${place}.${after.length > 0 ? ` Of those after it, ${after.join(", ")}.` : ""}`;
}

function memoryWords(cause: Of<"memory">): string[] {
  const { nodeMiB, usedMiB, discountedMiB, requestedMiB, victim } = cause;
  const share = percent((usedMiB - discountedMiB) / nodeMiB);
  const less =
    discountedMiB > 0
      ? `, not counting ${size(discountedMiB)} of cache and of memory being freed`
      : "";
  const idle = victim.idleForMs > 0 ? `idle for ${span(victim.idleForMs)}` : "at work";
  return [
    `${cause.step === "evict" ? "evicted" : "paused"}, as its node ran short of memory.`,
    `The node used ${size(usedMiB)} of ${size(nodeMiB)}: ${share}${less}. Its sandboxes had asked for ${size(requestedMiB)}.`,
    thresholdWords(cause),
    `This one held ${size(victim.memoryMiB)}, had priority ${victim.priority}, and was ${victim.qos}, ${span(victim.ageMs)} old and ${idle}.`,
    rankWords(cause),
  ];
}

function resumeWords(cause: Of<"resume-queue" | "never-resumed">): string {
  const { ahead, needsMiB, usedMiB, nodeMiB, predictedMiB } = cause;
  const node = `the node used ${size(usedMiB)} of ${size(nodeMiB)}, with a predicted peak of ${size(predictedMiB)}`;
  return `It needed ${size(needsMiB)} back, ${node}, and ${counted(ahead, "resume")} came before it.`;
}

function causeWords(cause: Cause): string[] {
  switch (cause.kind) {
    case "memory":
      return memoryWords(cause);
    case "disk":
      return [
        `evicted, as its node's disk was ${size(cause.shortMiB)} short of its reserve.`,
        `The largest go first. It had written ${size(cause.diskMiB)}: number ${cause.rank} of ${cause.candidates}.`,
      ];
    case "ttl":
      return [`expired at its TTL of ${span(cause.limitMs)}.`];
    case "paused-at-ttl":
      return [`was paused at its TTL of ${span(cause.limitMs)}, as its create had asked.`];
    case "idle-ttl":
      return [`expired, with no request or command for its idle TTL of ${span(cause.limitMs)}.`];
    case "pause-limit":
      return [`expired, paused for all of policy.pauseLimit, ${span(cause.limitMs)}.`];
    case "never-resumed":
      return [
        `evicted, as it found no room to resume within policy.pauseLimit, ${span(cause.limitMs)}.`,
        resumeWords(cause),
      ];
    case "resume-queue":
      return ["waiting for room to resume.", resumeWords(cause)];
    case "start-queue":
      return [
        `queued on its node behind ${counted(cause.ahead, "other")}, as policy.maxConcurrentStarts, ${cause.limit}, were starting.`,
      ];
    case "asked-pause":
      return ["paused on a request for it or its job."];
  }
}

function notedWords({ atMs, policyVersion, cause }: NotedCause): string[] {
  const [title, ...lines] = causeWords(cause);
  return [`At ${time(atMs)}, ${underPolicy(policyVersion)}: ${title}`, ...indented(lines)];
}

function lossWords({ atMs, name, node }: NonNullable<Told["loss"]>): string {
  const since = { gone: "has not come back", back: "has come back", removed: "has been removed" };
  const rule =
    "That happens when no gateway has reached it for cluster.lostAfter, or on dsec node rm";
  return `At ${time(atMs)} its node, ${name}, was declared lost. ${rule}. It ${since[node]}.`;
}

export function sandboxWords({ info, story, loss }: Told): string[] {
  const { id, node, state, outcome, reason, endedAtMs, createdAtMs, platformFault } = info;
  const blame = platformFault ? " That is the platform's fault, and not the task's." : "";
  const lines = [
    outcome === null
      ? `${id} is ${state} on node ${node}.`
      : `${id} on node ${node} ended at ${time(endedAtMs!)} as ${outcome}: ${reason}.${blame}`,
    ...(story?.policyVersion == null
      ? []
      : [`At ${time(createdAtMs)}, ${underPolicy(story.policyVersion)}: admitted by its node.`]),
    ...(story?.causes.flatMap(notedWords) ?? []),
  ];
  if (loss !== null) lines.push(lossWords(loss));
  else if (story === null) lines.push("Its node no longer has the details.");
  if (story?.readyAtMs != null) {
    lines.push(`It was ready ${span(story.readyAtMs - createdAtMs)} after it was placed.`);
  }
  return lines;
}
