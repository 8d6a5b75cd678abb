/** The policy to replay under: the recorded one or a file's, with `--set` on top. */
import * as Either from "effect/Either";
import { isRecord } from "effect/Predicate";
import * as Schema from "effect/Schema";
import { isDeepStrictEqual } from "node:util";
import { loadConfig } from "../../config/load.ts";
import { resolvedPolicy } from "../../config/policy-module.ts";
import { withDefault } from "../../core/fields.ts";
import { PolicySettings } from "../../core/settings.ts";
import { refuseAt } from "./segment-reader.ts";

export interface PolicyChange {
  /** A live configuration or a scenario, of which only the `policy:` block counts. */
  readonly config?: string | undefined;
  readonly set?: readonly string[] | undefined;
}

const fields = { policy: withDefault(PolicySettings, {}) };
const OnlyPolicy = Schema.Struct(fields);
export const AnyFileWithPolicy = Schema.Struct(fields, {
  key: Schema.String,
  value: Schema.Unknown,
});

/** As a user would write it. A spelt-out default, such as `k`, would forbid a change of `name`. */
function written(policy: PolicySettings): unknown {
  const all: Record<string, unknown> = { ...Schema.encodeSync(PolicySettings)(policy) };
  for (const key of ["placement", "overcommit"] as const) {
    const { name } = policy[key];
    const byName = Schema.decodeUnknownSync(PolicySettings)({ [key]: { name } })[key];
    if (isDeepStrictEqual(byName, policy[key])) all[key] = { name };
  }
  return all;
}

/** A setting that came after the recording takes its default. */
function completed(recorded: unknown, usual: unknown): unknown {
  if (!isRecord(recorded) || !isRecord(usual)) return recorded ?? usual;
  if (recorded.name !== usual.name) return recorded;
  const filled = Object.entries(usual).map(([key, it]) => [key, completed(recorded[key], it)]);
  return { ...recorded, ...Object.fromEntries(filled) };
}

function checked(recorded: unknown, place: string): PolicySettings {
  const whole = completed(recorded, Schema.decodeSync(PolicySettings)({}));
  return Either.getOrElse(Schema.validateEither(PolicySettings)(whole), () =>
    refuseAt(place, "this dsec cannot read the recorded policy; give one with --config"),
  );
}

export type PolicyChooser = (recorded: unknown, place: string) => PolicySettings;

export function policyChooser({ config, set = [] }: PolicyChange): PolicyChooser {
  const fromFile =
    config === undefined ? null : resolvedPolicy(loadConfig(AnyFileWithPolicy, { file: config }));
  return (recorded, place) => {
    const policy = fromFile ?? checked(recorded, place);
    if (set.length === 0) return policy;
    const value = { policy: written(policy) };
    return resolvedPolicy(loadConfig(OnlyPolicy, { value, overrides: set }));
  };
}
