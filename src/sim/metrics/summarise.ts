/** Turns a finished run into its result. */
import type { ProjectResult, SimulationResult, SloCheck, Timeline } from "../result.ts";
import type { World } from "../world.ts";
import { causes, type Metrics } from "./metrics.ts";
import { merged } from "./timeline.ts";

const maxPoints = 1024;
const maxProjects = 100;
const stragglerShareOfPeak = 0.005;
const msPerHour = 3_600_000;

export const uncheckedRatioNote =
  "slo.jobCompletionP99Ratio was not checked: it needs a run on an unlimited cluster, which dsec plan makes.";

export interface RunFacts {
  readonly workload: string;
  readonly notes: readonly string[];
  readonly wallSeconds: number;
  readonly peakRssMiB: number;
}

type ColumnName = keyof Metrics["recorder"]["values"];

/** A few sandboxes live for days. Charts and means end where only such stragglers are left. */
function busySteps({ recorder, concurrent }: Metrics): number {
  const { values, steps } = recorder;
  const isBusy = (step: number): boolean =>
    values.waiting[step]! > 0 || values.concurrent[step]! > stragglerShareOfPeak * concurrent.peak;
  const busy = 1 + values.concurrent.findLastIndex((_, step) => isBusy(step));
  const first = values.concurrent.findIndex((_, step) => isBusy(step));
  // A cut at the end of a step would bend the mean of a span of only a few.
  return busy - first >= 50 && busy < 0.75 * steps ? busy : steps;
}

function timelineOf({ recorder, losses }: Metrics, steps: number): Timeline {
  const factor = Math.ceil(steps / maxPoints);
  const column = (name: ColumnName, perUnit = 1): number[] =>
    merged(recorder.values[name].slice(0, steps), factor, recorder.columns[name].merge).map(
      (value) => value / perUnit,
    );
  return {
    stepSeconds: (recorder.stepMs * factor) / 1000,
    concurrent: column("concurrent"),
    paused: column("paused"),
    waiting: column("waiting"),
    peakCreatesPerSecond: column("createsInSecond"),
    maxStartLatencySeconds: column("startLatencyMs", 1000),
    cpuRequestedCores: column("cpuRequestedMilli", 1000),
    cpuDemandCores: column("cpuDemandMilli", 1000),
    memoryRequestedGiB: column("memoryRequestedMiB", 1024),
    memoryUsedGiB: column("memoryUsedMiB", 1024),
    creates: column("creates"),
    losses: Object.fromEntries(causes.filter((it) => losses[it] > 0).map((it) => [it, column(it)])),
    nodeSandboxesMin: column("nodeMin"),
    nodeSandboxesMedian: column("nodeMedian"),
    nodeSandboxesMax: column("nodeMax"),
  };
}

function scenarioOf({ scenario, core }: World, workload: string): SimulationResult["scenario"] {
  const own = scenario.nodes.filter(({ spec }) => !spec.cloud);
  const { cpu, memory } = core.policies.overcommit;
  return {
    name: scenario.name,
    seed: scenario.seed,
    detail: scenario.detail,
    nodes: own.length,
    cloudNodes: scenario.nodes.length - own.length,
    cpuCores: own.reduce((sum, node) => sum + node.physicalCpuMilli, 0) / 1000,
    memoryGiB: own.reduce((sum, node) => sum + node.physicalMemoryMiB, 0) / 1024,
    placers: scenario.cluster.placers,
    workload,
    placement: core.policies.placement.name,
    overcommit: cpu.name === memory.name ? cpu.name : `CPU ${cpu.name}; memory ${memory.name}`,
  };
}

function projectsOf({ projects }: Metrics): ProjectResult[] {
  return [...projects]
    .sort(([, a], [, b]) => b.requested - a.requested)
    .slice(0, maxProjects)
    .map(
      ([project, { requested, completed, rejected, peakConcurrent, started, startLatencyMs }]) => {
        const meanStartLatencySeconds = started > 0 ? startLatencyMs / started / 1000 : 0;
        return { project, requested, completed, rejected, peakConcurrent, meanStartLatencySeconds };
      },
    );
}

