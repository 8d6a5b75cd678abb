import * as Schema from "effect/Schema";
import { integer, Key, listOf, Name, optional, text } from "./fields.ts";
import { limits } from "./limits.ts";

const { Struct, NullOr, Number: Real, String: Text } = Schema;

const InnerPath = text(1, 1024).pipe(
  Schema.filter((it) => it.split("/").every((name) => !/^\.{0,2}$/.test(name)), {
    message: () => "expected a relative path without . or ..",
  }),
);

/** A user's `policy.module`, and the files that it imports by path. */
export const ModuleFiles = Struct({
  entry: InnerPath,
  files: listOf(Struct({ path: InnerPath, text: Text }), 1, limits.policyModuleFiles),
}).annotations({ identifier: "PolicyModule" });
export type ModuleFiles = typeof ModuleFiles.Type;

export const PolicyBlock = Schema.Record({ key: Text, value: Schema.Unknown }).annotations({
  description: "A `policy:` block, as a scenario has it.",
});
export type PolicyBlock = typeof PolicyBlock.Type;

const Version = integer(1, 1e9);
const changeFields = {
  key: optional(Key, "A repeat with the same key changes nothing."),
  note: optional(text(1, 1000), "For the history."),
  ifRevision: optional(Version, "A conflict unless this is still the policy's `revision`."),
};

export const ApplyRequest = Struct({
  ...changeFields,
  policy: PolicyBlock,
  module: optional(ModuleFiles, "It runs with the rights of every gateway and edge."),
  edges: optional(listOf(Name, 1, 10_000), "Try it only on these, by name or node number."),
});
export type ApplyRequest = typeof ApplyRequest.Type;

export const PromoteRequest = Struct({
  ...changeFields,
  force: optional(Schema.Boolean, "Even if an edge could not take it, or none runs it."),
});
export type PromoteRequest = typeof PromoteRequest.Type;

export const RollbackRequest = Struct({
  ...changeFields,
  to: optional(Version, "By default it ends a trial, or else undoes the last change."),
});
export type RollbackRequest = typeof RollbackRequest.Type;

const authorship = { atMs: Real, author: Text, note: NullOr(Text) };

export const PolicyVersion = Struct({
  version: Real,
  ...authorship,
  /** With every default spelt out. Its `module` is the entry of `module`. */
  policy: PolicyBlock,
  module: NullOr(ModuleFiles),
}).annotations({ identifier: "PolicyVersion" });
export type PolicyVersion = typeof PolicyVersion.Type;

export const Trial = Struct({ version: Real, nodes: Schema.Array(Real) });
export type Trial = typeof Trial.Type;

export const PolicyChange = Struct({
  revision: Real,
  ...authorship,
  action: Schema.Literal("configure", "apply", "try", "promote", "rollback"),
  /** What stood afterwards. */
  version: Real,
  trial: NullOr(Trial),
}).annotations({ identifier: "PolicyChange" });
export type PolicyChange = typeof PolicyChange.Type;

export const PolicyHistory = Struct({ changes: Schema.Array(PolicyChange) });
export type PolicyHistory = typeof PolicyHistory.Type;

export const Difference = Struct({
  setting: Text,
  from: NullOr(Text),
  to: NullOr(Text),
  actsOn: Schema.Literal("edges", "gateways", "both"),
});
export type Difference = typeof Difference.Type;

export const PolicyChanged = Struct({
  before: PolicyChange,
  /** The same as `before` if there was nothing to change. */
  after: PolicyChange,
  /** From the cluster's version before, to the one that is now on trial or else in force. */
  differences: Schema.Array(Difference),
});
export type PolicyChanged = typeof PolicyChanged.Type;

/** What a gateway or an edge says of itself. */
export const Following = Struct({
  /** Null if it has been able to take none whole. */
  version: NullOr(Real),
  /** The last version that it has taken, or failed to take. */
  tried: Real,
  failure: NullOr(Text),
  /** The last time that one of the module's policies threw or talked nonsense. */
  fault: NullOr(Text),
});
export type Following = typeof Following.Type;

/** `following` is null for one that is out of reach. */
const memberFields = { name: Text, wanted: Real, following: NullOr(Following) };

export const PolicyStatus = Struct({
  revision: Real,
  version: Real,
  trial: NullOr(Trial),
  gateways: Schema.Array(Struct(memberFields)),
  edges: Schema.Array(Struct({ node: Real, ...memberFields })),
}).annotations({ identifier: "PolicyStatus" });
export type PolicyStatus = typeof PolicyStatus.Type;
