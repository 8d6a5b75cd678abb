/** A job and its rollouts, for Effect. Each member does what its namesake with Promises does. */
import * as Effect from "effect/Effect";
import type * as Scope from "effect/Scope";
import type * as Stream from "effect/Stream";
import type { JobChange, JobInfo, RolloutSummary } from "./api/jobs.ts";
import type { TrajectoryEntry } from "./api/trajectories.ts";
import { abortable, request, type Request, scoped, streamOf } from "./effect-bridge.ts";
import type { DsecError } from "./error.ts";
import type { Job as PlainJob } from "./job.ts";
import type { Program } from "./launch.ts";
import type { Lease as PlainLease, LeaseOptions } from "./lease.ts";
import type { Rollout as PlainRollout, RolloutOptions, RolloutResult } from "./rollout.ts";

export interface Lease {
  /** Fails once another trainer has taken the job, or the job has ended. Race the training with it. */
  readonly lost: Request<never>;
}

export interface Rollout {
  readonly name: string;
  /** Interruption ends the wait, and not the rollout. */
  wait(): Request<RolloutResult>;
  cancel(): Request<void>;
}

export interface Job {
  readonly name: string;
  /** The end of the scope stops its renewals. */
  lease(options?: LeaseOptions): Request<Lease, Scope.Scope>;
  pause(): Request<JobChange>;
  resume(): Request<JobChange>;
  inspect(): Request<JobInfo>;
  remove(): Request<JobInfo>;
  /** No scope removes it: it is there to outlive this process. */
  startRollout(name: string, command: Program, options: RolloutOptions): Request<Rollout>;
  rollout(name: string): Rollout;
  rollouts(): Request<RolloutSummary[]>;
  trajectories(): Stream.Stream<TrajectoryEntry, DsecError>;
}

function leaseOf({ signal }: PlainLease): Lease {
  return {
    lost: Effect.async((resume) => {
      const fail = (): void => resume(Effect.fail(signal.reason as DsecError));
      if (signal.aborted) fail();
      signal.addEventListener("abort", fail);
      return Effect.sync(() => signal.removeEventListener("abort", fail));
    }),
  };
}

function rolloutOf(plain: PlainRollout): Rollout {
  return {
    name: plain.name,
    wait: () => abortable((signal) => plain.wait({ signal })),
    cancel: () => request(() => plain.cancel()),
  };
}

export function jobOf(plain: PlainJob): Job {
  const release = (lease: PlainLease): Promise<void> => Promise.resolve(lease.release());
  return {
    name: plain.name,
    lease: (options) => scoped(() => plain.lease(options), release).pipe(Effect.map(leaseOf)),
    pause: () => request(() => plain.pause()),
    resume: () => request(() => plain.resume()),
    inspect: () => request(() => plain.inspect()),
    remove: () => request(() => plain.remove()),
    startRollout: (name, command, options) =>
      request(() => plain.startRollout(name, command, options)).pipe(Effect.map(rolloutOf)),
    rollout: (name) => rolloutOf(plain.rollout(name)),
    rollouts: () => request(() => plain.rollouts()),
    trajectories: () => streamOf((signal) => plain.trajectories({ signal })),
  };
}
