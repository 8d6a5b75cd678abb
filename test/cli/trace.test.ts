import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { beforeEach, describe, expect, it, onTestFinished, vi } from "vitest";
import { bin, folderWith, simJson, succeed } from "./bin.ts";

const scenario = `cluster: { nodes: 2, cpu: 1000 }
workload: { generator: { period: 10m, jobs: [{ count: 2, size: 100, lifetime: { mean: 1m } }] } }
policy: { overcommit: none }
costs: ideal
`;

it("a generated trace replays as the scenario that it came from", async () => {
  const folder = folderWith({ "day.yaml": scenario });
  await succeed(folder, bin, "trace", "generate", "day.yaml", "--out", "day.jsonl.gz");
  const stats = JSON.parse(await succeed(folder, bin, "trace", "stats", "day.jsonl.gz", "--json"));
  const direct = await simJson(folder, "day.yaml");
  const replayed = await simJson(folder, "day.yaml", "--trace", "day.jsonl.gz");
  expect(stats).toMatchObject({ rows: 200, peakConcurrent: direct.peakConcurrent });
  expect(replayed.scenario.workload).toContain("day.jsonl.gz");
  expect(replayed.sandboxes).toEqual(direct.sandboxes);
  expect(replayed.lifetimeSeconds.mean).toBeCloseTo(direct.lifetimeSeconds.mean, 3);
});

it.each(["SIGINT", "SIGTERM"])("%s leaves the old file and no partial one", async (signal) => {
  const folder = folderWith({ "day.csv": "old" });
  const endless = ["--set", "workload.generator.repeat=50000"];
  const child = spawn(bin, ["trace", "generate", ...endless, "--out", "day.csv"], { cwd: folder });
  onTestFinished(() => void child.kill("SIGKILL"));
  const exit = once(child, "exit");
  await vi.waitFor(() => expect(readdirSync(folder)).toHaveLength(2), { timeout: 60_000 });
  child.kill(signal);
  expect(await exit).toEqual([null, signal]);
  expect(readdirSync(folder)).toEqual(["day.csv"]);
  expect(readFileSync(join(folder, "day.csv"), "utf8")).toBe("old");
});

describe("public traces", () => {
  const traces = process.env.DSEC_TRACES ?? "";
  beforeEach(({ skip }) => {
    skip(traces === "", "set DSEC_TRACES to a folder of the public traces; see docs/traces.md");
  });

  // Few nodes, because an idle node's samples cost time too.
  const resample = "workload.resample={sandboxes: 300, concurrent: 100}";
  it.each([
    { trace: "agentcgroup", rows: 191, set: [] },
    { trace: "agentcgroup", rows: 300, set: [resample, "detail=calls"] },
    { trace: "alibaba-openb-2023", rows: 8152, set: ["cluster.gpus=200"] },
    { trace: "azure-functions-2021", rows: 199, set: [] },
    { trace: "azure-vm-2017", rows: 10, set: [] },
    { trace: "swf", rows: 309_953, set: [] },
  ])("$trace completes $rows sandboxes", async ({ trace, rows, set }) => {
    const quick = ["cluster={nodes: 1, cpu: 2000, memory: 16TiB}", ...set];
    const flags = quick.flatMap((it) => ["--set", it]);
    const { sandboxes } = await simJson(traces, "--trace", trace, ...flags);
    expect(sandboxes).toMatchObject({ requested: rows, completed: rows });
  });
});
