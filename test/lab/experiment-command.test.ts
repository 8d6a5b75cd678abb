import { spawn } from "node:child_process";
import { existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it, onTestFinished, vi } from "vitest";
import { bin, dsec, folderWith, simJson } from "../cli/bin.ts";

const scenario = "cluster: { nodes: 2 }\nworkload: { generator: { jobs: [{ size: 2 }] } }\n";
const head = "scenario: s.yaml\nmetrics: [lifetimeSeconds.mean]\n";
const patiently = { timeout: 60_000 };

async function experiment(folder, ...args) {
  const { out, ...rest } = await dsec(folder, "experiment", "e.yaml", "--json", ...args);
  return { ...rest, json: out && JSON.parse(out) };
}

/** `p.ts` is a policy that does `deed` when it is asked. */
function sweepWith(deed, arms) {
  return folderWith({
    "s.yaml": scenario,
    "e.yaml": `${head}seeds: 1\nfactors: { arm: { ${arms} } }`,
    "p.ts": `import * as fs from "node:fs";
      export const placement = { name: "p", sampleSize: 2, score() { ${deed}; return 0; } };`,
  });
}

function isRunning(pid) {
  try {
    return !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, "utf8"));
  } catch {
    return false;
  }
}

it("merges shards into what dsec sim gives, and names a missing one", async () => {
  const folder = folderWith({ "s.yaml": scenario, "e.yaml": `${head}seeds: [7, 8]` });
  expect((await experiment(folder, "--shard", "0/2")).json.counts.total).toBe(1);
  const partial = await experiment(folder, "--merge");
  expect(partial).toMatchObject({ code: 1, json: { missingShards: ["1/2"] } });
  expect(partial.err).toContain("Missing or unfinished shards: 1/2.");

  const [, alone] = await Promise.all([
    experiment(folder, "--shard", "1/2"),
    simJson(folder, "s.yaml", "--seed", "8"),
  ]);
  const { code, json } = await experiment(folder, "--merge");
  expect([code, json.summary[0].n]).toEqual([0, 2]);
  expect(json.runs[1].values).toEqual([alone.lifetimeSeconds.mean]);
  expect(readFileSync(join(folder, json.files.report), "utf8")).toContain(" ± ");
});

it("makes no folder for a merge of nothing, and counts the runs that an unsharded sweep lacks", async () => {
  const folder = folderWith({ "s.yaml": scenario, "e.yaml": `${head}seeds: 1` });
  expect((await experiment(folder, "--merge")).err).toContain("Nothing to merge");
  expect(existsSync(join(folder, "e-results"))).toBe(false);
  await experiment(folder);
  writeFileSync(join(folder, "e.yaml"), `${head}seeds: 3`);
  expect((await experiment(folder, "--merge")).err).toContain("Missing runs: 2 of 3.");
});

it("reports a crash, keeps the other runs, and repeats a damaged one", async () => {
  const folder = sweepWith("process.exit(9)", "bad: { policy.module: p.ts }, good: {}");
  const { code, err, json } = await experiment(folder, "--jobs", "1");
  expect([code, ...json.runs.map((it) => it.status)]).toEqual([1, "failed", "done"]);
  expect(err).toContain("Failed: arm=bad, seed 1: its process exited with code 9");

  const runs = join(folder, "e-results/runs");
  writeFileSync(
    join(
      runs,
      readdirSync(runs).find((it) => it.endsWith(".json")),
    ),
    '{"formatVersion":1,',
  );
  expect((await experiment(folder)).json).toMatchObject({ counts: { reused: 0 }, runs: json.runs });
});

it("fails a run that never ends", async () => {
  const folder = sweepWith("for (;;) {}", "stuck: { policy.module: p.ts }");
  writeFileSync(join(folder, "e.yaml"), "\ntimeout: 500ms", { flag: "a" });
  const { code, json } = await experiment(folder);
  expect([code, json.runs[0].error]).toEqual([1, "it did not end within the timeout of 500 ms"]);
});

it("applies --set and --trace to every cell, and writes nothing on a dry run", async () => {
  const folder = folderWith({
    "in/e.yaml": "seeds: 1\nmetrics: [scenario.nodes, sandboxes.requested]",
    "t.csv": "arrival,duration,cpu,memory\n0,5,1,64\n",
  });
  const args = [
    "experiment",
    "in/e.yaml",
    "--json",
    "--set",
    "cluster.nodes=3",
    "--trace",
    "t.csv",
  ];
  const dry = await dsec(folder, ...args, "--dry-run");
  expect(JSON.parse(dry.out).counts).toEqual({ cells: 1, seeds: 1, total: 1 });
  expect(existsSync(join(folder, "e-results"))).toBe(false);
  expect(JSON.parse((await dsec(folder, ...args)).out).runs[0].values).toEqual([3, 1]);
});

it.runIf(process.platform === "linux")(
  "survives kill -9, and leaves no child (needs Linux)",
  async () => {
    const hang = `fs.writeFileSync("pid", String(process.pid)); while (fs.existsSync("hang"));`;
    const folder = sweepWith(hang, "good: {}, slow: { policy.module: p.ts }");
    writeFileSync(join(folder, "hang"), "");
    const parent = spawn(bin, ["experiment", "e.yaml", "--jobs", "1"], { cwd: folder });
    onTestFinished(() => void parent.kill("SIGKILL"));
    const pid = await vi.waitUntil(
      () => existsSync(join(folder, "pid")) && readFileSync(join(folder, "pid"), "utf8"),
      patiently,
    );
    expect(isRunning(pid)).toBe(true);
    parent.kill("SIGKILL");
    await vi.waitUntil(() => !isRunning(pid), patiently);

    rmSync(join(folder, "hang"));
    const { code, json } = await experiment(folder);
    expect([code, json.counts]).toEqual([0, { total: 2, reused: 1, failed: 0, missing: 0 }]);
  },
);

it.each([
  [["--shard", "2/2"], "I is from 0 to N-1"],
  [["--jobs", "0"], "a whole number from 1"],
  [["--merge", "--shard", "0/2"], "cannot be combined"],
  [[], "e.yaml:3: cluster.nodes"],
])("refuses %j before it writes anything", async (args, message) => {
  const text = `${head}factors: { cluster.nodes: [1, 0] }`;
  const folder = folderWith({ "s.yaml": scenario, "e.yaml": text });
  const { code, err } = await experiment(folder, ...args);
  expect([code, err]).toEqual([2, expect.stringContaining(message)]);
  expect(existsSync(join(folder, "e-results"))).toBe(false);
});
