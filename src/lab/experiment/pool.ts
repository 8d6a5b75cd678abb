/** Runs tasks in child processes: one each, so that a crash or a leak touches no other run. */
import { fork } from "node:child_process";
import { fileURLToPath } from "node:url";
import { formatDuration } from "../format.ts";
import { heapGrowthFlag } from "../../sim/heap.ts";
import type { Measurement } from "./measure.ts";
import type { Run } from "./sweep.ts";

export type Order = Pick<Run, "task" | "seed"> & { readonly storeFolder: string };
export type Outcome = { readonly measurement: Measurement } | { readonly failure: string };
export type Reply = Outcome | { readonly share: number };

export interface PoolOptions {
  readonly jobs: number;
  readonly workingFolder: string;
  /** Absolute. */
  readonly storeFolder: string;
  readonly timeoutMs: number | undefined;
  /** From 0 to 1. */
  readonly onShare: (run: Run, share: number) => void;
  /** If it throws, the other runs are killed. */
  readonly onOutcome: (run: Run, outcome: Outcome) => void;
}

const childModule = fileURLToPath(new URL("./child.js", import.meta.url));
const maxFailureLength = 2000;

function runInChild(run: Run, options: PoolOptions, running: Set<() => void>): Promise<Outcome> {
  return new Promise((resolve) => {
    const child = fork(childModule, [String(process.pid)], {
      cwd: options.workingFolder,
      execArgv: [heapGrowthFlag],
      serialization: "advanced",
      stdio: ["ignore", "ignore", "pipe", "ipc"],
    });
    const kill = (): void => void child.kill("SIGKILL");
    const { timeoutMs, storeFolder } = options;
    const giveUp = (afterMs: number): void =>
      settle({ failure: `it did not end within the timeout of ${formatDuration(afterMs / 1000)}` });
    const timer = timeoutMs === undefined ? undefined : setTimeout(giveUp, timeoutMs, timeoutMs);
    const settle = (outcome: Outcome): void => {
      clearTimeout(timer);
      running.delete(kill);
      kill();
      resolve(outcome);
    };
    running.add(kill);
    let lastWords = "";
    child.stderr?.setEncoding("utf8").on("data", (text: string) => {
      lastWords = (lastWords + text).slice(-maxFailureLength);
    });
    child.on("message", (reply: Reply) => {
      if ("share" in reply) options.onShare(run, reply.share);
      else if ("failure" in reply) settle({ failure: reply.failure.slice(0, maxFailureLength) });
      else settle(reply);
    });
    child.on("error", (error) => settle({ failure: `its process failed: ${error.message}` }));
    child.on("close", (code, signal) => {
      const end = signal === null ? `exited with code ${code}` : `was ended by ${signal}`;
      const hint = signal === "SIGKILL" ? "; if memory ran out, lower --jobs" : "";
      settle({ failure: `its process ${end}${hint}\n${lastWords}`.trimEnd() });
    });
    // A child that is already gone is reported by `close`, which knows why.
    const order: Order = { task: run.task, seed: run.seed, storeFolder };
    if (child.connected) child.send(order, () => undefined);
  });
}

export async function runAll(runs: readonly Run[], options: PoolOptions): Promise<void> {
  const waiting = runs.toReversed();
  const running = new Set<() => void>();
  let stopped = false;
  const stop = (): void => {
    stopped = true;
    for (const kill of running) kill();
  };
  const work = async (): Promise<void> => {
    for (let run = waiting.pop(); run !== undefined; run = waiting.pop()) {
      const outcome = await runInChild(run, options, running);
      if (stopped) return;
      options.onOutcome(run, outcome);
    }
  };
  // First, as a listener that dies of a signal lets no later one run.
  process.prependListener("exit", stop);
  try {
    await Promise.all(Array.from({ length: options.jobs }, work));
  } finally {
    process.off("exit", stop);
    stop();
  }
}
