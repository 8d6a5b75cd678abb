/** `npm run bench [-- --ten-days]`. Run it on an otherwise idle machine. */
import { execFileSync, spawnSync } from "node:child_process";
import { cpus } from "node:os";
import { parseArgs } from "node:util";
import type { SimulationResult } from "../src/sim/result.ts";
import { bareEventsPerSecond } from "./bare-heap.ts";
import { placementsPerSecond } from "./placements.ts";
import { show, showAtLeast, showAtMost, showWithin } from "./show.ts";
import { simpyEventsPerSecond, simpyVersion } from "./simpy.ts";

const timers = 380_000;
const { values: flags } = parseArgs({ options: { "ten-days": { type: "boolean" } } });

/** The garbage collector's threads would otherwise borrow other cores. */
const oneCore =
  spawnSync("taskset", ["-c", "0", "true"]).status === 0 ? ["taskset", "-c", "0"] : [];

interface Timed {
  readonly result: SimulationResult;
  /** Of the whole process, start-up included. */
  readonly seconds: number;
}

function simulateDays(days: number): Timed {
  const sim = ["dist/cli/main.js", "sim", "scenarios/dsec-day.yaml", "--json"];
  const [program, ...args] = [
    ...oneCore,
    process.execPath,
    ...sim,
    "--set",
    `workload.generator.repeat=${days}`,
  ];
  const beganAtMs = performance.now();
  const output = execFileSync(program, args, {
    encoding: "utf8",
    stdio: ["ignore", "pipe", "inherit"],
  });
  return {
    result: JSON.parse(output) as SimulationResult,
    seconds: (performance.now() - beganAtMs) / 1000,
  };
}

const pinning = oneCore.length > 0 ? "the day on one core" : "not pinned: no taskset";
console.log(`${cpus()[0]?.model}, Node ${process.versions.node}, ${pinning}\n`);

// Before and after the day, since a shared machine's speed drifts.
const bareBefore = bareEventsPerSecond(timers, 10_000_000);
const day = simulateDays(1);
const bare = (bareBefore + bareEventsPerSecond(timers, 10_000_000)) / 2;
const simpy = simpyEventsPerSecond(timers, 1_000_000);
const { sandboxes, lifetimeSeconds } = day.result;

show("Bare heap loop, events/s", bare);
show(
  `Bare SimPy ${simpyVersion} loop, events/s`,
  typeof simpy === "string" ? `skipped: ${simpy}` : simpy,
);
show("The day, events/s", day.result.events / day.seconds);
showAtMost("The day, seconds", day.seconds, 60);
showAtMost("The day, peak RSS in MiB", day.result.peakRssMiB, 1024);
showAtMost("The day, bare heap events per sandbox", (day.seconds * bare) / sandboxes.requested, 30);
if (typeof simpy === "number")
  show("The day, bare SimPy events per sandbox", (day.seconds * simpy) / sandboxes.requested);
showAtLeast("The core alone, placements/s", placementsPerSecond(timers, 4), 500_000);

console.log("\nSimulated, against the paper:");
showWithin("Sandboxes", sandboxes.started, 3_000_000, 0.05);
showWithin("Peak concurrent", day.result.peakConcurrent, 380_000, 0.1);
showAtLeast("Starts in the best second", day.result.peakCreatesPerSecond, 5000);
showWithin("Lifetime p50, minutes", lifetimeSeconds.p50 / 60, 17.4, 0.1);
showWithin("Lifetime p99, minutes", lifetimeSeconds.p99 / 60, 231.5, 0.1);

if (flags["ten-days"] === true) {
  const ten = simulateDays(10);
  console.log("");
  show("Ten days, sandboxes", ten.result.sandboxes.started);
  show("Ten days, peak concurrent", ten.result.peakConcurrent);
  show("Ten days, times the day's seconds", ten.seconds / day.seconds, "about 10");
  showAtMost("Ten days, peak RSS in MiB", ten.result.peakRssMiB, 1024);
}
