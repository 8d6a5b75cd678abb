/** Loads a user's policies from the TypeScript or JavaScript file that `policy.module` names. */
import { createHash } from "node:crypto";
import { readFileSync, statSync } from "node:fs";
import { extname } from "node:path";
import { InputError } from "../core/errors.ts";
import { shown } from "../core/policies/faults.ts";
import type { OwnPolicies } from "../core/policies/types.ts";
import type { PolicySettings } from "../core/settings.ts";
import { maxFileBytes } from "./limits.ts";
import type { Loaded } from "./load.ts";
import { policiesIn } from "./policy-exports.ts";
import { moduleExtensions, moduleRunner, type PathImport } from "./policy-runner.ts";
import { decodeText } from "./text.ts";
import { refuse } from "./written.ts";

export interface PolicyModule {
  readonly path: string;
  /** Of this file's source, and not of those that it imports. */
  readonly hash: string;
  readonly policies: OwnPolicies;
  /** As it loaded, so each file comes before those that it imports. */
  readonly imports: readonly PathImport[];
}

type WithPolicy = Loaded<{ readonly policy: PolicySettings }>;

const modulePath = ["policy", "module"];

function readSource(path: string): string {
  try {
    const stats = statSync(path);
    if (!stats.isFile() || !moduleExtensions.includes(extname(path))) {
      refuse(path, `expected a file that ends in one of ${moduleExtensions.join(", ")}`);
    }
    if (stats.size > maxFileBytes) {
      refuse(path, `larger than ${maxFileBytes / 2 ** 20} MiB, the limit for a policy module`);
    }
    return decodeText(readFileSync(path));
  } catch (error) {
    if (error instanceof InputError) throw error;
    const { code, message } = error as NodeJS.ErrnoException;
    const isMissing = code === "ENOENT" || code === "ENOTDIR";
    return refuse(path, isMissing ? "no such file" : `cannot read this file: ${message}`);
  }
}

function refuseFailure(path: string, error: unknown): never {
  if (!(error instanceof Error)) refuse(path, `cannot load this: it threw ${shown(error)}`);
  // A syntax error has its place in the message, and any other in the stack.
  const line = /^\d+/.exec(`${error.message}\n${error.stack}`.split(`${path}:`)[1] ?? "")?.[0];
  const [summary = "", ...rest] = error.message.split("\n").map((it) => it.trim());
  const elsewhere = summary.startsWith("ParseError") && line === undefined ? rest : [];
  const cause = [summary, ...elsewhere].join(" ");
  return refuse(line === undefined ? path : `${path}:${line}`, `cannot load this: ${cause}`);
}

/** Runs the file at this absolute path, afresh each time. Rejects with an `InputError`. */
export async function loadPolicyModule(path: string): Promise<PolicyModule> {
  const source = readSource(path);
  // From the text in hand, so that the hash is of what runs.
  const imports: PathImport[] = [];
  const run = await moduleRunner(path, source, (it) => imports.push(it));
  let policies;
  try {
    policies = policiesIn(await run(), path);
  } catch (error) {
    if (error instanceof InputError) throw error;
    refuseFailure(path, error);
  }
  const hash = createHash("sha256").update(source.replaceAll("\r\n", "\n")).digest("hex");
  return { path, hash: hash.slice(0, 16), policies, imports: [...imports] };
}

/** The `policy:` block, with its module's path made absolute. */
export function resolvedPolicy({ value: { policy }, resolvePath }: WithPolicy): PolicySettings {
  if (policy.module === undefined) return policy;
  return { ...policy, module: resolvePath(modulePath, policy.module) };
}

/** The module that a configuration names, if any. An error also says where it was named. */
export async function loadNamedModule(loaded: WithPolicy): Promise<PolicyModule | undefined> {
  const { module } = resolvedPolicy(loaded);
  if (module === undefined) return undefined;
  return loadPolicyModule(module).catch((error: unknown) => {
    if (!(error instanceof InputError)) throw error;
    return refuse(`${loaded.placeOf(modulePath)}: policy.module`, error.message);
  });
}
