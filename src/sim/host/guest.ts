/** One simulated sandbox, from its request to its end. Records are recycled. */
import { InputError } from "../../core/errors.ts";
import type { SandboxId } from "../../core/model.ts";
import type { Operation } from "../../core/protocol.ts";
import type { Random } from "../../core/support/random.ts";
import type { LossCause } from "../result.ts";
import type { BackendCosts } from "../scenario/costs.ts";
import {
  clearScript,
  emptyScript,
  type Job,
  type Rollout,
  segmentWidth,
  type SimSpec,
} from "../workload/rollout.ts";
import type { Track } from "./cpu.ts";
import type { Host } from "./host.ts";

export const maxOpenSandboxes = 3_000_000;

export type Ending = LossCause | "completed";

/** A create call, until it is answered. */
export interface Call {
  readonly serial: number;
  readonly specs: readonly [SimSpec, ...SimSpec[]];
  /** A member that has ended leaves a null. */
  readonly guests: (Guest | null)[];
  placer: number;
  /** The store's row for this call's idempotency key. */
  version: number;
  sandboxes: readonly SandboxId[] | null;
}

export class Guest implements Rollout {
  readonly slot: number;
  stage: "free" | "waiting" | "starting" | "live" | "halted" = "free";
  host: Host | null = null;
  serial = 0;
  spec!: SimSpec;
  job!: Job;
  costs!: BackendCosts;
  call: Call | null = null;
  stream = 0;
  /** Known before the core's `Ended` when the cause lies in the simulation. */
  ending: Ending | null = null;

  readonly ownScript = emptyScript();
  script = this.ownScript;
  cursor = 0;
  /** Of the segment, after the current step. In `phases` a step is a whole segment. */
  segmentLeftMs = 0.5;
  stepMs = 0.5;
  stepCpuMilli = 0;
  stepToolShare = 0.5;
  stepIsIdle = false;
  /** The clock that the step runs on and its reading at the step's end; null while held. */
  track: Track | null = null;
  stepEndsAt = 0.5;
  /** A wait for storage that comes before the next step. */
  stallMs = 0.5;
  /** `calls` only. */
  random: Random | null = null;
  isInTool = false;
  callLeftMs = 0.5;

  operation: Exclude<Operation, "reclaim"> | null = null;
  operationEndsAtMs = 0.5;
  isReclaiming = false;
  /** From the order to pause until the resume is done. */
  isFrozen = false;
  isSwappedOut = false;

  cpuMilli = 0;
  wantedMiB = 0;
  /** Its own copies of layers. */
  privateMiB = 0;
  reclaimedMiB = 0;
  residentMiB = 0;
  isIdle = false;
  idleSinceMs = 0.5;
  isDirty = false;
  sentCpuMilli = 0;
  sentMiB = 0;
  sentIdle = false;

  requestedAtMs = 0.5;
  /** Negative until it is ready. */
  readyAtMs = 0.5;
  awayMs = 0.5;
  /** Whether its trainer is back and waits for its resume. */
  isAwaited = false;

  constructor(slot: number) {
    this.slot = slot;
  }
}

export class GuestPool {
  readonly bySlot: Guest[] = [];
  private readonly free: Guest[] = [];

  get open(): number {
    return this.bySlot.length - this.free.length;
  }

  take(job: Job, nowMs: number): Guest {
    const guest = this.free.pop() ?? this.grow();
    guest.stage = "waiting";
    guest.job = job;
    guest.ending = null;
    guest.script = guest.ownScript;
    clearScript(guest.script);
    guest.cursor = -segmentWidth;
    guest.segmentLeftMs = guest.stallMs = guest.callLeftMs = guest.awayMs = 0;
    guest.wantedMiB = guest.privateMiB = guest.reclaimedMiB = 0;
    guest.sentCpuMilli = guest.sentMiB = 0;
    guest.isFrozen = guest.isSwappedOut = guest.isIdle = guest.sentIdle = guest.isAwaited = false;
    guest.requestedAtMs = nowMs;
    guest.readyAtMs = -1;
    return guest;
  }

  give(guest: Guest): void {
    guest.stage = "free";
    guest.host = guest.call = guest.operation = null;
    guest.isDirty = guest.isReclaiming = false;
    this.free.push(guest);
  }

  private grow(): Guest {
    if (this.bySlot.length === maxOpenSandboxes) {
      const message = `the workload has more than ${maxOpenSandboxes} sandboxes open at once, which is the limit`;
      throw new InputError({ message });
    }
    const guest = new Guest(this.bySlot.length);
    this.bySlot.push(guest);
    return guest;
  }
}
