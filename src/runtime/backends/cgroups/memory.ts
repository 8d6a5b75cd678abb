/** Takes memory from one sandbox's cgroup, and keeps its limit true while a part is in swap. */
import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { codeOf } from "../../../archive/errors.ts";
import { ignore } from "../../promises.ts";
import { nowMs } from "../../time.ts";
import type { Use } from "../driver.ts";
import type { Reclaimer } from "./reclaimer.ts";
import { currentSwap } from "./swap.ts";
import { type MemoryStat, readMemoryStat, readUsageMiB, usageFileOf } from "./usage.ts";

const MiB = 2 ** 20;
const longestReclaimMs = 120_000;
const writebackPollMs = 50;
/** Less than this is not worth a request, and within the counters' lag. */
const trifleMiB = 1;

export interface MemoryPlace {
  readonly version: 1 | 2;
  readonly folder: string;
  readonly limitMiB: number;
  /** A folder on the file system that is the sandbox's alone, if it has one. */
  readonly ownDisk?: string | undefined;
}

export class CgroupMemory {
  readonly #place: MemoryPlace;
  readonly #reclaimer: Reclaimer;
  /** Null while nothing that we swapped out is left there. */
  #swapped: { readonly use: Use | null; readonly swapMiB: number } | null = null;
  #samplesOverLimit = 0;
  #enforcement: Promise<unknown> | null = null;
  #maySwap = false;

  constructor(place: MemoryPlace, reclaimer: Reclaimer) {
    this.#place = place;
    this.#reclaimer = reclaimer;
  }

