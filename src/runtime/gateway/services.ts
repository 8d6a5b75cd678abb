import type { Warn } from "../problem.ts";
import type { Calls } from "./calls.ts";
import type { Catalogue } from "./catalogue.ts";
import type { Creates } from "./creates.ts";
import type { Edges } from "./edges.ts";
import type { Keys } from "./keys.ts";

/** What the HTTP API is a face of. */
export interface Services {
  readonly keys: Keys;
  readonly catalogue: Catalogue;
  readonly edges: Edges;
  readonly creates: Creates;
  readonly calls: Calls;
  readonly warn: Warn;
}
