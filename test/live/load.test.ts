/** `dsec load`, `compare` and `calibrate` on real clusters. Their times are for the benchmark to judge. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { describe, expect, it, onTestFinished } from "vitest";
import { parse } from "yaml";
import { inputOf } from "../../src/lab/live/player.ts";
import { bin, execute, folderWith, simJson } from "../cli/bin.ts";
import { chromiumPath, launchChromium } from "../lab/chromium.ts";
import { describeLive } from "./machine.ts";
import { drivers, useRig } from "./rig.ts";

const slowly = { timeout: 60_000 };
const protocol = { samplePeriod: "200ms", reportPeriod: "200ms" };
const job = { count: 1, size: 4, inFlight: 1, lifetime: "2s", cpu: 0.2, memory: 64 };
const scenarioOf = (jobs, more = {}) => ({
  ...{ cluster: { nodes: 1, cpu: 2, memory: 1024 }, policy: { overcommit: "none", protocol } },
  workload: { generator: { period: "100ms", jobs } },
  ...more,
});

/** Its local cluster's data go in the folder too. */
async function inFolder(scenario, args, variables = {}) {
  const folder = folderWith({ "s.json": JSON.stringify(scenario), ...variables.files });
  const env = Object.entries({ TMPDIR: folder, ...variables.env }).map((it) => it.join("="));
  return { folder, ...(await execute(folder, "env", ...env, bin, ...args)) };
}

async function resultOf(...given) {
  const { code, out, err, folder } = await inFolder(...given);
  expect(code, err).toBe(0);
  expect(readdirSync(folder).filter((it) => it.startsWith("dsec-"))).toEqual([]);
  return { ...JSON.parse(out), folder };
}

describeLive("a load on a given cluster", drivers.crun.programs, () => {
  const periods = Object.entries(protocol).map(([key, it]) => `policy.protocol.${key}=${it}`);
  const rig = useRig(drivers.crun, "node.memory=1GiB", "policy.queueTimeout=0s", ...periods);
  const envOf = () => ({ DSEC_URL: rig.daemon.url, DSEC_API_KEY: rig.daemon.apiKey });
  const load = (scenario, files) =>
    resultOf(scenario, ["load", "s.json", "--json"], { env: envOf(), files });
  const loads = (options) => rig.dsec.list({ labels: { "dsec/load": true }, ...options });

  it("uses a trace's CPU and memory, and tells how each sandbox has ended", async () => {
    const using = (memory, more) => ({
      ...{ arrival: 0, duration: 3, cpu: 1, memory: 256, ...more },
      use: [{ at: 0, cpu: 0.2, memory }],
    });
    const rows = [
      using(200, { job: "measured" }),
      using(100, { memory: 32 }),
      using(8, { memory: 4096 }),
      using(8, { backend: "fncall", duration: 0.1 }),
    ];
    const files = { "t.jsonl": rows.map((it) => JSON.stringify(it)).join("\n") };
    const result = await load({ workload: { trace: "t.jsonl" }, detail: "calls" }, files);
    expect(result).toMatchObject({
      sandboxes: { requested: 4, started: 3, completed: 2, rejected: 1, killed: 1, lost: 0 },
      endings: { oom: 1, unsupported: 1 },
    });
    expect(result.resources.peakMemoryUsedGiB * 1024).toBeGreaterThan(200);
    expect(result.notes.join()).toMatch(/The cluster has 1 node.*scenario 160.*policy differs in/);
    expect(await loads()).toEqual([]);

    const { job: name } = (await loads({ ended: true })).find((it) => it.job !== "");
    const exported = await inFolder({}, ["trace", "export", "--job", name, "--out", "h.jsonl"], {
      env: envOf(),
    });
    const { duration, use } = JSON.parse(readFileSync(join(exported.folder, "h.jsonl"), "utf8"));
    const spent = use.map((it, at) => it.cpu * ((use[at + 1]?.at ?? duration) - it.at));
    expect(spent.reduce((a, b) => a + b)).toBeGreaterThan(0.5);
  });

  it("keeps the player's memory between commands, and plays on unattended", async () => {
    await using box = await rig.dsec.create({ image: "dsec-player", memoryMiB: 256 });
    const holding = (memoryMiB) => [{ durationMs: 0, cpuMilli: 0, memoryMiB, toolShare: 0 }];
    const usedMiB = async () => Math.floor((await box.inspect()).usage?.memoryMiB / 10) * 10;
    await box.run(["/player"], { stdin: inputOf(holding(10), holding(100)) });
    await expect.poll(usedMiB, slowly).toBe(100);
    await box.run(["/player"], { stdin: inputOf(holding(20)) });
    await expect.poll(usedMiB, slowly).toBe(20);
    expect(await box.run(["/player"], { stdin: "a step" })).toMatchObject({ exitCode: 1 });
  });

  it.concurrent.each(["pause", "keep", "restart"])(
    "%ss a preempted job's sandboxes",
    async (onPreempt) => {
      // With this seed the trainer is away from 3.5 s to 6.5 s, amid its rollouts.
      const trainers = { preemptEvery: "12s", awayFor: "3s", onPreempt };
      const scenario = scenarioOf([{ ...job, lifetime: "5s" }], { trainers, seed: 20 });
      const { sandboxes, endings, trainers: seen, finishSeconds } = await load(scenario);
      expect([sandboxes.completed, seen.preemptions > 0]).toEqual([4, true]);
      expect(endings).toEqual(onPreempt === "restart" ? { preempted: sandboxes.killed } : {});
      if (onPreempt === "restart") expect(sandboxes.killed).toBeGreaterThan(0);
      else expect(finishSeconds).toBeGreaterThan(6.4);
    },
  );

  it("removes its sandboxes when it is interrupted", async () => {
    const folder = folderWith({
      "s.json": JSON.stringify(scenarioOf([{ ...job, lifetime: "1h" }])),
    });
    const child = spawn(bin, ["load", "s.json"], { cwd: folder, env: rig.daemon.env });
    await expect.poll(async () => (await loads()).length, slowly).toBe(4);
    child.kill("SIGINT");
    expect([await once(child, "exit"), await loads()]).toEqual([[null, "SIGINT"], []]);
  });

  it("refuses what it cannot play, by name", async () => {
    const cases = [
      [scenarioOf([{ ...job, gpus: 1 }]), [], "cannot play GPUs"],
      [scenarioOf([job], { failures: { nodeEvery: "1h" } }), [], "add --local"],
      [{}, ["--local"], "at most 16 nodes"],
      [{ cluster: { nodes: 1, memory: "900TiB" } }, ["--local"], "this machine has"],
    ];
    for (const [scenario, flags, cause] of cases) {
      const { code, err } = await inFolder(scenario, ["load", "s.json", ...flags], {
        env: envOf(),
      });
      expect([code, err]).toEqual([2, expect.stringContaining(cause)]);
    }
  });

  it("calibrates into a file that a scenario takes", async () => {
    const args = ["calibrate", "--cluster", "--seconds", "1", "--out", "costs.yaml"];
    const before = await rig.dsec.list();
    const scenario = scenarioOf([job], { costs: "costs.yaml" });
    const { code, err, folder } = await inFolder(scenario, args, { env: envOf() });
    expect([code, err]).toEqual([0, expect.stringContaining("Left out microvm")]);
    const { container, fncall, ...rest } = parse(readFileSync(join(folder, "costs.yaml"), "utf8"));
    expect(Object.keys(container)).toEqual(
      expect.arrayContaining(["exec", "pause", "resume", "overhead"]),
    );
    expect(rest).toMatchObject({
      version: 1,
      networkBandwidth: expect.stringMatching(/^[1-9]\d*MiB\/s$/),
    });
    expect(fncall.warmStart.quantiles).toHaveProperty("p99");
    const { p50 } = (await simJson(folder, "s.json")).startLatencySeconds;
    expect(1000 * p50).toBeGreaterThan(parseFloat(container.start.quantiles.p0));
    expect(await rig.dsec.list()).toEqual(before);
  });
});

