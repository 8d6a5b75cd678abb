/** Takes the node's usage samples from the kernel's counters: totals, and only what changed. */
import { readFileSync } from "node:fs";
import { totalmem } from "node:os";
import { setImmediate as nextTurn } from "node:timers/promises";
import { abilitiesFor } from "../../core/fit.ts";
import type { NodeSpec } from "../../core/model.ts";
import type { Sample, SandboxUse } from "../../core/protocol.ts";
import { hasUseMoved } from "../../core/sampling.ts";
import type { NodeMemory } from "../backends/cgroups/node-memory.ts";
import type { Driver } from "../backends/driver.ts";
import { ignore } from "../promises.ts";
import { nowMs, within } from "../time.ts";
import { freeDiskMiB } from "./disk.ts";
import type { Sandbox } from "./sandbox.ts";

// Requests are served between batches, and one slow engine holds up no other batch.
const sandboxesPerTurn = 128;
// An early sample makes do with the last readings of a slow engine.
const earlyWaitMs = 20;
const totalMiB = totalmem() / 2 ** 20;

interface Reading {
  atMs: number;
  cpuMs: number;
  cpuMilli: number;
  memoryMiB: number;
  coldMiB: number;
  isPending: boolean;
  /** What the core last heard. */
  sent: { readonly use: SandboxUse; readonly activeAtMs: number; readonly revision: number } | null;
}

export interface SamplerOptions {
  readonly spec: NodeSpec;
  readonly drivers: readonly Driver[];
  readonly memory: NodeMemory | null;
  /** Where the sandboxes' disks are. */
  readonly folder: string;
  /** Null when they have not changed. */
  listLayers(): Promise<string[] | null>;
  onDiskExceeded(sandbox: Sandbox): void;
}

/** Not on the thread pool, where it might wait behind a slow disk. */
export function readMachineMemory(): { usedMiB: number; swapFreeMiB: number } {
  const text = process.platform === "linux" ? readFileSync("/proc/meminfo", "latin1") : "";
  const fieldMiB = (name: string, fallback: number): number => {
    const kiB = new RegExp(`^${name}:\\s*(\\d+)`, "m").exec(text)?.[1];
    return kiB === undefined ? fallback : Number(kiB) / 1024;
  };
  const usedMiB = totalMiB - fieldMiB("MemAvailable", totalMiB);
  return { usedMiB, swapFreeMiB: Math.floor(fieldMiB("SwapFree", 0)) };
}

export class Sampler {
  private readonly options: SamplerOptions;
  private readonly readings = new WeakMap<Sandbox, Reading>();

  constructor(options: SamplerOptions) {
    this.options = options;
  }

  /** `live` is read again after the wait, so that what ended meanwhile does not count. */
  async take(
    live: ReadonlyMap<number, Sandbox>,
    kind: "regular" | "early",
    periodMs: number,
  ): Promise<Sample> {
    const { spec, drivers, memory } = this.options;
    const isEarly = kind === "early";
    const pending: Promise<void>[] = [];
    for (const sandbox of [...live.values()]) {
      if (pending.push(this.measure(sandbox, isEarly)) % sandboxesPerTurn === 0) await nextTurn();
    }
    await within(isEarly ? earlyWaitMs : periodMs / 2, Promise.all(pending));
    const [disk, cachedLayers] = await Promise.all([
      this.measureDisk(live),
      isEarly ? null : this.options.listLayers(),
    ]);

    const atMs = nowMs();
    const changed: SandboxUse[] = [];
    let [cpuMilli, usedMiB, overheadMiB, enginesMiB] = [0, 0, 0, 0];
    for (const sandbox of live.values()) {
      const reading = this.readings.get(sandbox);
      if (reading === undefined || sandbox.isRemoved) continue;
      cpuMilli += reading.cpuMilli;
      usedMiB += reading.memoryMiB;
      if (sandbox.record.driver === "docker") enginesMiB += reading.memoryMiB;
      overheadMiB += abilitiesFor(spec, sandbox.record.spec)?.overheadMiB ?? 0;
      const news = newsOf(sandbox, reading, atMs);
      if (news !== null) changed.push(news);
    }
    const driversMiB = drivers.reduce((sum, it) => sum + (it.measureOwnMiB?.() ?? 0), 0);
    const machine = readMachineMemory();
    // Other programs may have taken what the node counts as its own.
    const leastMiB = Math.min(spec.memoryMiB, totalMiB) - (totalMiB - machine.usedMiB);
    const memoryMiB = Math.ceil(Math.max(usedMiB + Math.max(overheadMiB, driversMiB), leastMiB));
    const totals = { atMs, nextDueMs: atMs + periodMs, cpuMilli, memoryMiB };
    const { heldMiB = 0, activeCacheMiB = 0 } = memory?.read() ?? {};
    const unheldMiB = memoryMiB - Math.max(heldMiB + enginesMiB, leastMiB);
    const kernel = {
      cacheMiB: Math.floor(Math.max(0, Math.min(activeCacheMiB, unheldMiB))),
      swapFreeMiB: machine.swapFreeMiB,
      limitMiB: Math.floor(Math.min(memory?.limitMiB ?? Infinity, totalMiB)),
    };
    return { _tag: "Sample", ...totals, ...disk, kernel, changed, cachedLayers };
  }