type Outcomes = Pick<
  SimulationResult,
  "sandboxes" | "platformKillShare" | "startLatencySeconds" | "slowdown"
>;

function outcomesOf(metrics: Metrics): Outcomes {
  const { requested, completed, rejected } = metrics.totals;
  const lost = metrics.losses["node-lost"];
  const killed = causes.reduce((sum, cause) => sum + metrics.losses[cause], 0) - rejected - lost;
  const started = metrics.startLatencySeconds.count;
  const platformKills =
    metrics.losses.evicted + metrics.losses["kernel-oom"] + metrics.losses.failed;
  return {
    sandboxes: { requested, started, completed, rejected, killed, lost },
    platformKillShare: platformKills / (requested || 1),
    startLatencySeconds: metrics.startLatencySeconds.summary(),
    slowdown: metrics.slowdown.summary(),
  };
}

function cloudStartsOf({ nodes }: Metrics): number {
  return nodes.reduce((sum, node) => sum + (node.cloud ? node.started : 0), 0);
}

function sloOf(
  { scenario: { slo }, metrics }: World,
  { sandboxes, platformKillShare, startLatencySeconds, slowdown }: Outcomes,
): SloCheck[] {
  const latencySeconds = slo.startLatencyP99 === undefined ? undefined : slo.startLatencyP99 / 1000;
  const checks = [
    ["rejected", slo.rejected, sandboxes.rejected],
    ["killed", slo.killed, sandboxes.killed],
    ["lost", slo.lost, sandboxes.lost],
    ["start latency p99 (s)", latencySeconds, startLatencySeconds.p99],
    ["slowdown p99", slo.slowdownP99, slowdown.p99],
    ["platform kill share", slo.platformKillShare, platformKillShare],
    ["cloud starts", slo.cloudStarts, cloudStartsOf(metrics)],
  ] as const;
  return checks.flatMap(([name, limit, measured]) =>
    limit === undefined ? [] : [{ name, limit, measured, met: measured <= limit }],
  );
}

type Mechanisms = Pick<
  SimulationResult,
  "placement" | "pressure" | "layers" | "fncall" | "failures" | "trainers"
>;

function mechanismsOf({ metrics, scenario }: World): Mechanisms {
  const { totals } = metrics;
  const gpuHours = (sandboxMs: number): number =>
    sandboxMs / msPerHour / scenario.trainers.sandboxesPerGpu;
  const startWaitMs = [...metrics.projects.values()].reduce(
    (sum, it) => sum + it.startLatencyMs,
    0,
  );
  return {
    placement: {
      offers: totals.offers,
      refusals: totals.refusals,
      peakWaiting: metrics.waiting.peak,
      cloudStarts: cloudStartsOf(metrics),
      cloudNodeHours: metrics.cloud.occupiedNodes.stepArea / msPerHour,
      cloudSandboxHours: metrics.cloud.sandboxes.stepArea / msPerHour,
      imbalance: metrics.balance.imbalance,
      unsuited: totals.unsuited,
    },
    pressure: {
      reclaims: totals.reclaims,
      reclaimedGiB: totals.reclaimedMiB / 1024,
      pauses: totals.pauses,
      resumes: totals.resumes,
    },
    layers: {
      fetchedGiB: totals.fetchedMiB / 1024,
      diskWrittenGiB: totals.diskWrittenMiB / 1024,
      cacheHitShare: totals.layerMounts > 0 ? 1 - totals.layerMisses / totals.layerMounts : 0,
    },
    fncall: { warmStarts: totals.warmStarts, coldStarts: totals.coldStarts },
    failures: { nodes: totals.nodeFailures, placers: totals.placerFailures },
    trainers: {
      preemptions: totals.preemptions,
      resumeSeconds: metrics.resumeSeconds.summary(),
      idleGpuHours: {
        start: gpuHours(startWaitMs),
        resume: gpuHours(totals.resumeWaitMs),
        redo: gpuHours(totals.lostWorkMs),
      },
    },
  };
}

