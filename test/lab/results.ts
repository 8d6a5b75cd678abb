/** Made-up results with the shapes that the report and the summary must cope with. */
import { lossCauses, type SimulationResult, type Timeline } from "../../src/sim/result.ts";

type Losses = SimulationResult["losses"];

const noLosses = Object.fromEntries(Object.keys(lossCauses).map((cause) => [cause, 0])) as Losses;
const noSamples = { mean: 0, p50: 0, p90: 0, p99: 0, max: 0 };

const sum = (values: readonly number[] = []): number => values.reduce((a, b) => a + b, 0);
const peak = (values: readonly number[]): number => Math.max(0, ...values);
/** From 0 to 1, irregular but repeatable. */
const noise = (index: number): number => Math.abs(Math.sin(index * 12.9898) * 43758.5453) % 1;

export interface Shape {
  readonly points?: number;
  readonly stepSeconds?: number;
  readonly nodes?: number;
  readonly cloudNodes?: number;
  readonly lossless?: boolean;
}

function makeTimeline({ points, stepSeconds, nodes, lossless }: Required<Shape>): Timeline {
  const column = (value: (load: number, index: number) => number): number[] =>
    Array.from({ length: points }, (_, index) => {
      const wave = 0.6 - 0.25 * Math.cos((7 * index) / points) + 0.1 * Math.sin(index / 17);
      return value(wave + 0.05 * noise(index), index);
    });
  const whole = (value: (load: number, index: number) => number): number[] =>
    column(value).map(Math.round);
  const burst = (index: number): number => noise(index + 7) ** 14;
  return {
    stepSeconds,
    concurrent: whole((load) => 2400 * nodes * load),
    paused: whole((load) => 2400 * nodes * Math.max(0, load - 0.8)),
    waiting: whole((_, index) => 100 * nodes * burst(index)),
    peakCreatesPerSecond: whole((load, index) => nodes * (load + 33 * burst(index))),
    maxStartLatencySeconds: column((_, index) => 1.5 + 40 * burst(index)),
    cpuRequestedCores: column((load) => 2400 * nodes * load),
    cpuDemandCores: column((load) => 150 * nodes * load),
    memoryRequestedGiB: column((load) => 6000 * nodes * load),
    memoryUsedGiB: column((load) => 1300 * nodes * load),
    creates: whole((load) => 1 + 0.35 * nodes * stepSeconds * load),
    losses: lossless
      ? {}
      : {
          "queue-timeout": whole((load, index) => (load > 0.85 ? 90 * burst(index) : 0)),
          evicted: whole((load) => (load > 0.9 ? 6 : 0)),
          "node-lost": whole((_, index) => (index === 300 ? 410 : 0)),
        },
    nodeSandboxesMin: whole((load) => 2050 * load),
    nodeSandboxesMedian: whole((load) => 2400 * load),
    nodeSandboxesMax: whole((load) => 2650 * load),
  };
}

