import { readFileSync } from "node:fs";
import { join } from "node:path";
import { beforeEach, expect, it } from "vitest";
import { readOpenbNodes } from "../../src/sim/trace/formats/openb.ts";
import { writeTrace } from "../../src/sim/trace/write.ts";
import { folderWith, read } from "./helpers.ts";

const root = process.env["DSEC_TRACES"] ?? "";

beforeEach(({ skip }) => {
  skip(root === "", "set DSEC_TRACES to a folder of the public traces; see docs/traces.md");
});

const sum = (values: readonly number[]): number => values.reduce((a, b) => a + b, 0);

it.each([
  ["agentcgroup", "agentcgroup", 191, 0],
  ["alibaba-openb-2023", "openb", 8152, 12_901_761],
  ["azure-functions-2021", "azure-functions", 199, 1200],
  ["azure-vm-2017", "azure-vm", 10, 2_290_500],
  ["swf", "swf", 309_953, 7_948_936],
])("%s is detected, and converts without loss", async (folder, format, rowCount, spanSeconds) => {
  const trace = await read(join(root, folder));
  expect(trace).toMatchObject({ format, rowCount });
  expect(Math.round(trace.spanSeconds)).toBe(spanSeconds);
  const copy = join(folderWith(), "copy.csv.gz");
  await writeTrace(copy, [trace.rows]);
  // As text, because a deep comparison of this many rows takes far longer.
  expect(JSON.stringify((await read(copy)).rows) === JSON.stringify(trace.rows)).toBe(true);
});

it("AgentCgroup's curves agree with its own cpu_cores column and published duty", async () => {
  const { rows } = await read(join(root, "agentcgroup"));
  const spans = rows.flatMap(({ use = [], durationSeconds }) =>
    use.map((it, at) => ({
      ...it,
      seconds: (use[at + 1]?.atSeconds ?? durationSeconds) - it.atSeconds,
    })),
  );
  const samples = readFileSync(join(root, "agentcgroup/samples.csv"), "utf8")
    .trim()
    .split("\n")
    .slice(1)
    .map((line) => line.split(",").map(Number));
  const listedCpuSeconds = sum(
    samples.map(([, at, , , cores], i) => (at === 0 ? 0 : cores! * (at! - samples[i - 1]![1]!))),
  );
  const cpuSeconds = (some: typeof spans): number =>
    sum(some.map((it) => (it.seconds * it.cpuMilli) / 1000));
  const seconds = (some: typeof spans): number => sum(some.map((it) => it.seconds));
  const idle = spans.filter((it) => it.idle);

  expect(cpuSeconds(spans) / listedCpuSeconds).toBeCloseTo(1, 2);
  expect(seconds(spans.filter((it) => it.cpuMilli > 500)) / seconds(spans)).toBeCloseTo(0.06, 2);
  expect(cpuSeconds(idle) / seconds(idle)).toBeCloseTo(0.025, 2);
});

it("openb's node list has 1,523 nodes and 6,212 GPUs", async () => {
  const pools = await readOpenbNodes(join(root, "alibaba-openb-2023/openb_node_list_all_node.csv"));
  expect(sum(pools.map((it) => it.count))).toBe(1523);
  expect(sum(pools.map((it) => it.count * it.gpuMilli))).toBe(6_212_000);
});