describeLive("a comparison on a cluster of its own", drivers.crun.programs, () => {
  let comparison;
  let page;

  it("loses the same sandboxes both ways when an edge dies, and holds a quota", async () => {
    const jobs = [{ ...job, cpu: 1, size: 3, lifetime: "6s", projects: ["team"] }];
    const scenario = scenarioOf([...jobs, { ...job, size: 1, projects: ["none"] }], {
      cluster: { nodes: 3, cpu: 1, memory: 512, lostAfter: "4s" },
      failures: { planned: [{ at: "4s", nodes: 1 }] },
    });
    scenario.policy = {
      ...scenario.policy,
      queueTimeout: "3s",
      projects: { none: { sandboxes: 0 } },
    };
    const args = ["compare", "s.json", "--local", "--runs", "1", "--json", "--report", "c.html"];
    comparison = await resultOf(scenario, args);
    page = readFileSync(join(comparison.folder, "c.html"), "utf8");
    const expected = { requested: 4, started: 3, completed: 2, rejected: 1, killed: 0, lost: 1 };
    expect([comparison.simulated.sandboxes, comparison.live[0].sandboxes]).toEqual([
      expected,
      expected,
    ]);
  });

  describe("its page", () =>
    it("draws both runs in every chart, and fetches nothing", async ({ skip }) => {
      skip(!chromiumPath, "no Chromium: install it, or set DSEC_CHROMIUM");
      const browser = await launchChromium(chromiumPath);
      onTestFinished(() => browser.close());
      const tab = await browser.newPage({ offline: true });
      const complaints = [];
      tab
        .on("console", (it) => complaints.push(it.text()))
        .on("pageerror", (it) => complaints.push(it));
      await tab.goto(pathToFileURL(join(folderWith({ "c.html": page }), "c.html")).href);
      await expect.poll(() => tab.locator("figure canvas").count(), slowly).toBe(4);
      const legend = await tab.locator("#concurrent .legend label").allInnerTexts();
      expect([legend.map((it) => it.trim()), complaints]).toEqual([["Simulated", "Live 1"], []]);
    }));
});
