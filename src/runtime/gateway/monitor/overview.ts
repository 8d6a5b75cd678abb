/** A survey as one key may see it: the whole cluster, or only its own project's part. */
import { isPlatformFault, Outcome } from "../../../core/model.ts";
import type { NodeLoad, Resources } from "../../../sdk/api/nodes.ts";
import type { Overview } from "../../../sdk/api/overview.ts";
import { addLoad, byLargest, emptyTally, type JobLoad } from "../../link/loads.ts";
import { counted } from "../dashboard/words.ts";
import { loadsWithinReach } from "./nodes.ts";
import type { Survey } from "./survey.ts";

const jobsShown = 200;
const faults = Outcome.literals.filter(isPlatformFault);

function rounded(cpu: number, memoryMiB: number): Resources {
  return { cpu: Math.round(cpu * 1000) / 1000, memoryMiB: Math.round(memoryMiB) };
}

function sum(values: readonly (number | undefined)[]): number {
  return values.reduce<number>((total, it) => total + (it ?? 0), 0);
}

function activityOf(load: JobLoad): Overview["totals"] {
  const { running, paused, queued, sandboxes, commands } = load;
  return {
    ...{ running, paused, queued },
    requested: rounded(load.cpuRequested, load.memoryRequestedMiB),
    used: rounded(load.cpuUsed, load.memoryUsedMiB),
    ended: sum(Object.values(sandboxes)),
    platformFaults: sum(faults.flatMap((it) => [sandboxes[it], commands[it]])),
  };
}

function totalOf(loads: readonly NodeLoad[], kind: "capacity" | "requested" | "used"): Resources {
  return rounded(sum(loads.map((it) => it[kind].cpu)), sum(loads.map((it) => it[kind].memoryMiB)));
}

/** A project learns that its figures fall short, but nothing of the cluster's size or others' work. */
function noticesOf(survey: Survey, isWhole: boolean): string[] {
  const { nodes, silentNodes, silentGateways } = survey;
  const unheard = nodes.filter(({ node }) => silentNodes.includes(node));
  const held = counted(sum(unheard.map((it) => it.load?.sandboxes)), "sandbox", "sandboxes");
  const notices = [
    !survey.hasDatabase &&
      "The database does not answer. Running sandboxes stay usable, but creates fail.",
    silentNodes.length > 0 &&
      (isWhole
        ? `No answer from ${counted(silentNodes.length, "node")}, last seen with ${held}, which the figures lack.`
        : "Some nodes do not answer, so the figures may lack sandboxes."),
    silentGateways > 0 &&
      `No answer from ${isWhole ? counted(silentGateways, "gateway") : "some gateways"}, so the queue may be longer.`,
    isWhole &&
      survey.areLossesSuspended &&
      "Most nodes are silent, so none is declared lost. dsec node rm does that by hand.",
  ];
  return notices.filter((it) => it !== false);
}

/** A null `project` gives the whole cluster. */
export function overviewOf(survey: Survey, project: string | null): Overview {
  const { atMs, nodes, gateways, longestWaitsMs } = survey;
  const jobs = survey.jobs.list(project).sort(byLargest);
  const all = jobs.reduce(addLoad, emptyTally("", null));
  const isWhole = project === null;
  const loads = loadsWithinReach(nodes);
  const waitsMs = isWhole ? [...longestWaitsMs.values()] : [longestWaitsMs.get(project) ?? 0];
  return {
    atMs,
    project,
    notices: noticesOf(survey, isWhole),
    totals: {
      ...activityOf(all),
      // A node's use holds its overheads too, and is what the core decides by.
      ...(isWhole && { requested: totalOf(loads, "requested"), used: totalOf(loads, "used") }),
    },
    longestWaitMs: waitsMs.reduce((longest, it) => Math.max(longest, it), 0),
    outcomes: Outcome.literals
      .map((outcome) => ({
        outcome,
        platformFault: isPlatformFault(outcome),
        sandboxes: all.sandboxes[outcome] ?? 0,
        commands: all.commands[outcome] ?? 0,
      }))
      .filter(({ sandboxes, commands }) => sandboxes + commands > 0),
    jobs: jobs
      .slice(0, jobsShown)
      .map((it) => ({ project: it.project, job: it.job, ...activityOf(it) })),
    moreJobs: Math.max(0, jobs.length - jobsShown),
    cluster: isWhole ? { capacity: totalOf(loads, "capacity"), nodes, gateways } : null,
  };
}
