import { readFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { expect, it } from "vitest";
import { dsec, folderWith, simJson } from "./bin.ts";

// On four cores the third row finds no room, and the fourth arrives just as the first leaves.
const trace =
  "arrival,duration,cpu,memory\n0,10,2,4096\n0.5,30,1.5,512\n1,5,1,512\n10,20,2.5,2048\n";
const scenario = `seed: 1
cluster: { nodes: 1, cpu: 4, memory: 16GiB }
workload: { trace: day.csv.gz }
policy: { placement: power-of-k, overcommit: none, queueTimeout: 0s }
costs: ideal
slo: { rejected: 0 }
`;
const files = { "day.yaml": scenario, "day.csv.gz": gzipSync(trace) };

it("prints the documented fields of a minimal scenario, and its notes on stderr", async () => {
  const { code, out, err } = await dsec(folderWith(files), "sim", "day.yaml", "--json");
  const result = JSON.parse(out);
  expect(code).toBe(0);
  expect(result).toMatchObject({
    sandboxes: { requested: 4, started: 3, completed: 3, rejected: 1, killed: 0, lost: 0 },
    peakConcurrent: 2,
    peakCreatesPerSecond: 2,
    lifetimeSeconds: { mean: 20, p50: expect.closeTo(20, 1), p99: expect.closeTo(30, 1) },
    startLatencySeconds: { p50: 0, p99: 0 },
    slo: [{ name: "rejected", measured: 1, met: false }],
    events: expect.any(Number),
    wallSeconds: expect.any(Number),
    decisionDigest: expect.stringMatching(/^[0-9a-f]{16}$/),
  });
  expect(result).not.toHaveProperty("timeline");
  expect(err).toContain("note: Rows without measured use");
});

it("takes flags in any order and either spelling, and a later --set wins", async () => {
  const before = ["--set=cluster.nodes=9", "--seed=7", "--set", "name=mine", "--timeline"];
  const after = ["--set", "cluster.nodes=2"];
  const result = await simJson(folderWith(files), ...before, "day.yaml", ...after);
  expect(result.scenario).toMatchObject({ name: "mine", seed: 7, nodes: 2 });
  expect(result.nodes).toHaveLength(2);
  expect(Math.max(...result.timeline.concurrent)).toBe(3);
});

it("finds a scenario's trace and costs beside it, and --trace in the working folder", async () => {
  const folder = folderWith({
    "plans/day.yaml": scenario.replace("ideal", "slow.yaml"),
    "plans/slow.yaml": "name: ideal\ncontainer: { start: 2s }\n",
    "plans/day.csv.gz": gzipSync(trace),
    "day.csv.gz": gzipSync("arrival,duration,cpu,memory\n0,1,1,1\n"),
  });
  const beside = await simJson(folder, "plans/day.yaml");
  expect(beside.sandboxes.requested).toBe(4);
  expect(beside.startLatencySeconds.mean).toBeCloseTo(2, 3);
  const flagged = await simJson(folder, "plans/day.yaml", "--trace", "day.csv.gz");
  expect(flagged.sandboxes.requested).toBe(1);
});

it("decides alike for a scenario and a trace as people save them", async () => {
  const folder = folderWith({
    ...files,
    "messy.yaml": [
      "\uFEFFCluster:",
      '\tNodes: "1"',
      "\tCPU: 4000m",
      "\tmemory: 16 G",
      "workload: { trace: “my day.csv” }",
      "policy: { placement: Power_Of_K, overcommit: None, queue-timeout: 0 }",
      "costs: Ideal",
    ].join("\r\n"),
    "my day.csv": [
      "\uFEFFSandboxes in January",
      "Arrival;Duration;CPU;Memory",
      "2025-01-31 09:30:10;20;2,5;2 GiB",
      "",
      "2025-01-31 09:30:00;10;2;4G",
      "2025-01-31 09:30:01;5;1;512Mi",
      "2025-01-31 09:30:00.5;30;1500m;512",
    ].join("\r\n"),
  });
  const [clean, messy] = [await simJson(folder, "day.yaml"), await simJson(folder, "messy.yaml")];
  expect(messy.decisionDigest).toBe(clean.decisionDigest);
  expect(messy.resources).toEqual(clean.resources);
});

it("prints a summary, and writes a report of the same run", async () => {
  const folder = folderWith(files);
  const { out, err } = await dsec(folder, "sim", "day.yaml", "--report", "day.html");
  const report = readFileSync(join(folder, "day.html"), "utf8");
  expect(out).toContain("4 requested");
  expect(err).toBe("Wrote day.html\n");
  expect(report).toMatch(/^<!doctype html>/i);
  expect(report).toContain(/Digest +(\w+)/.exec(out)[1]);
});

it.each([
  ["sim key.yaml", /^key\.yaml:3: .*nodse.*did you mean "?nodes/],
  ["sim --trace row.csv", /row\.csv:3: cpu: .*"many"/],
  ["sim absent.yaml", /^absent\.yaml: no such file/],
  ["sim row.csv", /give it as --trace row\.csv/],
  ["sim mine.ts", /give it as --set policy\.module=mine\.ts/],
  ["sim --set policy.placement=randon", /^--set policy\.placement=randon: .*did you mean random/],
  ["sim --seed x", /^--seed x: expected a whole number/],
  ["trace generate --seed=-1", /^--seed -1: expected a whole number/],
  ["sim --trace row.csv --format cvs", /^--format cvs: .*did you mean csv/],
  ["sim --report absent/day.html", /^--report absent\/day\.html: its folder does not exist/],
  ["sim --timeline", /^--timeline needs --json/],
  ["sim --jsno", /^unknown flag --jsno; did you mean --json\?/],
])("refuses dsec %s", async (line, message) => {
  const folder = folderWith({
    "key.yaml": "seed: 1\ncluster:\n  nodse: 3\n",
    "row.csv": "arrival,duration,cpu,memory\n0,1,1,1\n0,1,many,1\n",
  });
  expect(await dsec(folder, ...line.split(" "))).toEqual({
    code: 2,
    out: "",
    err: expect.stringMatching(message),
  });
});
