import * as Schema from "effect/Schema";
import { optional } from "./fields.ts";

function limit(max: number, isWhole: boolean): Schema.Schema<number | "none"> {
  const message = `expected "none", or a ${isWhole ? "whole " : ""}number from 0 to ${max}`;
  const amount = Schema.Number.pipe(
    Schema.filter((it) => it >= 0 && it <= max && (!isWhole || Number.isInteger(it)), {
      jsonSchema: { type: isWhole ? "integer" : "number", minimum: 0, maximum: max },
    }),
  );
  return Schema.Union(amount, Schema.Literal("none")).annotations({
    message: () => ({ message, override: true }),
  });
}

/** What is left out stays as it is, and `none` lifts a limit. */
export const QuotaChange = Schema.Struct({
  cpu: optional(limit(1e9, false), "Cores that its sandboxes may ask for together."),
  memoryMiB: optional(limit(2 ** 40, true), "Memory that its sandboxes may ask for together."),
  sandboxes: optional(limit(1e9, true), "Sandboxes at once."),
});
export type QuotaChange = typeof QuotaChange.Type;

const Limit = Schema.NullOr(Schema.Number);
const Quota = Schema.Struct({ cpu: Limit, memoryMiB: Limit, sandboxes: Limit });

export const ProjectInfo = Schema.Struct({
  name: Schema.String,
  /** As it was set for this project. Null is no limit. */
  quota: Quota,
  /** The tightest of that, the policy's, and those of the projects above it. */
  effective: Quota,
  /** What its live sandboxes and those of the projects below it ask for. */
  used: Schema.Struct({ cpu: Schema.Number, memoryMiB: Schema.Number, sandboxes: Schema.Number }),
}).annotations({ identifier: "Project" });
export type ProjectInfo = typeof ProjectInfo.Type;

export const ProjectList = Schema.Struct({ projects: Schema.Array(ProjectInfo) });
export type ProjectList = typeof ProjectList.Type;
