import * as Schema from "effect/Schema";
import { Outcome } from "../../core/model.ts";
import { NodeList, Resources } from "./nodes.ts";

const { Struct, String: Text, Number: Real, NullOr } = Schema;

const activity = {
  /** Sandboxes. One that starts counts as running. */
  running: Real,
  paused: Real,
  /** Asked for at any gateway, and not placed yet. */
  queued: Real,
  requested: Resources,
  used: Resources,
  /** Sandboxes, in the last hour. */
  ended: Real,
  /** Sandboxes and commands, in the last hour. */
  platformFaults: Real,
};

export const JobOverview = Struct({
  project: Text,
  /** Empty for the sandboxes without one. Null for the sum of jobs that were too many to name. */
  job: NullOr(Text),
  ...activity,
});
export type JobOverview = typeof JobOverview.Type;

export const Overview = Struct({
  atMs: Real,
  /** Whose part this is. Null for the whole cluster. */
  project: NullOr(Text),
  /** What is amiss, and what the figures lack because of it. */
  notices: Schema.Array(Text),
  totals: Struct(activity),
  /** Of the oldest create in the queue. */
  longestWaitMs: Real,
  /** Those of the last hour. */
  outcomes: Schema.Array(
    Struct({ outcome: Outcome, platformFault: Schema.Boolean, sandboxes: Real, commands: Real }),
  ),
  /** The largest first. */
  jobs: Schema.Array(JobOverview),
  /** How many more there are. They count in the totals. */
  moreJobs: Real,
  /** Null in a project's part. `capacity` is of the nodes within reach. */
  cluster: NullOr(Struct({ capacity: Resources, ...NodeList.fields })),
}).annotations({ identifier: "Overview" });
export type Overview = typeof Overview.Type;
