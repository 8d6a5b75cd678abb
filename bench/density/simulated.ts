/** What the simulator says of the same curves, on the benchmark's node and on a large one. */
import * as Effect from "effect/Effect";
import { join } from "node:path";
import { simulate } from "../../src/sim/api.ts";
import type { TraceRow } from "../../src/sim/trace/row.ts";
import { writeTrace } from "../../src/sim/trace/write.ts";
import { type Curve, request, secondsOf } from "./curves.ts";

// The other resource is so large that it never binds.
const plenty = { cpu: 100_000, memory: 2 ** 26 };
const cases = [
  { resource: "memory", sizes: [16 * 1024, 1536 * 1024], levels: [10, 12, 14, 16] },
  { resource: "cpu", sizes: [4, 32, 192], levels: [15, 20, 25, 30, 35] },
] as const;
const turns = 5;
const leastRollouts = 2000;

function rowOf(curve: Curve): TraceRow {
  const asked = { cpuMilli: 1000 * request.cores, memoryMiB: request.memoryMiB };
  return { arrivalSeconds: 0, durationSeconds: secondsOf(curve), ...asked, use: curve };
}

export async function simulateCurves(
  curves: readonly Curve[],
  folder: string,
  seed: number,
): Promise<void> {
  const trace = join(folder, "curves.csv");
  await writeTrace(trace, [curves.map(rowOf)]);
  const row = (...cells: (string | number)[]): void =>
    console.log(cells.map((it) => String(it).padStart(14)).join(""));
  console.log("Simulated, with the CPU and memory of requests overcommitted without limit\n");
  row("node", "overcommit", "p99 slowdown", "p99 start, s", "lost", "rollouts");
  for (const { resource, sizes, levels } of cases) {
    const each = resource === "cpu" ? request.cores : request.memoryMiB;
    for (const size of sizes) {
      for (const level of levels) {
        const concurrent = (level * size) / each;
        const sandboxes = Math.max(leastRollouts, turns * concurrent);
        const value = {
          ...{ seed, detail: "calls", costs: "ideal" },
          cluster: { nodes: 1, ...plenty, [resource]: size },
          workload: { trace, resample: { sandboxes, concurrent } },
          policy: { overcommit: { name: "static", ratio: 1000 } },
        };
        const result = await Effect.runPromise(simulate({ value }));
        row(
          resource === "cpu" ? `${size} cores` : `${size / 1024} GiB`,
          `${level}x`,
          result.slowdown.p99.toFixed(3),
          result.startLatencySeconds.p99.toFixed(1),
          sandboxes - result.sandboxes.completed,
          sandboxes,
        );
      }
    }
  }
}
