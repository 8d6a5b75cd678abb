/** Turns trace rows into specs and scripts. */
import { snap } from "../engine/engine.ts";
import type { Scenario } from "../scenario/load.ts";
import type { TraceRow, UseStep } from "../trace/row.ts";
import { addSegment, makeLayer, type Script, type SimLayer, type SimSpec } from "./rollout.ts";

// `phases` merges steps shorter than this, while their memory stays within the tolerance.
const shortStepMs = 60_000;
const memoryTolerance = 0.05;
const noLayers: readonly SimLayer[] = [];

function writeCurve(
  script: Script,
  steps: readonly UseStep[],
  endMs: number,
  merges: boolean,
): void {
  const startOf = (at: number): number =>
    at < steps.length ? Math.min(endMs, snap(steps[at]!.atSeconds * 1000)) : endMs;
  const isShort = (at: number): boolean => startOf(at + 1) - startOf(at) < shortStepMs;
  for (let first = 0, next = 0; first < steps.length; first = next) {
    const { cpuMilli, memoryMiB, idle } = steps[first]!;
    const joins = (at: number): boolean =>
      isShort(first) &&
      isShort(at) &&
      startOf(at) - startOf(first) < shortStepMs &&
      Math.abs(steps[at]!.memoryMiB - memoryMiB) <= memoryTolerance * memoryMiB;
    next = first + 1;
    while (merges && next < steps.length && joins(next)) next++;
    const spanMs = startOf(next) - startOf(first);
    if (spanMs === 0 && first > 0) continue;
    if (next === first + 1 || spanMs === 0) {
      addSegment(script, spanMs, cpuMilli, memoryMiB, idle ? 0 : 1);
      continue;
    }
    let [meanCpu, meanMiB, busyShare] = [0, 0, 0];
    for (let at = first; at < next; at++) {
      const weight = (startOf(at + 1) - startOf(at)) / spanMs;
      meanCpu += weight * steps[at]!.cpuMilli;
      meanMiB += weight * steps[at]!.memoryMiB;
      if (!steps[at]!.idle) busyShare += weight;
    }
    // In tenths, because a node keeps one clock for each share in use.
    const toolShare = busyShare > 0 ? Math.max(0.1, Math.round(10 * busyShare) / 10) : 0;
    addSegment(script, spanMs, meanCpu, Math.round(meanMiB), toolShare);
  }
}

export class RowReader {
  private readonly scenario: Scenario;
  private readonly images = new Map<string, readonly SimLayer[]>();

  constructor(scenario: Scenario) {
    this.scenario = scenario;
  }

  specOf(row: TraceRow, job: string): SimSpec {
    const { idleTtl, ttl } = this.scenario.workload;
    const project = row.project ?? "default";
    return {
      backend: row.backend ?? "container",
      cpuMilli: row.cpuMilli,
      memoryMiB: row.memoryMiB,
      diskMiB: row.diskMiB ?? 0,
      gpuMilli: row.gpuMilli ?? 0,
      project,
      user: row.user ?? project,
      job,
      priority: row.priority ?? 0,
      qos: row.qos ?? "latency-sensitive",
      image: row.image ?? "",
      layers: this.layersOf(row),
      nodeLabels: row.nodeLabels ?? null,
      cloudEligible: true,
      idleTtlMs: idleTtl,
      ttlMs: ttl,
    };
  }

  write(script: Script, row: TraceRow): void {
    const durationMs = snap(row.durationSeconds * 1000);
    if (row.use !== undefined) {
      return writeCurve(script, row.use, durationMs, this.scenario.detail === "phases");
    }
    const { cpu, memory } = this.scenario.workload.use;
    addSegment(script, durationMs, cpu * row.cpuMilli, memory * row.memoryMiB, 1);
  }

  private layersOf({ image, imageMiB }: TraceRow): readonly SimLayer[] {
    if (image === undefined) return noLayers;
    let layers = this.images.get(image);
    if (layers === undefined) {
      const { costs, workload } = this.scenario;
      layers = [makeLayer(costs, this.images.size, image, imageMiB ?? workload.imageSize)];
      this.images.set(image, layers);
    }
    return layers;
  }
}
