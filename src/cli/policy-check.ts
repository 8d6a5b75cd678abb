import { basename, extname } from "node:path";
import { Worker } from "node:worker_threads";
import type { PolicyCheck, PolicyCheckOptions } from "../lab/kit/check-policy.ts";
import { describeCheck, warningsOn } from "../lab/kit/text.ts";
import {
  define,
  flag,
  jsonFlag,
  operand,
  repeated,
  UsageError,
  wholeBetween,
} from "./definition.ts";
import { exitCodes } from "./failure.ts";
import type { Reply } from "./policy-worker.ts";
import { printJson, printLines, say } from "./print.ts";

const loadWithinMs = 15_000;
const heapLimitMiB = 1024;

const inputs = {
  module: operand("MODULE", "A TypeScript or JavaScript file that exports policies."),
  runs: wholeBetween(
    flag("--runs", "N", "How many scenarios to generate. Default 100."),
    1,
    1_000_000,
  ),
  seed: wholeBetween(flag("--seed", "N", "The seed of the scenarios. Default 1."), 0, 2 ** 32 - 1),
  set: repeated(
    flag("--set", "PATH=VALUE", "Change one setting of every scenario. May be repeated."),
  ),
  skip: repeated(flag("--skip", "INVARIANT", "Leave out an invariant. May be repeated.")),
  out: flag("--out", "FILE.yaml", "For a failure's shrunk scenario. Default NAME.failure.yaml."),
  json: jsonFlag,
};

/** Resolves to text if the module ended the thread once it had loaded. */
function checkInThread(
  options: PolicyCheckOptions & { module: string },
): Promise<PolicyCheck | string> {
  const worker = new Worker(new URL("./policy-worker.js", import.meta.url), {
    workerData: options,
    stdout: true,
    resourceLimits: { maxOldGenerationSizeMb: heapLimitMiB },
  });
  // What a policy prints must not spoil the JSON.
  worker.stdout.pipe(process.stderr, { end: false });
  let timer: NodeJS.Timeout | undefined;
  let hasLoaded = false;
  return new Promise<PolicyCheck | string>((resolve, reject) => {
    const giveUp = (cause: string): void => {
      if (hasLoaded) resolve(`${options.module}: the check ended early: ${cause}`);
      else reject(new UsageError(`${options.module}: cannot load this: ${cause}`));
    };
    worker.on("message", (reply: Reply) => {
      clearTimeout(timer);
      if ("check" in reply) resolve(reply.check);
      else if ("refusal" in reply) reject(new UsageError(reply.refusal));
      else if (reply.stage === "running") hasLoaded = true;
      else timer = setTimeout(giveUp, loadWithinMs, `it took over ${loadWithinMs / 1000} s`);
    });
    worker.on("error", (error: unknown) => giveUp(String((error as Error | null)?.stack ?? error)));
    worker.on("exit", (code) => giveUp(`it exited with code ${code}`));
  }).finally(() => {
    clearTimeout(timer);
    void worker.terminate();
  });
}

export const policyCheck = define(inputs, async ({ json, out, ...options }) => {
  const name = basename(options.module, extname(options.module));
  const check = await checkInThread({ ...options, out: out ?? `${name}.failure.yaml` });
  if (typeof check === "string" || check.failure !== undefined)
    process.exitCode = exitCodes.failure;
  if (typeof check === "string") return say(check);
  if (json) printJson(check);
  else printLines(describeCheck(check));
  for (const warning of warningsOn(check)) say(`warning: ${warning}`);
});