/** A busy day on 160 nodes, unless the shape says otherwise. */
export function makeResult(shape: Shape = {}): SimulationResult {
  const day = { points: 960, stepSeconds: 90, nodes: 160, cloudNodes: 0, lossless: false };
  const full = { ...day, ...shape };
  const { nodes, cloudNodes } = full;
  const timeline = makeTimeline(full);
  const rejected = sum(timeline.losses["queue-timeout"]);
  const killed = sum(timeline.losses.evicted);
  const lost = sum(timeline.losses["node-lost"]);
  const started = sum(timeline.creates);
  const [requested, completed] = [started + rejected, started - killed - lost];
  return {
    formatVersion: 1,
    scenario: {
      name: "busy-day",
      seed: 1,
      detail: "phases",
      nodes,
      cloudNodes,
      cpuCores: 192 * nodes,
      memoryGiB: 1536 * nodes,
      placers: 4,
      workload: "generated jobs",
      placement: "power-of-k (k = 2)",
      overcommit: "mean plus 3 sigma",
    },
    sandboxes: { requested, started, completed, rejected, killed, lost },
    losses: { ...noLosses, "queue-timeout": rejected, evicted: killed, "node-lost": lost },
    peakConcurrent: peak(timeline.concurrent),
    meanConcurrent: sum(timeline.concurrent) / Math.max(1, full.points),
    peakCreatesPerSecond: peak(timeline.peakCreatesPerSecond),
    lifetimeSeconds: { mean: 2210, p50: 1044, p90: 5300, p99: 13_900, max: 61_000 },
    startLatencySeconds: { mean: 1.9, p50: 0.42, p90: 4.1, p99: 22.5, max: 41.5 },
    slowdown: { mean: 1.02, p50: 1, p90: 1.05, p99: 1.31, max: 2.4 },
    jobCompletionSeconds: { mean: 9100, p50: 7000, p90: 21_000, p99: 52_000, max: 70_000 },
    jobs: 412,
    resources: {
      peakCpuRequestedCores: peak(timeline.cpuRequestedCores),
      peakCpuDemandCores: peak(timeline.cpuDemandCores),
      peakMemoryRequestedGiB: peak(timeline.memoryRequestedGiB),
      peakMemoryUsedGiB: peak(timeline.memoryUsedGiB),
      meanMemoryUsedGiB: sum(timeline.memoryUsedGiB) / Math.max(1, full.points),
    },
    placement: {
      offers: Math.round(1.04 * requested),
      refusals: Math.round(0.04 * requested),
      peakWaiting: peak(timeline.waiting),
      cloudStarts: 900 * cloudNodes,
    },
    pressure: { reclaims: 81_200, reclaimedGiB: 15_400, pauses: 64_000, resumes: 63_100 },
    layers: { fetchedGiB: 91_000, diskWrittenGiB: 40_200, cacheHitShare: 0.874 },
    fncall: { warmStarts: 0, coldStarts: 0 },
    failures: { nodes: lost > 0 ? 1 : 0, placers: 0 },
    trainers: { preemptions: 9, idleGpuHours: { start: 120.5, resume: 8.25, redo: 0 } },
    slo: [
      { name: "rejected", limit: 0, measured: rejected, met: rejected === 0 },
      { name: "startLatencyP99", limit: 30, measured: 22.5, met: true },
    ],
    projects: ["swe", "terminal"].map((project, index) => {
      const half = (count: number): number => Math.floor((count + 1 - index) / 2);
      return {
        project,
        requested: half(requested),
        completed: half(completed),
        rejected: half(rejected),
        peakConcurrent: half(peak(timeline.concurrent)),
        meanStartLatencySeconds: 1.9,
      };
    }),
    notes: ["The trace has no use, so each sandbox uses what it requests."],
    simulatedSeconds: full.points * full.stepSeconds,
    events: 61_500_000,
    wallSeconds: 48.2,
    peakRssMiB: 712,
    decisionDigest: "9f2c41d07ab3e655",
    timeline,
    nodes: Array.from({ length: nodes + cloudNodes }, (_, index) => ({
      pool: index < nodes ? "standard" : "burst",
      cloud: index >= nodes,
      started: Math.round(started / (nodes + cloudNodes)),
      peakSandboxes: Math.round((index < nodes ? 2300 : 500) + 350 * noise(index)),
      peakMemoryShare: 0.72 + 0.2 * noise(index + 1),
    })),
  };
}

export function makeEmptyResult(): SimulationResult {
  return {
    ...makeResult({ points: 0 }),
    lifetimeSeconds: noSamples,
    startLatencySeconds: noSamples,
    slowdown: noSamples,
    jobCompletionSeconds: noSamples,
    jobs: 0,
    pressure: { reclaims: 0, reclaimedGiB: 0, pauses: 0, resumes: 0 },
    layers: { fetchedGiB: 0, diskWrittenGiB: 0, cacheHitShare: 0 },
    trainers: { preemptions: 0, idleGpuHours: { start: 0, resume: 0, redo: 0 } },
    slo: [],
    projects: [],
    notes: [],
  };
}

/** A result with `text` wherever a user's words can end up. */
export function makeResultNamed(text: string): SimulationResult {
  const result = makeResult({ cloudNodes: 2 });
  return {
    ...result,
    scenario: { ...result.scenario, name: text, workload: text, placement: text, overcommit: text },
    slo: result.slo.map((check) => ({ ...check, name: text })),
    projects: result.projects.map((project) => ({ ...project, project: text })),
    nodes: result.nodes.map((node) => (node.cloud ? { ...node, pool: text } : node)),
    notes: [text],
  };
}
