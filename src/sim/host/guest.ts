/**
 * One simulated sandbox, from its request to its end. Records are recycled. Their times and scripts
 * lie side by side in shared typed arrays, because the engine would box each fraction apart.
 */
import { InputError } from "../../core/errors.ts";
import type { SandboxId } from "../../core/model.ts";
import type { Operation } from "../../core/protocol.ts";
import type { Random } from "../../core/support/random.ts";
import type { LossCause } from "../result.ts";
import type { BackendCosts } from "../scenario/costs.ts";
import { type Job, type Rollout, segmentWidth, type SimSpec } from "../workload/rollout.ts";
import type { Track } from "./cpu.ts";
import type { CpuMeter } from "./cpu-meter.ts";
import type { Files } from "./files.ts";
import type { Host } from "./host.ts";
import { slotOf } from "./timers.ts";

export const maxOpenSandboxes = 3_000_000;

export type Ending = LossCause | "completed";

/** A create call, until it is answered. */
export interface Call {
  readonly serial: number;
  readonly specs: readonly [SimSpec, ...SimSpec[]];
  /** A member that has ended leaves a null. */
  readonly guests: (Guest | null)[];
  readonly madeAtMs: number;
  placer: number;
  /** The store's row for this call's idempotency key. */
  version: number;
  sandboxes: readonly SandboxId[] | null;
}

/** Places in `guest.times`, counted from `guest.base`. All are in ms. */
export const Time = {
  /** Of the segment, after the current step. In `phases` a step is a whole segment. */
  segmentLeft: 0,
  /** What is left of a step that is held. */
  stepLeft: 1,
  /** The reading of the step's track at its end, and the earliest real time for that. */
  stepEndReading: 2,
  stepTimerAt: 3,
  /** A wait for storage that comes before the next step. */
  stall: 4,
  operationEndsAt: 5,
  /** Negative until it is ready. */
  readyAt: 6,
  away: 7,
  requestedAt: 8,
  idleSince: 9,
  callLeft: 10,
  duration: 11,
} as const;
type Time = (typeof Time)[keyof typeof Time];

const timesWidth = 12;
// Enough for a generated rollout with two bursts. A longer script gets an array of its own.
const recordWidth = timesWidth + 7 * segmentWidth;
const chunkBits = 10;

export class Guest implements Rollout {
  // What each step reads comes first, so that it shares cache lines.
  host: Host | null = null;
  stage: "free" | "waiting" | "starting" | "live" | "halted" = "free";
  readonly times: Float64Array;
  readonly base: number;
  /** The clock that the current step runs on; null while the step is held. */
  track: Track | null = null;
  numbers: Float64Array;
  cursor = 0;
  end = 0;
  job: Job = undefined as never;
  costs: BackendCosts = undefined as never;
  limitCpuMilli = 0;
  limitMiB = 0;
  isBestEffort = false;
  stepCpuMilli = 0;
  /** In steps of `toolShareSteps`; zero is idle, and negative a wait that is not. */
  stepToolSteps = 0;
  cpuMilli = 0;
  wantedMiB = 0;
  /** Its own copies of layers, or its page cache. */
  privateMiB = 0;
  reclaimedMiB = 0;
  residentMiB = 0;
  isIdle = false;
  /** From the order to pause until the resume is done. */
  isFrozen = false;
  isSwappedOut = false;
  isDirty = false;
  sentCpuMilli = 0;
  sentMiB = 0;
  sentIdle = false;
  serial = 0;
  readonly slot: number;
  /** `calls` only. */
  random: Random | null = null;
  isInTool = false;
  meter: CpuMeter | null = null;
  files: Files | null = null;

  operation: Operation | null = null;
  spec: SimSpec = undefined as never;
  call: Call | null = null;
  /** Known before the core's `Ended` when the cause lies in the simulation. */
  ending: Ending | null = null;
  /** Whether its trainer is back and waits for its resume. */
  isAwaited = false;
  stream = 0;
  first = 0;
  limit = 0;

  constructor(slot: number, chunk: Float64Array) {
    this.slot = slot;
    this.times = this.numbers = chunk;
    this.base = (slot & ((1 << chunkBits) - 1)) * recordWidth;
  }

  get(time: Time): number {
    return this.times[this.base + time]!;
  }

  set(time: Time, ms: number): void {
    this.times[this.base + time] = ms;
  }
}

export class GuestPool {
  readonly bySlot: Guest[] = [];
  /** Keeps the reads of `prefetch` from being optimised away. */
  checksum = 0;
  private readonly free: Guest[] = [];
  private readonly soon: Guest[] = [];

  get open(): number {
    return this.bySlot.length - this.free.length;
  }

  take(job: Job, nowMs: number): Guest {
    const guest = this.free.pop() ?? this.grow();
    const { times, base } = guest;
    guest.stage = "waiting";
    guest.job = job;
    guest.ending = null;
    guest.numbers = times;
    guest.first = guest.end = base + timesWidth;
    guest.limit = base + recordWidth;
    guest.wantedMiB = guest.privateMiB = guest.reclaimedMiB = 0;
    guest.sentCpuMilli = guest.sentMiB = 0;
    guest.isFrozen = guest.isSwappedOut = guest.isIdle = guest.sentIdle = guest.isAwaited = false;
    for (let at = base; at < base + timesWidth; at++) times[at] = 0;
    guest.set(Time.requestedAt, nowMs);
    guest.set(Time.readyAt, -1);
    return guest;
  }

  give(guest: Guest): void {
    guest.stage = "free";
    guest.host = guest.call = guest.operation = guest.files = guest.meter = null;
    guest.isDirty = false;
    this.free.push(guest);
  }

  /**
   * Reads the records whose timers are about to fire. In one loop the processor overlaps the cache
   * misses, for which it would otherwise wait one at a time.
   */
  prefetch(timers: Int32Array, count: number): void {
    const { soon } = this;
    let sum = 0;
    // Each pass reads only what the pass before has found.
    for (let at = 0; at < count; at++) soon[at] = this.bySlot[slotOf(timers[at]!)]!;
    for (let at = 0; at < count; at++) {
      const guest = soon[at]!;
      sum += guest.base + guest.limitMiB + guest.residentMiB + guest.serial + guest.limit;
    }
    for (let at = 0; at < count; at++) {
      const guest = soon[at]!;
      sum +=
        guest.get(Time.segmentLeft) + guest.get(Time.duration) + (guest.numbers[guest.cursor] ?? 0);
      sum += (guest.track?.demandMilli ?? 0) + (guest.host?.usedMiB ?? 0) + guest.spec.cpuMilli;
    }
    for (let at = 0; at < count; at++) {
      const { host, spec } = soon[at]!;
      if (host !== null) sum += host.cpu.demandMilli + host.sampler.dirtyCount + host.tally.started;
      sum += spec.layers.length;
    }
    this.checksum = sum | 0;
  }

  private grow(): Guest {
    const slot = this.bySlot.length;
    if (slot === maxOpenSandboxes) {
      const message = `the workload has more than ${slot} sandboxes open at once, which is the limit`;
      throw new InputError({ message });
    }
    const isChunkFull = slot % (1 << chunkBits) === 0;
    const chunk = isChunkFull
      ? new Float64Array(recordWidth << chunkBits)
      : this.bySlot[slot - 1]!.times;
    const guest = new Guest(slot, chunk);
    this.bySlot.push(guest);
    return guest;
  }
}
