/** Loads a module apart first, so that one which exits, spins or fills the heap ends no daemon. */
import { mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { join } from "node:path";
import { Worker } from "node:worker_threads";
import type { ModuleFiles } from "../../sdk/api/policy.ts";
import { messageOf } from "../problem.ts";
import { within } from "../time.ts";
import { offerOwnPackage, unpackModule } from "./module-files.ts";

export const loadLimitMs = 15_000;
const maxHeapMiB = 256;
const threadFile = new URL("../../../dist/runtime/policy/probe-thread.js", import.meta.url);

async function loadApart(path: string): Promise<string | null> {
  const resourceLimits = { maxOldGenerationSizeMb: maxHeapMiB };
  const thread = new Worker(threadFile, { workerData: path, resourceLimits, execArgv: [] });
  const answer = new Promise<string | null>((resolve) => {
    thread.on("message", resolve);
    thread.on("error", (error) => resolve(`${path}: cannot load this: ${messageOf(error)}`));
    thread.on("exit", () => resolve(`${path}: it ends the process that loads it`));
  });
  const cause = await within(loadLimitMs, answer);
  void thread.terminate();
  return cause === undefined ? `${path}: it takes over ${loadLimitMs / 1000} s to load` : cause;
}

/** Why it does not load below `folder`, or null. Nothing of it is left there. */
export async function probeModule(module: ModuleFiles, folder: string): Promise<string | null> {
  mkdirSync(folder, { recursive: true });
  offerOwnPackage(folder);
  const own = mkdtempSync(join(folder, "probe-"));
  try {
    return (await loadApart(unpackModule(module, own)))?.replaceAll(`${own}/`, "") ?? null;
  } finally {
    rmSync(own, { recursive: true, force: true });
  }
}
