import type { NetworkSettings } from "../network/settings.ts";
import type { Warn } from "../problem.ts";
import type { Calls } from "./calls.ts";
import type { Catalogue } from "./catalogue.ts";
import type { Contents } from "./contents.ts";
import type { Creates } from "./creates.ts";
import type { Edges } from "./edges.ts";
import type { Jobs } from "./jobs.ts";
import type { Keys } from "./keys.ts";
import type { RolloutRows } from "./rollout-rows.ts";
import type { Rollouts } from "./rollouts.ts";
import type { Snapshots } from "./snapshots.ts";
import type { Verifications } from "./verifications.ts";

/** What the HTTP API is a face of. */
export interface Services {
  readonly keys: Keys;
  readonly catalogue: Catalogue;
  readonly contents: Contents;
  readonly snapshots: Snapshots;
  readonly verifications: Verifications;
  readonly edges: Edges;
  readonly creates: Creates;
  readonly calls: Calls;
  readonly jobs: Jobs;
  readonly rollouts: Rollouts;
  readonly rolloutRows: RolloutRows;
  readonly network: NetworkSettings;
  readonly warn: Warn;
}