/** To a step of the recorder. */
function peakConcurrentAtMs({ recorder, concurrent, firstRequestAtMs }: Metrics): number {
  const step = recorder.values.concurrent.indexOf(concurrent.peak);
  return Math.max(0, step * recorder.stepMs - firstRequestAtMs);
}

function resourcesOf(metrics: Metrics, meanMemoryUsedMiB: number): SimulationResult["resources"] {
  const { totals, recorder } = metrics;
  const memoryUsedMiBMs = recorder.values.memoryUsedArea.reduce((a, b) => a + b);
  return {
    peakCpuRequestedCores: metrics.cpuRequestedMilli.peak / 1000,
    peakCpuDemandCores: metrics.cpuDemandMilli.peak / 1000,
    peakMemoryRequestedGiB: metrics.memoryRequestedMiB.peak / 1024,
    peakMemoryUsedGiB: metrics.memoryUsedMiB.peak / 1024,
    meanMemoryUsedGiB: meanMemoryUsedMiB / 1024,
    memoryUsedGiBHours: memoryUsedMiBMs / 1024 / msPerHour,
    peakDiskRequestedGiB: totals.peakDiskMiB / 1024,
    // To a KiB, as the rounding errors of many slices would look like a difference between seeds.
    diskWrittenGiB: Math.round(1024 * (totals.diskWrittenMiB + totals.sandboxWrittenMiB)) / 2 ** 20,
    peakGpusRequested: totals.peakGpuMilli / 1000,
  };
}

export function summarise(world: World, facts: RunFacts): SimulationResult {
  const { metrics, scenario, engine } = world;
  const { recorder } = metrics;
  recorder.endStep();
  const steps = busySteps(metrics);
  const endMs = Math.min(engine.nowMs, steps * recorder.stepMs);
  const spanMs = endMs - metrics.firstRequestAtMs;
  const meanOf = (area: ColumnName): number =>
    spanMs > 0 ? recorder.values[area].slice(0, steps).reduce((a, b) => a + b) / spanMs : 0;
  const cutNote = `Charts and means end after ${(endMs / msPerHour).toPrecision(3)} h, when under ${100 * stragglerShareOfPeak}% of the peak is left; all other figures cover the whole run.`;
  const outcomes = outcomesOf(metrics);
  const notes = [...facts.notes];
  if (scenario.slo.jobCompletionP99Ratio !== undefined) notes.push(uncheckedRatioNote);
  if (steps < recorder.steps) notes.push(cutNote);
  return {
    formatVersion: 1,
    scenario: scenarioOf(world, facts.workload),
    ...outcomes,
    losses: metrics.losses,
    peakConcurrent: metrics.concurrent.peak,
    peakConcurrentAtSeconds: peakConcurrentAtMs(metrics) / 1000,
    meanConcurrent: meanOf("concurrentArea"),
    peakCreatesPerSecond: metrics.createsInSecond.peak,
    lifetimeSeconds: metrics.lifetimeSeconds.summary(),
    slowdownByQos: {
      latencySensitive: metrics.latencySensitiveSlowdown.summary(),
      bestEffort: metrics.bestEffortSlowdown.summary(),
    },
    finishSeconds: (metrics.lastEndAtMs - metrics.firstRequestAtMs) / 1000,
    jobCompletionSeconds: metrics.jobSeconds.summary(),
    jobs: metrics.jobSeconds.count,
    resources: resourcesOf(metrics, meanOf("memoryUsedArea")),
    ...mechanismsOf(world),
    slo: sloOf(world, outcomes),
    projects: projectsOf(metrics),
    notes,
    simulatedSeconds: engine.nowMs / 1000,
    events: engine.events,
    wallSeconds: facts.wallSeconds,
    peakRssMiB: facts.peakRssMiB,
    decisionDigest: world.digest.toString(),
    timeline: timelineOf(metrics, steps),
    nodes: metrics.nodes.map(({ cloud, started, peakSandboxes, peakUsedMiB }, id) => {
      const { pool, physicalMemoryMiB } = scenario.nodes[id]!;
      return {
        pool,
        cloud,
        started,
        peakSandboxes,
        peakMemoryShare: peakUsedMiB / physicalMemoryMiB,
      };
    }),
  };
}
