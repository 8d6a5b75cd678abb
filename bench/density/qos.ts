/** A latency-sensitive task on one core, beside load that is or is not marked best-effort. */
import { setTimeout as sleep } from "node:timers/promises";
import type { Qos } from "../../src/core/model.ts";
import { ignore } from "../../src/runtime/promises.ts";
import { type BoundedNode, image, withNode } from "./node.ts";
import { play, type Step } from "./player.ts";
import { percentile } from "./search.ts";

const step: Step = { memoryMiB: 0, workMs: 5, busyMs: 0, waitMs: 5 };
const settleMs = 300;

interface Load {
  readonly name: string;
  readonly sandboxes: number;
  /** The share of the time for which each would work, if it were alone. */
  readonly duty: number;
}

const loads: readonly Load[] = [
  { name: "25% of the core", sandboxes: 1, duty: 0.25 },
  { name: "50%, in 2", sandboxes: 2, duty: 0.25 },
  { name: "100%, in 2", sandboxes: 2, duty: 0.5 },
  { name: "400%, in 4", sandboxes: 4, duty: 1 },
  { name: "800%, in 8", sandboxes: 8, duty: 1 },
];

/** Periods differ, so that no load keeps in step with the task or another. */
function stepsOfLoad({ duty }: Load, index: number): Step[] {
  const periodMs = 67 + 6 * index;
  const one = { ...step, workMs: duty * periodMs, waitMs: (1 - duty) * periodMs };
  return Array.from({ length: 5000 }, () => one);
}

async function measure(
  node: BoundedNode,
  steps: number,
  beside?: { readonly load: Load; readonly qos: Qos },
): Promise<string> {
  const { dsec, core } = node;
  const task = await dsec.create({ image, cpu: 1, qos: "latency-sensitive" });
  const others =
    beside === undefined
      ? []
      : await dsec.createMany(beside.load.sandboxes, { image, cpu: 1, qos: beside.qos });
  let hasLoadEnded = false;
  const playing = others.map(async (box, at) => {
    await play(box, stepsOfLoad(beside!.load, at), core).catch(ignore);
    hasLoadEnded = true;
  });
  await sleep(settleMs);
  const [startMs, before] = [performance.now(), node.read()];
  const timesMs = await play(task, Array<Step>(steps).fill(step), core);
  const loadMs = node.read().cpuMs - before.cpuMs - steps * step.workMs;
  const loadShare = Math.max(0, loadMs) / (performance.now() - startMs);
  if (hasLoadEnded) throw new Error("the load ended before the task");
  await dsec.removeMany({ all: true });
  await Promise.all(playing);
  const latenciesMs = timesMs.map((it) => it - step.waitMs);
  const cells = [0.5, 0.99].map((it) => percentile(latenciesMs, it).toFixed(2));
  return [...cells, `${Math.round(100 * loadShare)}%`].map((it) => it.padStart(10)).join("");
}

export function measureQos(root: string, steps: number, set: readonly string[]): Promise<void> {
  return withNode(root, { set: ["node.cpu=1", ...set], isOneCore: true }, async (node) => {
    const row = (name: string, cells: string): void => console.log(name.padEnd(32) + cells);
    console.log(`${steps} steps of ${step.workMs} ms, from when each is due until it is done\n`);
    row("Load", ["p50, ms", "p99, ms", "load got"].map((it) => it.padStart(10)).join(""));
    row("None", await measure(node, steps));
    for (const load of loads) {
      for (const qos of ["latency-sensitive", "best-effort"] as const) {
        const name = `${load.name}, ${qos === "best-effort" ? "with" : "without"} QoS`;
        row(name, await measure(node, steps, { load, qos }));
      }
    }
    row("None, again", await measure(node, steps));
  });
}
