import { existsSync, mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import type { PolicyChanged, PolicyVersion } from "../sdk/api/policy.ts";
import { Dsec } from "../sdk/client.ts";
import type { Policy } from "../sdk/policy.ts";
import { define, flag, jsonFlag, optionalOperand, parsed, refuse } from "./definition.ts";
import { type Parameter, repeated, toggle } from "./definition.ts";
import { exitCodes } from "./failure.ts";
import { changeLines, formatTrial, membersOf, standingOf, statusRows } from "./policy-text.ts";
import { untilFollowed } from "./policy-wait.ts";
import { formatTime, printJson, printLines, printList, printRows, say } from "./print.ts";

const changeInputs = { note: flag("--note", "TEXT", "For the history."), json: jsonFlag };

function versionOperand(description: string): Parameter<number | undefined> {
  return parsed(
    optionalOperand("VERSION", description),
    "a number from dsec policy history",
    (it) => (/^[1-9]\d{0,8}$/.test(it) ? Number(it) : undefined),
  );
}

/** It fails if a gateway or an edge within reach does not run what it should. */
async function change(json: boolean, make: (it: Policy) => Promise<PolicyChanged>): Promise<void> {
  const { policy } = new Dsec();
  const changed = await make(policy);
  const status = await untilFollowed(policy, "within reach");
  if (json) printJson({ ...changed, status });
  else printLines(changeLines(changed, status));
  if (membersOf(status).some((it) => it.following && it.following.version !== it.wanted)) {
    process.exitCode = exitCodes.failure;
  }
}

const applyInputs = {
  file: optionalOperand("FILE", "A scenario or a configuration. By default, the policy in force."),
  set: repeated(
    flag(
      "--set",
      "PATH=VALUE",
      "Change a setting, such as policy.queueTimeout=5m. May be repeated.",
    ),
  ),
  edges: repeated(flag("--edges", "NAME,...", "Try it on these edges first, by name or number.")),
  ...changeInputs,
};

export const policyApply = define(applyInputs, ({ file, set, edges: lists, note, json }) =>
  change(json, async (policy) => {
    const { readWantedPolicy } = await import("./policy-input.ts");
    const edges = lists.flatMap((it) => it.split(",")).map((it) => it.trim());
    // An unset shell variable must not turn a trial into a change of the whole cluster.
    if (edges.includes("")) refuse("--edges: expected names or numbers, with commas between them");
    const wanted = await readWantedPolicy(policy, file, set);
    return policy.apply({ ...wanted, note, edges: edges.length > 0 ? edges : undefined });
  }),
);

export const policyPromote = define(
  { force: toggle("--force", "Even if an edge could not take it."), ...changeInputs },
  ({ json, ...request }) => change(json, (policy) => policy.promote(request)),
);

export const policyRollback = define(
  { to: versionOperand("By default, end the trial or undo the last change."), ...changeInputs },
  ({ json, ...request }) => change(json, (policy) => policy.rollback(request)),
);

export const policyStatus = define({ json: jsonFlag }, async ({ json }) => {
  const status = await new Dsec().policy.status();
  if (json) return printJson(status);
  printLines([standingOf(status)]);
  printRows(statusRows(status));
});

export const policyHistory = define({ json: jsonFlag }, async ({ json }) => {
  printList(await new Dsec().policy.history(), json, {
    WHEN: (it) => formatTime(it.atMs),
    ACTION: (it) => it.action,
    "IN FORCE": (it) => String(it.version),
    BY: (it) => it.author,
    NOTE: (it) => [it.trial && formatTrial(it.trial), it.note].filter(Boolean).join("; "),
  });
});

async function yamlOf({ version, atMs, author, policy }: PolicyVersion): Promise<string> {
  const { stringify } = await import("yaml");
  const origin = `# Version ${version}, made at ${formatTime(atMs)} by ${author}.`;
  return `${origin}\n${stringify({ policy }, { lineWidth: 0 })}`;
}

async function save(shown: PolicyVersion, folder: string): Promise<void> {
  const { unpackModule } = await import("../runtime/policy/module-files.ts");
  try {
    if (existsSync(folder) && readdirSync(folder).length > 0) throw new Error("it is not empty");
    mkdirSync(folder, { recursive: true });
    if (shown.module !== null) unpackModule(shown.module, resolve(folder));
    writeFileSync(join(folder, "policy.yaml"), await yamlOf(shown));
  } catch (error) {
    refuse(`--out ${folder}: ${(error as Error).message}`);
  }
  printLines([join(folder, "policy.yaml")]);
}

const showInputs = {
  version: versionOperand("By default, the one in force."),
  out: flag("--out", "DIR", "Write policy.yaml and the module's files into this new folder."),
  json: jsonFlag,
};

export const policyShow = define(showInputs, async ({ version, out, json }) => {
  if (json && out !== undefined) refuse("give --json or --out, not both");
  const { policy } = new Dsec();
  const shown = await policy.version(version ?? (await policy.status()).version);
  if (json) return printJson(shown);
  if (out !== undefined) return save(shown, out);
  printLines((await yamlOf(shown)).trimEnd().split("\n"));
  if (shown.module !== null) say("It has a module, whose files --out DIR writes too.");
});
