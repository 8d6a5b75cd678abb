/**
 * The clairvoyant bound: the least that any scheduler must hold to meet the SLO, even one that knows
 * the future and packs without waste. It is read off the unlimited cluster, where every sandbox ends
 * as early as it can, so any other cluster holds at each moment at least what that one does, less
 * what the SLO excuses. It takes no node to fail.
 */
import type { NodeSpec } from "../../core/model.ts";
import { itemsOf } from "../../core/support/serial-table.ts";
import { type Guest, Time } from "../../sim/host/guest.ts";
import type { SimulationResult } from "../../sim/result.ts";
import type { Scenario } from "../../sim/scenario/load.ts";
import { type Job, segmentWidth } from "../../sim/workload/rollout.ts";
import type { World } from "../../sim/world.ts";
import type { Bound } from "./result.ts";

const held = ["slots", "disk", "gpus", "memory"] as const;
type Held = (typeof held)[number];

/** In sandboxes, MiB and thousandths of a core or GPU. */
export type LeastDemand = Record<Held | "cpu", number>;

/** A run on the unlimited cluster has `leastDemand` if its SLO is strict enough to give a bound. */
export interface Yardstick extends SimulationResult {
  readonly leastDemand?: LeastDemand;
}

const tailShare = 0.01;
const lookPeriodMs = 10_000;
// Any moment gives a true bound, so only those that may give a higher one are looked at.
const leastRise = 1.005;

/**
 * A delay may leave it at any earlier point of its script, so its least so far is what counts: with
 * all cold memory reclaimed, and paused wherever it idles. Layers cost nothing.
 */
function leastMemoryMiB(guest: Guest): number {
  const { numbers, first, cursor, costs, job, random } = guest;
  let leastMiB = guest.residentMiB;
  for (let at = first; at < cursor; at += segmentWidth) {
    const toolShare = numbers[at + 3]!;
    // Only in `calls`, where it has `random`, is a think a moment of idleness.
    const idles = job.isAway || toolShare === 0 || (random !== null && toolShare < 1);
    const warmMiB = numbers[at + 2]! * (1 - costs.coldShare);
    leastMiB = Math.min(leastMiB, warmMiB * (idles ? costs.pausedShare : 1));
  }
  return leastMiB + costs.overhead;
}

const amountOf: Record<Held, (guest: Guest) => number> = {
  slots: () => 1,
  disk: ({ spec }) => spec.diskMiB,
  gpus: ({ spec }) => spec.gpuMilli,
  memory: leastMemoryMiB,
};

function workMilliMs({ numbers, first, end, limitCpuMilli }: Guest): number {
  let work = 0;
  for (let at = first; at < end; at += segmentWidth) {
    work += numbers[at]! * Math.min(limitCpuMilli, numbers[at + 1]!);
  }
  return work;
}

function sumOf(amounts: Float64Array): number {
  return amounts.reduce((sum, it) => sum + it, 0);
}

/** The least CPU that ends each job's work within `spanMs` of its start, but for the largest few. */
function leastCpuMilli(workByJob: ReadonlyMap<Job, number>, spanMs: number): number {
  const jobs = [...workByJob].sort(([a], [b]) => a.firstRequestAtMs - b.firstRequestAtMs);
  const works = Float64Array.from(workByJob.values()).sort();
  const excusedWork = sumOf(works.subarray(works.length - Math.floor(tailShare * works.length)));
  // All have the same time, so first come, first served is the best order.
  const suffices = (cpuMilli: number): boolean => {
    let [backlog, lastMs] = [0, 0];
    return jobs.every(([{ firstRequestAtMs }, work]) => {
      backlog = Math.max(0, backlog - cpuMilli * (firstRequestAtMs - lastMs)) + work;
      lastMs = firstRequestAtMs;
      return backlog <= cpuMilli * spanMs + excusedWork;
    });
  };
  let [low, high] = [0, sumOf(works) / spanMs];
  for (let round = 0; round < 30; round++) {
    const middle = (low + high) / 2;
    [low, high] = suffices(middle) ? [low, middle] : [middle, high];
  }
  return low;
}

