/** Reads the policy to apply: from a file, or else the one in force, with `--set` on top. */
import * as Schema from "effect/Schema";
import { statSync } from "node:fs";
import { loadConfig } from "../config/load.ts";
import { parseOverride } from "../config/overrides.ts";
import { loadNamedModule, loadPolicyModule } from "../config/policy-module.ts";
import { closestName } from "../config/suggest.ts";
import { PolicySettings } from "../core/settings.ts";
import { blockOf, settingsOf } from "../runtime/policy/block.ts";
import { packModule } from "../runtime/policy/module-files.ts";
import { AnyFileWithPolicy, policyChooser } from "../runtime/recording/policy-change.ts";
import type { ApplyRequest } from "../sdk/api/policy.ts";
import type { Policy } from "../sdk/policy.ts";
import { refuse } from "./definition.ts";
import { refuseModule } from "./scenario-input.ts";

type Wanted = Pick<ApplyRequest, "policy" | "module" | "ifRevision">;

const AnyFile = Schema.Struct(
  { policy: Schema.optional(PolicySettings) },
  { key: Schema.String, value: Schema.Unknown },
);

/** A scenario without a block was simulated under the defaults. Any other such file is a slip. */
function checkHasBlock(file: string): void {
  const { policy, ...rest } = loadConfig(AnyFile, { file }).value;
  if (policy !== undefined) return;
  const slip = Object.keys(rest).find((key) => closestName(key, ["policy"]) !== undefined);
  if (slip !== undefined) refuse(`${file}: unknown key ${slip}; did you mean policy?`);
  if ("workload" in rest) return;
  refuse(`${file}: it has no policy block; write "policy: {}" for the simulator's defaults`);
}

async function fromFile(file: string, set: readonly string[]): Promise<Wanted> {
  const loaded = loadConfig(AnyFileWithPolicy, { file, overrides: set });
  // A pipe cannot be read again.
  if (statSync(file).isFile()) checkHasBlock(file);
  const module = await loadNamedModule(loaded);
  return { policy: blockOf(loaded.value.policy), module: module && packModule(module) };
}

async function fromCluster(cluster: Policy, set: readonly string[]): Promise<Wanted> {
  const { version, revision: ifRevision } = await cluster.status();
  const current = await cluster.version(version);
  const base = settingsOf({ ...current.policy, module: undefined });
  const settings = policyChooser({ set })(base, `version ${version}`);
  const policy = blockOf(settings);
  if (settings.module !== undefined) {
    return { policy, module: packModule(await loadPolicyModule(settings.module)), ifRevision };
  }
  const dropsModule = set.some((it) =>
    /^policy(\.module)?$/i.test(parseOverride(it).steps.join(".")),
  );
  return { policy, module: dropsModule ? undefined : (current.module ?? undefined), ifRevision };
}

export function readWantedPolicy(
  cluster: Policy,
  file: string | undefined,
  set: readonly string[],
): Promise<Wanted> {
  const stray = set.find((it) => parseOverride(it).steps[0]!.toLowerCase() !== "policy");
  if (stray !== undefined) refuse(`--set ${stray}: expected a path that begins with policy.`);
  refuseModule(file);
  if (file !== undefined) return fromFile(file, set);
  return set.length > 0 ? fromCluster(cluster, set) : refuse("give a FILE, or --set, or both");
}