  private async measureDisk(
    live: ReadonlyMap<number, Sandbox>,
  ): Promise<Pick<Sample, "diskFreeMiB" | "disks">> {
    const diskFreeMiB = freeDiskMiB(this.options.folder);
    if (diskFreeMiB >= 0) return { diskFreeMiB };
    const disks = [...live].map(async ([serial, { inside }]) => ({
      serial,
      diskMiB: (await inside?.instance.measureDiskMiB?.().catch(ignore)) ?? 0,
    }));
    return { diskFreeMiB, disks: await Promise.all(disks) };
  }

  private async measure(sandbox: Sandbox, isEarly: boolean): Promise<void> {
    const { inside, record } = sandbox;
    if (inside === null || record.readyAtMs === null || record.end !== null) return;
    let reading = this.readings.get(sandbox);
    if (reading === undefined) {
      reading = {
        atMs: 0,
        cpuMs: 0,
        cpuMilli: 0,
        memoryMiB: 0,
        coldMiB: 0,
        isPending: false,
        sent: null,
      };
      this.readings.set(sandbox, reading);
    }
    if (reading.isPending) return;
    reading.isPending = true;
    const use = await inside.instance.measure().catch(ignore);
    reading.isPending = false;
    if (use === undefined) return;
    const atMs = nowMs();
    // A rate over a few milliseconds would be noise.
    if (!isEarly) {
      // A counter that is read for the first time gives no rate.
      const cores = reading.atMs === 0 ? 0 : (use.cpuMs - reading.cpuMs) / (atMs - reading.atMs);
      reading.cpuMilli = Math.max(0, Math.round(cores * 1000));
      reading.cpuMs = use.cpuMs;
      reading.atMs = atMs;
      if (sandbox.pauses.state === "running") sandbox.curve.noteSample(use);
    }
    reading.memoryMiB = use.memoryMiB;
    reading.coldMiB = use.coldMiB ?? 0;
    sandbox.usage = {
      cpu: reading.cpuMilli / 1000,
      memoryMiB: Math.round(use.memoryMiB * 10) / 10,
    };
    if (use.exceedsDisk) this.options.onDiskExceeded(sandbox);
  }
}

function newsOf(sandbox: Sandbox, reading: Reading, atMs: number): SandboxUse | null {
  const { activeAtMs, isBusy, revision } = sandbox;
  const { sent, cpuMilli } = reading;
  const memoryMiB = Math.round(reading.memoryMiB);
  const coldMiB = Math.min(memoryMiB, Math.round(reading.coldMiB));
  const isNews =
    sent === null ||
    sent.activeAtMs !== activeAtMs ||
    sent.revision !== revision ||
    hasUseMoved(0, sent.use.coldMiB, 0, coldMiB) ||
    (sent.use.idleForMs === 0) !== isBusy ||
    hasUseMoved(sent.use.cpuMilli, sent.use.memoryMiB, cpuMilli, memoryMiB);
  if (!isNews) return null;
  const idleForMs = isBusy ? 0 : Math.max(1, atMs - activeAtMs);
  const use = { serial: sandbox.record.id.serial, cpuMilli, memoryMiB, coldMiB, idleForMs };
  reading.sent = { use, activeAtMs, revision };
  return use;
}
