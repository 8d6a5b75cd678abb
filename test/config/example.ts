import * as Schema from "effect/Schema";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { afterAll } from "vitest";
import { type Loaded, loadConfig } from "../../src/config/load.ts";
import { InputError } from "../../src/core/errors.ts";
import {
  CpuMilli,
  DurationMs,
  integerBetween,
  SizeMiB,
  withDefault,
} from "../../src/core/fields.ts";

const Count = integerBetween(1, 1000);
const Labels = Schema.Record({ key: Schema.String, value: Schema.String });
const Nodes = Schema.Struct({
  nodes: withDefault(Count, 4),
  memory: withDefault(SizeMiB, "1GiB"),
  labels: withDefault(Labels, {}),
});
const Placement = Schema.Union(
  Schema.Struct({ name: Schema.Literal("random", "round-robin") }),
  Schema.Struct({ name: Schema.Literal("power-of-k"), k: withDefault(Count, 2) }),
  Schema.Struct({ module: Schema.String, options: Schema.optional(Schema.Unknown) }),
);
const Range = Schema.Struct({ min: CpuMilli, max: CpuMilli }).pipe(
  Schema.filter(({ min, max }) => min <= max || { path: ["max"], message: "must be at least min" }),
);
const Workload = Schema.Struct({
  trace: Schema.optional(Schema.String),
  cpu: withDefault(Schema.Union(CpuMilli, Range), { min: 1, max: 2 }),
  lifetime: withDefault(Schema.Union(DurationMs, Schema.NonEmptyArray(DurationMs)), "1m"),
  window: Schema.optional(Schema.Tuple(DurationMs, DurationMs)),
  weight: Schema.optional(Schema.Number.pipe(Schema.positive())),
});
const Policy = Schema.Struct({
  placement: withDefault(Placement, { name: "power-of-k", k: 5 }),
  queueTimeout: withDefault(DurationMs, "30s"),
  isolation: withDefault(Schema.Boolean, false),
  pause: withDefault(Schema.Literal("off", "when-idle"), "when-idle"),
});
const Costs = Schema.Struct({
  name: withDefault(Schema.Literal("default", "ideal"), "default"),
  start: withDefault(
    Schema.Struct({ container: withDefault(DurationMs, 1), vm: withDefault(DurationMs, 9) }),
    {},
  ),
  table: Schema.optional(Schema.String),
});
const Project = Schema.Struct({ share: withDefault(Count, 1) });

export const Example = Schema.Struct({
  seed: withDefault(Count, 1),
  cluster: withDefault(Schema.Union(Nodes, Schema.Array(Nodes)), {}),
  workload: withDefault(Workload, {}),
  policy: withDefault(Policy, {}),
  projects: withDefault(Schema.Record({ key: Schema.String, value: Project }), {}),
  costs: withDefault(Costs, {}),
});

export const folder = mkdtempSync(join(tmpdir(), "dsec-config-"));
afterAll(() => rmSync(folder, { recursive: true }));

export function save(name: string, content: string | Uint8Array): string {
  const file = join(folder, name);
  mkdirSync(dirname(file), { recursive: true });
  writeFileSync(file, content);
  return file;
}

export function load(
  content: string | Uint8Array,
  ...overrides: string[]
): Loaded<typeof Example.Type> {
  return loadConfig(Example, { file: save("a.yaml", content), overrides, includes: ["costs"] });
}

/** The message of the InputError, without the temporary folder. */
export function refusal(action: () => unknown): string {
  try {
    action();
  } catch (error) {
    if (error instanceof InputError) return error.message.replaceAll(`${folder}/`, "");
    throw error;
  }
  throw new Error("the input was accepted");
}
