/** Takes a node's usage samples, as a live edge would: totals, and only what changed. */
import type { Sample, SandboxUse } from "../../core/protocol.ts";
import { growthUntilSampleMiB, hasUseMoved } from "../../core/sampling.ts";
import { type Guest, Time } from "./guest.ts";
import type { Host } from "./host.ts";
import { coldMiB } from "./memory.ts";

const layerListPeriodMs = 15_000;
// An edge polls its node's memory this often when little room is left.
const earlySampleMs = 10;

function hasNews(guest: Guest, cpuMilli: number): boolean {
  const { sentCpuMilli, sentMiB } = guest;
  return (
    // Negative after a resume.
    sentMiB < 0 ||
    guest.isIdle !== guest.sentIdle ||
    hasUseMoved(sentCpuMilli, sentMiB, cpuMilli, guest.residentMiB)
  );
}

export class Sampler {
  dueAtMs = 0;
  private readonly host: Host;
  private readonly periodMs: number;
  /** Nodes sample at different moments of the period. */
  private readonly offsetMs: number;
  private readonly dirty: Guest[] = [];
  dirtyCount = 0;
  private isStirred = true;
  private isThinned = false;
  private stirredAtMs = 0;
  /** What the meters show beyond the demand of this instant. */
  private laggingMilli = 0;
  private layersDueAtMs = 0;
  private readonly nodeMiB: number;
  private readonly kernel: Sample["kernel"];
  /** The node's least use since the last sample, and how far above it the next is due. */
  private lowestMiB = 0;
  private stepMiB = Infinity;

  constructor(host: Host, nodeMiB: number, offsetShare: number) {
    const hasSwap = host.world.scenario.costs.container.pausedShare < 1;
    this.host = host;
    this.nodeMiB = nodeMiB;
    this.kernel = { cacheMiB: 0, swapFreeMiB: hasSwap ? 2 ** 40 : 0, limitMiB: host.limitMiB };
    this.periodMs = host.world.core.settings.protocol.samplePeriod;
    this.offsetMs = Math.floor(offsetShare * this.periodMs);
  }

  noteChange(guest: Guest): void {
    guest.meter?.note(guest.cpuMilli, this.host.engine.nowMs);
    if (guest.isDirty) return;
    guest.isDirty = true;
    this.dirty[this.dirtyCount++] = guest;
  }

  /** Something happened here, so samples return to their normal pace. True if one is due sooner. */
  stir(): boolean {
    const { usedMiB, engine } = this.host;
    const { dueAtMs } = this;
    this.isStirred = true;
    if (this.isThinned) this.dueAtMs = Math.min(dueAtMs, this.nextBeatAfter(engine.nowMs));
    this.isThinned = false;
    if (usedMiB < this.lowestMiB) this.lowestMiB = usedMiB;
    else if (usedMiB >= this.lowestMiB + this.stepMiB) {
      this.dueAtMs = Math.min(this.dueAtMs, engine.nowMs + earlySampleMs);
    }
    return this.dueAtMs < dueAtMs;
  }

  /** `graceMs` extends the time for which the sample holds. */
  take(nowMs: number, graceMs = 0): Sample {
    const { host } = this;
    // Traces that span months are mostly silence: a quiet node's samples thin out, and say so.
    if (this.isStirred) this.stirredAtMs = nowMs;
    const quietMs = nowMs - Math.max(this.stirredAtMs, host.world.leasedAtMs);
    this.isStirred = false;
    this.isThinned = quietMs > host.world.quietAfterMs;
    this.dueAtMs = this.nextBeatAfter(this.isThinned ? nowMs + quietMs : nowMs);
    this.lowestMiB = host.usedMiB;
    this.stepMiB = growthUntilSampleMiB(
      host.world.core.settings.pressure,
      this.nodeMiB,
      host.usedMiB,
    );
    const listsLayers =
      host.world.core.policies.placement.readsLayers === true && nowMs >= this.layersDueAtMs;
    if (listsLayers) this.layersDueAtMs = nowMs + layerListPeriodMs;
    const changed = this.changes(nowMs);
    return {
      _tag: "Sample",
      atMs: nowMs,
      nextDueMs: this.dueAtMs + graceMs,
      cpuMilli: Math.min(host.cpu.capacityMilli, host.cpu.demandMilli + this.laggingMilli),
      memoryMiB: host.usedMiB,
      kernel: this.kernel,
      changed,
      cachedLayers: listsLayers ? host.layers.listIfChanged() : null,
    };
  }

  private nextBeatAfter(ms: number): number {
    return (
      this.offsetMs + (Math.floor((ms - this.offsetMs) / this.periodMs + 1e-9) + 1) * this.periodMs
    );
  }

  private changes(nowMs: number): SandboxUse[] {
    const changed: SandboxUse[] = [];
    const { dirty, dirtyCount, periodMs } = this;
    // As on an edge, an early sample leaves the rates as they were.
    const isOnBeat = Math.abs(this.nextBeatAfter(nowMs - periodMs / 2) - nowMs) < 1e-3;
    this.dirtyCount = this.laggingMilli = 0;
    for (let at = 0; at < dirtyCount; at++) {
      const guest = dirty[at]!;
      if (guest.host !== this.host || !guest.isDirty) continue;
      const { meter } = guest;
      guest.isDirty = false;
      if (isOnBeat) meter?.read(nowMs, periodMs);
      if (meter?.isSteady === false) dirty[this.dirtyCount++] = guest;
      const cpuMilli = meter?.meanMilli ?? guest.cpuMilli;
      this.laggingMilli += cpuMilli - guest.cpuMilli;
      if (guest.isFrozen || !hasNews(guest, cpuMilli)) continue;
      guest.sentCpuMilli = cpuMilli;
      guest.sentMiB = guest.residentMiB;
      guest.sentIdle = guest.isIdle;
      changed.push({
        serial: guest.serial,
        cpuMilli,
        memoryMiB: guest.residentMiB,
        coldMiB: coldMiB(guest),
        idleForMs: guest.isIdle ? Math.max(0.001, nowMs - guest.get(Time.idleSince)) : 0,
      });
    }
    // Only now, as a recycled record may be listed twice.
    for (let at = 0; at < this.dirtyCount; at++) dirty[at]!.isDirty = true;
    return changed;
  }
}
