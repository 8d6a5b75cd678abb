/** Between samples, polls one figure for the whole node, and asks for a sample when it has grown. */
import { availableParallelism } from "node:os";

// About what one core can fault in with small pages.
const growthMiBPerCoreMs = 2;
const pollMs = { least: 10, most: 1000 };

export interface WatchOptions {
  /** How far it may grow from a sample with this total. */
  stepFromMiB(memoryMiB: number): number;
  /** Only its changes count, so it need not agree with a sample's total. */
  readMiB(): number;
  sample(): Promise<void>;
  onError(error: unknown): void;
}

export class MemoryWatch {
  private readonly options: WatchOptions;
  private readonly growthMiBPerMs = growthMiBPerCoreMs * availableParallelism();
  /** The lowest reading since the last sample, and how far above it the next is due. */
  private lowestMiB = 0;
  private stepMiB = 0;
  private timer: NodeJS.Timeout | undefined;
  private isStopped = false;

  constructor(options: WatchOptions) {
    this.options = options;
  }

  /** Call it with every sample, and with what `readMiB` gave before that was begun. */
  noteSample(memoryMiB: number, readMiB: number): void {
    this.lowestMiB = readMiB;
    this.stepMiB = this.options.stepFromMiB(memoryMiB);
    this.pollBefore(this.stepMiB);
  }

  stop(): void {
    this.isStopped = true;
    clearTimeout(this.timer);
  }

  /** Before all cores together could have taken that much. */
  private pollBefore(roomMiB: number): void {
    if (this.isStopped) return;
    const delayMs = Math.min(pollMs.most, Math.max(pollMs.least, roomMiB / this.growthMiBPerMs));
    clearTimeout(this.timer);
    this.timer = setTimeout(() => {
      this.poll().catch((error: unknown) => this.options.onError(error));
    }, delayMs);
  }

  /** Whatever comes of it, the next sample sets the timer again. */
  private async poll(): Promise<void> {
    const readMiB = this.options.readMiB();
    this.lowestMiB = Math.min(this.lowestMiB, readMiB);
    const roomMiB = this.lowestMiB + this.stepMiB - readMiB;
    if (roomMiB > 0) this.pollBefore(roomMiB);
    else await this.options.sample();
  }
}
