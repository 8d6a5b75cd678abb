import * as Schema from "effect/Schema";
import { Cause, Holdup } from "../../core/explain/reasons.ts";
import { Amount } from "../../core/model.ts";
import { RejectReason } from "../../core/protocol.ts";
import { SandboxInfo } from "./sandboxes.ts";

const { Struct, NullOr, Number: Real, String: Text } = Schema;

/** `policyVersion` is what the gateway or the edge really ran. */
const moment = { atMs: Real, policyVersion: NullOr(Real) };

export const Look = Struct({ ...moment, ...Holdup.fields }).annotations({ identifier: "Holdup" });
export type Look = typeof Look.Type;

/** One try of a create, at one gateway. */
export const Wait = Struct({
  sinceMs: Real,
  untilMs: NullOr(Real),
  /** `cancelled`: its client left. `queueMs`: its own limit ran out. The rest are the placer's refusals. */
  result: Schema.Literal("waiting", "placed", "cancelled", "queueMs", ...RejectReason.literals),
  asked: Amount,
  priority: Real,
  /** Creates before it in its own line: now if it waits, or else when it was first seen there. */
  ahead: NullOr(Real),
  /** Oldest first. For a refusal, the last is of that very moment. */
  holdups: Schema.Array(Look),
});
export type Wait = typeof Wait.Type;

export const NotedCause = Struct({ ...moment, cause: Cause }).annotations({ identifier: "Cause" });
export type NotedCause = typeof NotedCause.Type;

/** What an edge knows of a sandbox beyond its state. */
export const SandboxStory = Struct({
  /** The one under which its node admitted it. */
  policyVersion: NullOr(Real),
  readyAtMs: NullOr(Real),
  causes: Schema.Array(NotedCause),
});
export type SandboxStory = typeof SandboxStory.Type;

/** No more than this, since an operator may read it of any project. */
const SandboxState = SandboxInfo.pick(
  ...(["id", "node", "state", "outcome", "reason"] as const),
  ...(["platformFault", "createdAtMs", "endedAtMs"] as const),
);

const createFields = { id: Text, key: Text };

export const Explanation = Struct({
  /** All of the rest in words, a line each. */
  text: Schema.Array(Text),
  /** Null for a sandbox whose create has no wait on record. */
  create: NullOr(
    Struct({ ...createFields, sandboxes: Schema.Array(Text), waits: Schema.Array(Wait) }),
  ),
  sandbox: NullOr(
    Struct({
      info: SandboxState,
      /** Null once its edge has no record of it, or has been lost. */
      story: NullOr(SandboxStory),
      /** If it was lost with its node. `node` is what has become of that since. */
      loss: NullOr(
        Struct({ atMs: Real, name: Text, node: Schema.Literal("gone", "back", "removed") }),
      ),
    }),
  ),
}).annotations({ identifier: "Explanation" });
export type Explanation = typeof Explanation.Type;

export const WaitingCreate = Struct({ ...createFields, job: Text, sandboxes: Real, sinceMs: Real });
export type WaitingCreate = typeof WaitingCreate.Type;

export const WaitingList = Struct({ creates: Schema.Array(WaitingCreate) });
export type WaitingList = typeof WaitingList.Type;
