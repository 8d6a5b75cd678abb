/**
 * A machine tells its witness of a decision just before it acts, while the state still shows why.
 * A witness only reads, so a machine orders the same with one and without.
 */
import type { Candidate, Rung } from "../node/pressure.ts";
import type { Node, Sandbox } from "../node/state.ts";
import type { Placer, Request } from "../placer/state.ts";
import type { RejectReason, Sample } from "../protocol.ts";

export type Deed =
  | { readonly kind: "start-queue" | "timer" | "asked" }
  | {
      readonly kind: "memory";
      readonly rung: Rung;
      readonly victim: Candidate;
      readonly ranking: readonly Candidate[];
      readonly candidates: readonly Candidate[];
    }
  | {
      readonly kind: "disk";
      readonly shortMiB: number;
      readonly diskMiB: number;
      readonly disks: NonNullable<Sample["disks"]>;
    };

export interface Witness {
  rejects?(placer: Placer, request: Request, reason: RejectReason): void;
  notes?(node: Node, sandbox: Sandbox, deed: Deed): void;
}