  /** Adds to the cgroup's own figure its share of the RAM that swap takes. */
  account(use: Use): Use {
    if (this.#swapped === null) return use;
    // The reader gives the same object for as long as the sandbox is idle.
    if (this.#swapped.use !== use || this.#samplesOverLimit > 0) {
      const stat = this.#stat();
      this.#swapped = { use, swapMiB: stat.swapMiB };
      if (!this.#maySwap) this.#holdLimit(stat);
    }
    const { swapMiB } = this.#swapped;
    if (swapMiB === 0 && !this.#maySwap) this.#swapped = null;
    const shareMiB = swapMiB * currentSwap(this.#place.version).ramPerMiB;
    return { ...use, memoryMiB: use.memoryMiB + shareMiB };
  }

  /** For a frozen cgroup. Takes all that it can, until `signal` aborts. */
  async empty(signal: AbortSignal): Promise<void> {
    const { version, limitMiB } = this.#place;
    this.#maySwap = true;
    this.#swapped = { use: null, swapMiB: 0 };
    await this.#reclaimer.inTurn(signal, async () => {
      await this.#enforcement;
      if (!this.#canReclaim()) return;
      if (this.#countsSwap()) {
        if (version === 1) this.#set("memory.swappiness", 100);
        else this.#set("memory.swap.max", limitMiB * MiB);
      }
      await this.#shrinkTo(0, signal);
    });
    this.#swapped = { use: null, swapMiB: 0 };
    currentSwap(version, 0);
  }

  /** For a running one. Swap is forbidden, so only page cache goes. */
  dropCache(signal: AbortSignal): Promise<void> {
    return this.#reclaimer.inTurn(signal, async () => {
      if (!this.#canReclaim()) return;
      this.forbidSwap();
      const { inactiveMiB, coldMiB } = this.#stat();
      await this.#shrinkTo(Math.max(0, this.#usageMiB() - inactiveMiB - coldMiB), signal);
    });
  }

  /** What is in swap stays there until it is used. */
  forbidSwap(): void {
    if (this.#place.version === 1) this.#set("memory.swappiness", 0);
    else this.#set("memory.swap.max", 0);
    this.#maySwap = false;
  }

  /** An earlier daemon may have left pages in swap, and have died with the limit lowered. */
  adopt(): void {
    if (this.#place.version === 2) this.#set("memory.max", this.#place.limitMiB * MiB);
    this.#swapped = { use: null, swapMiB: 0 };
  }

  /** Not from zram, where a fault waits for no device, and what is never touched stays compressed. */
  async prefetch(signal: AbortSignal): Promise<void> {
    if (!currentSwap(this.#place.version).isOnDisk || this.#stat().swapMiB < trifleMiB) return;
    await this.#reclaimer.inTurn(signal, () => this.#swapIn());
  }

  /** Why a notable part is still in RAM after `empty`, or null. */
  explainRest(): string | null {
    const { anonMiB, lockedMiB, swapMiB } = this.#stat();
    const swap = currentSwap(this.#place.version);
    const size = (mib: number): string => `${Math.round(mib)} MiB`;
    if (!this.#canReclaim()) return "this kernel has no memory.reclaim, which came with Linux 5.19";
    const stays = `${size(anonMiB)} of its processes' and shared memory stays in RAM`;
    if (anonMiB >= trifleMiB) {
      if (swap.totalMiB === 0) return `the node has no swap, so ${stays}`;
      if (!this.#countsSwap()) return `the kernel does not count swap by cgroup, so ${stays}`;
      if (swap.freeMiB < anonMiB) return `the node's swap is full, so ${stays}`;
      if (anonMiB > swapMiB / 10) return `the kernel would not swap out more, so ${stays}`;
    }
    if (lockedMiB >= trifleMiB) return `its processes have locked ${size(lockedMiB)} in RAM`;
    const costMiB = swapMiB * swap.ramPerMiB + this.#stat().zswapMiB;
    if (costMiB < Math.max(trifleMiB, swapMiB / 2)) return null;
    return `swap is in RAM, where its ${size(swapMiB)} compress only to about ${size(costMiB)}`;
  }

  async #shrinkTo(floorMiB: number, signal: AbortSignal): Promise<void> {
    const { version, folder, ownDisk } = this.#place;
    const fields = {
      file: this.#reclaimFile(),
      usage: join(folder, usageFileOf(version)),
      "floor-bytes": Math.round(floorMiB * MiB),
    };
    const deadlineMs = nowMs() + longestReclaimMs;
    const isDirty = floorMiB === 0 && this.#stat().dirtyMiB >= trifleMiB;
    let sync = isDirty && ownDisk !== undefined ? [ownDisk] : [];
    for (let usageMiB = this.#usageMiB(); usageMiB > floorMiB; sync = []) {
      if (signal.aborted || this.#reclaimer.isClosed || nowMs() > deadlineMs) return;
      await this.#reclaimer.ask("reclaim", { ...fields, sync });
      const beforeMiB = usageMiB;
      usageMiB = this.#usageMiB();
      if (beforeMiB - usageMiB >= trifleMiB) continue;
      // Pages on their way to a disk are freed by the next pass.
      if (floorMiB > 0 || this.#stat().writebackMiB < trifleMiB) return;
      await sleep(writebackPollMs);
    }
  }

  /**
   * v1 limits memory and swap together, but v2 only each apart. So a sandbox that has passed its
   * limit with both gets its pages back, and meets the limit as usual. What no process maps cannot
   * be fetched, so after that the limit is lowered by it for a moment.
   */
  #holdLimit({ anonMiB, lockedMiB, swapMiB, swapCachedMiB }: MemoryStat): void {
    const { version, folder, limitMiB } = this.#place;
    if (version === 1 || this.#enforcement !== null) return;
    const awayMiB = swapMiB - swapCachedMiB;
    const isOver = awayMiB > 0 && anonMiB + lockedMiB + awayMiB > limitMiB + trifleMiB;
    this.#samplesOverLimit = isOver ? this.#samplesOverLimit + 1 : 0;
    if (!isOver) return;
    const setting = [Math.max(0, limitMiB - awayMiB), limitMiB].map(
      (mib) => `${join(folder, "memory.max")}=${Math.round(mib * MiB)}`,
    );
    const work =
      this.#samplesOverLimit === 1 ? this.#swapIn() : this.#reclaimer.ask("set", { setting });
    this.#enforcement = work
      // The launcher may have been killed between the two settings.
      .catch(() => this.adopt())
      .catch(ignore)
      .finally(() => (this.#enforcement = null));
  }

  #swapIn(): Promise<unknown> {
    return this.#reclaimer.ask("prefetch", { members: join(this.#place.folder, "cgroup.procs") });
  }

  #reclaimFile(): string {
    const { version, folder } = this.#place;
    return join(folder, version === 1 ? "memory.force_empty" : "memory.reclaim");
  }

  #canReclaim(): boolean {
    return existsSync(this.#reclaimFile());
  }

  /** Swap that is not counted would be memory beyond the limit. */
  #countsSwap(): boolean {
    const { version, folder } = this.#place;
    return existsSync(join(folder, version === 1 ? "memory.memsw.failcnt" : "memory.swap.max"));
  }

  #stat(): MemoryStat {
    return readMemoryStat(this.#place.version, this.#place.folder, this.#swapped !== null);
  }

  #usageMiB(): number {
    return readUsageMiB(this.#place.version, this.#place.folder);
  }

  #set(file: string, value: number): void {
    try {
      writeFileSync(join(this.#place.folder, file), String(value), { flag: "r+" });
    } catch (error) {
      if (codeOf(error) !== "ENOENT") throw error;
    }
  }
}
