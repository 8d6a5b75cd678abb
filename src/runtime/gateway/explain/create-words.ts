/** Puts in words why a create waited or was refused. */
import type { Census, Lack, Rival, Shortfall } from "../../../core/explain/reasons.ts";
import type { Amount } from "../../../core/model.ts";
import type { Explanation, Look, Wait } from "../../../sdk/api/explanations.ts";
import { nowMs } from "../../time.ts";
import { cores, counted, indented, size, span, time, underPolicy } from "./figures.ts";

const sandboxesNamed = 5;

/** Each follows a number of nodes. */
const lackWords: Record<Lack, string> = {
  memory: "short of memory",
  cpu: "short of CPU",
  disk: "short of disk",
  gpu: "short of GPUs",
  slots: "at node.maxSandboxes",
  starts: "at policy.maxStartBacklog",
  pressure: "above policy.pressure.refuseAt",
  resuming: "keeping room for paused sandboxes to resume",
  draining: "draining",
  stale: "stale, with no fresh sample or report",
  unreachable: "out of this gateway's reach",
  lost: "lost",
  fenced: "removing the sandboxes of a lost epoch",
  backend: "without the backend",
  labels: "without the driver or the labels",
  cloud: "in the cloud, where it may not go",
  size: "too small",
  owner: "held by others under policy.userIsolation",
  refused: "refusing or ignoring offers",
  filter: "turned down by the policy's filter",
};

const turnWords: Record<Rival["by"], string> = {
  priority: "for its higher priority",
  share: "as it uses less of its fair share",
  arrival: "as it came earlier",
  policy: "by the module's queueing policy",
};

function amountWords({ sandboxes, cpuMilli, memoryMiB }: Amount): string {
  const each = `${cores(cpuMilli / sandboxes)} and ${size(memoryMiB / sandboxes)}`;
  return `${counted(sandboxes, "sandbox", "sandboxes")} of ${each}`;
}

function censusWords({ total, withRoom, lacking }: Census, { sandboxes }: Amount): string {
  if (total === 0) return "No node has reported to this gateway.";
  const lacks = (Object.keys(lackWords) as Lack[]).flatMap((lack) =>
    lacking[lack] ? [`${lacking[lack]} ${lackWords[lack]}`] : [],
  );
  const room = sandboxes > 1 ? `with room for one, but not for all ${sandboxes}` : "with room";
  const all = withRoom > 0 ? [`${withRoom} ${room}`, ...lacks] : lacks;
  return `Of ${counted(total, "node")}: ${all.join("; ")}.`;
}

function shortfallWords({ project, resource, limit, live, leased, asked }: Shortfall): string {
  const shown = { cpuMilli: cores, memoryMiB: size, sandboxes: String }[resource];
  const name = { cpuMilli: "CPU", memoryMiB: "memory", sandboxes: "sandboxes" }[resource];
  const quota = `The quota of ${project} on ${name} is ${shown(limit)}`;
  if (asked > limit) return `${quota}, so the ${shown(asked)} asked for can never fit.`;
  const promised = leased > 0 ? `, ${shown(leased)} leased to gateways` : "";
  return `${quota}: ${shown(live)} in use${promised}, and ${shown(asked)} asked for.`;
}

function rivalWords({ project, priority, creates, by }: Rival): string {
  const whose = project === null ? "another project" : project;
  const line = `${counted(creates, "create")} of ${whose} at priority ${priority}`;
  return `Ahead: a line of ${line}, ${turnWords[by]}.`;
}

function lookWords(look: Look): [string, ...string[]] {
  const { cause, first, nodes, quotas, rivals, rivalCreates } = look;
  const census = nodes === null ? [] : [censusWords(nodes, first)];
  const unnamed = rivalCreates - rivals.reduce((sum, it) => sum + it.creates, 0);
  switch (cause) {
    case "room":
      return [`no room for ${amountWords(first)}`, ...census];
    case "turn":
      return [
        "it was not its turn",
        ...rivals.map(rivalWords),
        ...(unnamed > 0 ? [`Ahead: ${counted(unnamed, "create")} in further lines.`] : []),
        `The first of all asks for ${amountWords(first)}, and nothing overtakes it.`,
        ...census,
      ];
    case "quota":
      return ["no quota", ...quotas.map(shortfallWords)];
    case "lease":
      return ["quota was left, but the gateway had not yet been leased any"];
    case "answer":
      return ["a node or the store did not confirm the start"];
  }
}

function resultWords({ result, sinceMs, untilMs, holdups }: Wait): string {
  const waited = span((untilMs ?? nowMs()) - sinceMs);
  const { queueTimeoutMs = 0, queueLimit = 0 } = holdups.at(-1) ?? {};
  const refused = `was refused after ${waited}`;
  return {
    waiting: `has been waiting for ${waited}`,
    placed: holdups.length > 0 ? `was placed after ${waited}` : "was placed at once",
    cancelled: `was given up after ${waited}, as its client had left`,
    queueMs: `${refused}, at the end of its own queueMs`,
    "queue-timeout": `${refused}, as policy.queueTimeout is ${span(queueTimeoutMs)}`,
    "queue-full": `${refused}: the queue was at policy.queueLimit, ${queueLimit}, and drops the newest of the lowest priority`,
    quota: `${refused}, for quota`,
    unplaceable: `${refused}, as it would not fit even on empty nodes`,
    unconfirmed: `${refused}, as its start could not be confirmed`,
  }[result];
}

function waitWords(wait: Wait): string[] {
  const { sinceMs, asked, priority, result, ahead, holdups } = wait;
  const details: string[] = [];
  if (ahead !== null && ahead > 0) {
    const before = `${counted(ahead, "earlier create")} of its own project and priority`;
    details.push(`It ${result === "waiting" ? "stands" : "began"} behind ${before}.`);
  }
  let said = "";
  for (const look of holdups) {
    const [title, ...lines] = lookWords(look);
    const under = underPolicy(look.policyVersion);
    const gist = [under, title, ...lines].join();
    if (gist === said) continue;
    said = gist;
    const after = span(Math.max(0, look.atMs - sinceMs));
    details.push(`After ${after}, ${under}: ${title}.`, ...indented(lines));
  }
  if (result === "waiting" && ahead === null) {
    details.push("It is not in the queue now: a node or the store has yet to answer.");
  }
  const asking = `At ${time(sinceMs)} it asked for ${amountWords(asked)} at priority ${priority}`;
  return [`${asking}, and ${resultWords(wait)}.`, ...indented(details)];
}

export function createWords(create: NonNullable<Explanation["create"]>): string[] {
  const { id, key, sandboxes, waits } = create;
  const more = sandboxes.length - sandboxesNamed;
  const named =
    sandboxes.slice(0, sandboxesNamed).join(", ") + (more > 0 ? ` and ${more} more` : "");
  return [
    `Create ${id} has the key ${key}${sandboxes.length > 0 ? `, which stands for ${named}` : ""}.`,
    ...(waits.length > 0 ? waits.flatMap(waitWords) : ["No wait of it is on record."]),
  ];
}
