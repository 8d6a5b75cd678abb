/** New pages take CPU time, so a sandbox grows by steps and keeps a thread busy meanwhile. */
import { find } from "../../core/support/serial-table.ts";
import type { Guest } from "./guest.ts";
import type { Host } from "./host.ts";
import { killWhileOutOfMemory, refreshResident } from "./memory.ts";

// Half of the growth that brings an early sample.
const stepShareOfNode = 0.005;
const coreMilli = 1000;

export class PageFaults {
  busyMilli = 0;
  private readonly host: Host;
  private readonly msPerMiB: number;
  private readonly stepMiB: number;
  /** What each sandbox that is growing will come to hold, by serial. */
  private readonly targetsMiB = new Map<number, number>();
  /** Those of them whose step is over but for that. */
  private readonly stalled = new Map<number, () => void>();
  /** Freed, and not yet given back to the machine that this node is a guest of. */
  private spareMiB = 0;
  private spareUntilMs = 0;

  constructor(host: Host, mibPerSecond: number, nodeMiB: number) {
    this.host = host;
    this.msPerMiB = 1000 / mibPerSecond;
    this.stepMiB = Math.ceil(stepShareOfNode * nodeMiB);
  }

  noteFreed(freedMiB: number): void {
    const { engine, world } = this.host;
    if (engine.nowMs >= this.spareUntilMs) {
      this.spareMiB = 0;
      this.spareUntilMs = engine.nowMs + world.scenario.costs.pageReuse;
    }
    this.spareMiB += freedMiB;
  }

  /** It shrinks at once. */
  resize(guest: Guest, targetMiB: number): void {
    guest.wantedMiB = Math.min(guest.wantedMiB, targetMiB);
    if (this.targetsMiB.has(guest.serial)) this.targetsMiB.set(guest.serial, targetMiB);
    else this.growTo(guest, targetMiB);
  }

  /** True if the sandbox is still growing. Then `goOn` is called when it has grown. */
  stalls({ serial }: Guest, goOn: () => void): boolean {
    if (this.targetsMiB.has(serial)) this.stalled.set(serial, goOn);
    return this.targetsMiB.has(serial);
  }

  /** Uses up spare pages first. */
  cpuMsFor(wantedMiB: number): number {
    const isLeft = this.host.engine.nowMs < this.spareUntilMs;
    const takenMiB = isLeft ? Math.min(this.spareMiB, wantedMiB) : 0;
    this.spareMiB -= takenMiB;
    return (wantedMiB - takenMiB) * this.msPerMiB;
  }

  private growTo(guest: Guest, targetMiB: number): void {
    const { engine, guests, cpu } = this.host;
    const { serial } = guest;
    const stepMiB = Math.min(this.stepMiB, targetMiB - guest.wantedMiB);
    if (stepMiB <= 0) return;
    // One thread, under the sandbox's limit.
    const usedMilli = Math.min(coreMilli, guest.limitCpuMilli) || coreMilli;
    this.targetsMiB.set(serial, targetMiB);
    this.busyMilli += usedMilli;
    const cpuMs = this.cpuMsFor(stepMiB);
    const slowdown = (coreMilli / usedMilli) * Math.max(1, this.busyMilli / cpu.hardwareMilli);
    engine.at(engine.nowMs + cpuMs * slowdown, () => {
      const latestMiB = this.targetsMiB.get(serial)!;
      const goOn = this.stalled.get(serial);
      this.targetsMiB.delete(serial);
      this.stalled.delete(serial);
      this.busyMilli -= usedMilli;
      if (find(guests, serial)?.stage !== "live") return;
      guest.wantedMiB = Math.min(latestMiB, guest.wantedMiB + stepMiB);
      refreshResident(this.host, guest);
      this.growTo(guest, latestMiB);
      if (goOn !== undefined && !this.stalls(guest, goOn)) goOn();
      killWhileOutOfMemory(this.host);
      this.host.stir();
    });
  }
}
