import * as Schema from "effect/Schema";
import { CommandEnd, Output, programFields } from "./commands.ts";
import { integer, optional } from "./fields.ts";
import { CreateRequest } from "./sandboxes.ts";

const { Struct, Literal, String: Text, Number: Real, NullOr } = Schema;
const dayMs = 86_400_000;

export const LeaseRequest = Struct({
  holder: Schema.String.pipe(Schema.pattern(/^[\w-]{1,64}$/)).annotations({
    description: "A random name for this run of the trainer. It takes the lease from any other.",
  }),
  leaseMs: optional(integer(100, dayMs), "Without a renewal for this long, the job is paused."),
  reclaimAfterMs: optional(
    integer(0, 30 * dayMs),
    "This long after the lease has lapsed, its sandboxes are removed.",
  ),
}).annotations({ identifier: "LeaseRequest" });
export type LeaseRequest = typeof LeaseRequest.Type;

export const RenewRequest = LeaseRequest.pick("holder");
export type RenewRequest = typeof RenewRequest.Type;

export const JobInfo = Struct({
  name: Text,
  project: Text,
  /** `paused` was asked for, while `lapsed` and `reclaimed` follow from its lease. */
  state: Literal("running", "paused", "lapsed", "reclaimed", "removed"),
  lease: NullOr(Struct({ leaseMs: Real, reclaimAfterMs: Real, renewedAtMs: Real })),
  /** Those that live. One that is on its way counts as what it was. */
  sandboxes: Struct({ running: Real, paused: Real }),
}).annotations({ identifier: "Job" });
export type JobInfo = typeof JobInfo.Type;

/** After a pause or a resume. */
export const JobChange = Struct({
  ...JobInfo.fields,
  /** Those that stay as they were, and why. */
  unchanged: Schema.Array(Struct({ sandbox: Text, reason: Text })),
}).annotations({ identifier: "JobChange" });
export type JobChange = typeof JobChange.Type;

export const JobList = Struct({ jobs: Schema.Array(JobInfo) });
export type JobList = typeof JobList.Type;

/** The worker's sandbox, and the command that is its agent loop. */
export const RolloutRequest = Struct({
  ...CreateRequest.omit("key", "count", "job", "idleTtlMs").fields,
  ...programFields,
}).annotations({ identifier: "RolloutRequest" });
export type RolloutRequest = typeof RolloutRequest.Type;

export const RolloutSummary = Struct({
  name: Text,
  job: Text,
  state: Literal("starting", "running", "ended"),
  /** The worker's id. Null while it starts. */
  worker: NullOr(Text),
  createdAtMs: Real,
  /** Of the worker's command. Null until it has ended. */
  end: NullOr(CommandEnd),
});
export type RolloutSummary = typeof RolloutSummary.Type;

export const RolloutInfo = Struct({
  ...RolloutSummary.fields,
  /** These three are null until it has ended. */
  stdout: NullOr(Output),
  stderr: NullOr(Output),
  /** The ids of the sandboxes that its worker made, oldest first. */
  sandboxes: NullOr(Schema.Array(Text)),
}).annotations({ identifier: "Rollout" });
export type RolloutInfo = typeof RolloutInfo.Type;

export const RolloutList = Struct({
  rollouts: Schema.Array(RolloutSummary),
  /** Pass it as `after` for the next page. Null on the last. */
  next: NullOr(Text),
});
export type RolloutList = typeof RolloutList.Type;