export class DemandWatch {
  private readonly slo: Scenario["slo"];
  /** For each resource: what each sandbox held at its fullest moment so far, ascending. */
  private readonly fullest = new Map<Held, Float64Array>();
  private readonly workByJob = new Map<Job, number>();

  constructor({ slo }: Scenario) {
    this.slo = slo;
  }

  /** A scheduler that may delay, reject or kill without limit, or use the cloud, needs no nodes. */
  static appliesTo({ slo, nodes }: Scenario): boolean {
    const limits = [slo.startLatencyP99, slo.rejected, slo.killed ?? slo.platformKillShare];
    const mayBurst = slo.cloudStarts !== 0 && nodes.some(({ spec }) => spec.cloud);
    return !mayBurst && limits.every((it) => it !== undefined);
  }

  readonly watch = (world: World): void => {
    const { engine, metrics } = world;
    const levels = [metrics.concurrent, metrics.memoryUsedMiB];
    const highest = levels.map(() => 0);
    const look = (): void => {
      const rises = levels.map(({ value }, at) => value > leastRise * highest[at]!);
      rises.forEach((rose, at) => rose && (highest[at] = levels[at]!.value));
      // What raised the level counts only once it could no longer be waiting for its start.
      const dueMs = engine.nowMs + this.slo.startLatencyP99!;
      if (rises.includes(true)) engine.at(dueMs, () => this.takeStock(world));
      engine.at(engine.nowMs + lookPeriodMs, look);
    };
    engine.at(0, look);
    world.onCompleted = (guest) => {
      const { job } = guest;
      if (job.name === "") return;
      this.workByJob.set(job, (this.workByJob.get(job) ?? 0) + workMilliMs(guest));
    };
  };

  leastDemand({ sandboxes: { requested }, jobCompletionSeconds }: SimulationResult): LeastDemand {
    const { rejected, killed, platformKillShare = 1, jobCompletionP99Ratio = 0 } = this.slo;
    const kills = Math.min(killed ?? Infinity, platformKillShare * requested);
    const excused = Math.floor(tailShare * requested + kills) + rejected!;
    const spanMs = 1000 * jobCompletionP99Ratio * jobCompletionSeconds.p99;
    const cpu = spanMs > 0 ? leastCpuMilli(this.workByJob, spanMs) : 0;
    const least = { slots: 0, disk: 0, gpus: 0, memory: 0, cpu };
    for (const [resource, amounts] of this.fullest) {
      least[resource] = sumOf(amounts.subarray(0, Math.max(0, amounts.length - excused)));
    }
    return least;
  }

  private takeStock({ hosts, engine }: World): void {
    const dueMs = engine.nowMs - this.slo.startLatencyP99!;
    const due = hosts
      .flatMap(({ guests }) => itemsOf(guests))
      .filter((it) => it.stage === "live" && it.get(Time.requestedAt) <= dueMs);
    for (const resource of held) {
      const amounts = new Float64Array(due.map(amountOf[resource]));
      const known = this.fullest.get(resource);
      if (!known || sumOf(amounts) > sumOf(known)) this.fullest.set(resource, amounts.sort());
    }
  }
}

export const capacityOf: Record<keyof LeastDemand, (node: NodeSpec) => number> = {
  slots: (node) => node.maxSandboxes,
  disk: (node) => node.diskMiB,
  gpus: (node) => node.gpuMilli,
  memory: (node) => node.memoryMiB,
  cpu: (node) => node.cpuMilli,
};

/** In nodes of the cluster's mean size, over the seeds' runs on the unlimited cluster. */
export function boundOf({ nodes }: Scenario, yardsticks: readonly Yardstick[]): Bound | null {
  const own = nodes.map(({ spec }) => spec).filter(({ cloud }) => !cloud);
  const bounds = yardsticks.flatMap(({ leastDemand }) =>
    (leastDemand ? ([...held, "cpu"] as const) : []).map((resource): Bound => {
      const capacity = own.reduce((sum, node) => sum + capacityOf[resource](node), 0) / own.length;
      return { nodes: capacity > 0 ? leastDemand![resource] / capacity : 0, resource };
    }),
  );
  return bounds.length === 0 ? null : bounds.reduce((a, b) => (b.nodes > a.nodes ? b : a));
}
