/**
 * Pulls and unpacks archives on one node. A stream moves one chunk at a time, so streams take turns
 * at the disk with each other and with sandboxes' own writes, and each uses at most one thread.
 */
import { makeFifo, popFront, pushBack } from "../../core/support/fifo.ts";
import type { SimLayer } from "../workload/rollout.ts";
import { toolShareSteps } from "./cpu.ts";
import type { Host } from "./host.ts";

const leastChunkMiB = 64;
// Bounds the events of an archive of any size.
const mostChunks = 256;

interface Pull {
  readonly layer: SimLayer;
  readonly waiters: (() => void)[];
}

export class Unpacker {
  private readonly host: Host;
  private readonly speedMiBPerMs: number;
  /** Queued or under way, by the layer's key. */
  private readonly pulls = new Map<number, Pull>();
  private readonly queue = makeFifo<Pull>();
  private freeSlots: number;
  private cpuMilli = 0;
  private isHalted = false;

  constructor(host: Host, speedMiBPerSecond: number, pullsAtOnce: number) {
    this.host = host;
    this.speedMiBPerMs = speedMiBPerSecond / 1000;
    this.freeSlots = pullsAtOnce;
  }

  /** A pull runs to its end, even if no sandbox waits for it any more. */
  pull(layer: SimLayer): void {
    if (this.pulls.has(layer.key)) return;
    const pull = { layer, waiters: [] };
    this.pulls.set(layer.key, pull);
    pushBack(this.queue, pull);
    this.startPulls();
  }

  /** Waits for the layers' pulls, then unpacks one sandbox's own copies. */
  prepare(layers: readonly SimLayer[], ownMiB: number, onDone: () => void): void {
    const pull = layers.map(({ key }) => this.pulls.get(key)).find((it) => it !== undefined);
    if (pull !== undefined) pull.waiters.push(() => this.prepare(layers, ownMiB, onDone));
    else if (ownMiB > 0) this.stream(ownMiB, false, onDone);
    else onDone();
  }

  /** For a crash, and for the end of the run. */
  halt(): void {
    this.isHalted = true;
    this.addCpu(-this.cpuMilli);
  }

  private startPulls(): void {
    while (this.freeSlots > 0 && this.queue.size > 0) {
      const { layer, waiters } = popFront(this.queue);
      this.freeSlots--;
      this.stream(layer.sizeMiB, true, () => {
        this.pulls.delete(layer.key);
        this.freeSlots++;
        this.startPulls();
        for (const waiter of waiters) waiter();
      });
    }
  }

  private stream(sizeMiB: number, isFetched: boolean, onDone: () => void): void {
    const { engine, layers, cpu } = this.host;
    const fullChunkMiB = Math.max(leastChunkMiB, Math.ceil(sizeMiB / mostChunks));
    const move = (leftMiB: number): void => {
      const { nowMs } = engine;
      const chunkMiB = Math.min(fullChunkMiB, leftMiB);
      const cpuMs = chunkMiB / this.speedMiBPerMs;
      const stretchedMs = cpuMs / cpu.trackFor(toolShareSteps, false).rate;
      const storedAtMs = isFetched ? layers.fetch(chunkMiB, nowMs) : layers.write(chunkMiB, nowMs);
      const tookMs = Math.max(stretchedMs, storedAtMs - nowMs);
      // A stream that waits for the disk leaves its thread idle for part of the time.
      const cpuMilli = tookMs > 0 ? Math.round((1000 * stretchedMs) / tookMs) : 0;
      this.addCpu(cpuMilli);
      engine.at(nowMs + tookMs, () => {
        if (this.isHalted) return;
        this.addCpu(-cpuMilli);
        if (leftMiB > chunkMiB) move(leftMiB - chunkMiB);
        else onDone();
        this.host.stir();
      });
    };
    move(sizeMiB);
  }

  private addCpu(deltaMilli: number): void {
    this.cpuMilli += deltaMilli;
    this.host.addCpu(this.host.cpu.trackFor(toolShareSteps, false), deltaMilli);
  }
}
