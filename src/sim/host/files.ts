/**
 * A sandbox's own file I/O: its writes to the node's disk, and the page cache that its reads and
 * writes leave in a guest. Only a sandbox that has either has a `Files`, and plays in short slices.
 */
import { Ring } from "../engine/ring.ts";
import { segmentWidth, type SimLayer } from "../workload/rollout.ts";
import { type Guest, Time } from "./guest.ts";
import type { Host } from "./host.ts";
import { refreshResident } from "./memory.ts";

const leastSliceMs = 10_000;
// Bounds the events of a sandbox that lives for days.
const mostSlices = 500;
const [coldAtField, sizeField] = [0, 1];

/** The layers of which the sandbox has a copy of its own. */
export function privateLayers(host: Host, { spec, costs }: Guest): readonly SimLayer[] | null {
  if (!costs.sharesLayers) return spec.layers;
  return host.world.scenario.costs.layers.loading === "tar" ? spec.layers.slice(1) : null;
}

export function sizeOf(layers: readonly SimLayer[] | null): number {
  return layers?.reduce((sum, layer) => sum + layer.sizeMiB, 0) ?? 0;
}

function toolTimeMs({ numbers, first, end }: Guest): number {
  let toolMs = 0;
  for (let at = first; at < end; at += segmentWidth) toolMs += numbers[at]! * numbers[at + 3]!;
  return toolMs;
}

export class Files {
  /** When the disk will have taken all that was written so far. */
  writtenAtMs = 0;
  private readonly host: Host;
  private readonly guest: Guest;
  private readonly sliceMs: number;
  private readonly writesMiBPerToolMs: number;
  private readonly readsMiB: number;
  private readonly readsOverMs: number;
  /** The guest kernel's page structures for the layers that it maps from the host. */
  private readonly mapMiB: number;
  private playedMs = 0;
  private readMiB = 0;
  private cachedMiB = 0;
  /** What the host has given the guest so far. */
  private heldMiB = 0;
  /** Pages that will not be touched again, oldest first. */
  private readonly cooling = new Ring(2);

  /** Null for a sandbox that needs none. */
  static of(host: Host, guest: Guest): Files | null {
    const { writes, readsOver } = guest.job.files ?? host.world.scenario.workload.files;
    return writes > 0 || guest.costs.pageCache ? new Files(host, guest, writes, readsOver) : null;
  }

  private constructor(host: Host, guest: Guest, writesMiB: number, readsOverMs: number) {
    const toolMs = toolTimeMs(guest);
    const privateMiB = sizeOf(privateLayers(host, guest));
    this.host = host;
    this.guest = guest;
    this.sliceMs = Math.max(leastSliceMs, guest.get(Time.duration) / mostSlices);
    this.writesMiBPerToolMs = toolMs > 0 ? writesMiB / toolMs : 0;
    this.readsMiB = privateMiB * host.world.scenario.costs.layers.readShare;
    this.readsOverMs = readsOverMs;
    this.mapMiB = (sizeOf(guest.spec.layers) - privateMiB) * guest.costs.layerMapShare;
  }

  /** Call before the step is cut into calls, which take what is left of it. */
  cutSlice(): void {
    this.guest.set(Time.stepLeft, Math.min(this.guest.get(Time.stepLeft), this.sliceMs));
  }

  /** Does the I/O of the step that begins, whose segment has this memory and tool share. */
  beginStep(anonymousMiB: number, toolShare: number): void {
    const { host, guest } = this;
    const stepMs = guest.get(Time.stepLeft);
    const writtenMiB = stepMs * toolShare * this.writesMiBPerToolMs;
    if (writtenMiB > 0) {
      this.writtenAtMs = host.layers.disk.serve(writtenMiB, host.engine.nowMs);
      host.world.metrics.totals.sandboxWrittenMiB += writtenMiB;
    }
    this.playedMs += stepMs;
    if (!guest.costs.pageCache) return;
    this.cache(writtenMiB);
    const usedMiB = Math.round(anonymousMiB + this.mapMiB + this.cachedMiB);
    // A guest uses freed pages again, so without free-page reporting it holds the peak of the sum.
    this.heldMiB = guest.costs.returnsFreePages ? usedMiB : Math.max(usedMiB, this.heldMiB);
    guest.privateMiB = Math.min(guest.limitMiB, Math.max(0, this.heldMiB - guest.wantedMiB));
    refreshResident(host, guest);
  }

  private cache(writtenMiB: number): void {
    const { cooling, playedMs, readsOverMs } = this;
    const { nowMs } = this.host.engine;
    const { coldAfter } = this.guest.costs;
    const readMiB = this.readsMiB * (playedMs < readsOverMs ? playedMs / readsOverMs : 1);
    const newlyReadMiB = readMiB - this.readMiB;
    this.readMiB = readMiB;
    this.cachedMiB += newlyReadMiB + writtenMiB;
    if (coldAfter === undefined) return;
    const { residentShare } = this.host.world.scenario.costs.layers;
    const sizeMiB = newlyReadMiB * (1 - residentShare) + writtenMiB;
    const row = cooling.push();
    cooling.set(row, coldAtField, nowMs + coldAfter);
    cooling.set(row, sizeField, sizeMiB);
    while (cooling.first < cooling.end && cooling.get(cooling.first, coldAtField) <= nowMs) {
      this.cachedMiB -= cooling.get(cooling.first++, sizeField);
    }
  }
}
