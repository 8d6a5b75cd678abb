/** Single files of each released format. Those in fixtures never change. */
import * as fs from "node:fs";
import { join } from "node:path";
import { describe, expect, it, onTestFinished } from "vitest";
import { loadConfig } from "../../src/config/load.ts";
import { readExperiment } from "../../src/lab/experiment/file.ts";
import { Store } from "../../src/lab/experiment/store.ts";
import { ContainerPause } from "../../src/runtime/backends/cgroups/pause.ts";
import { parseStarted } from "../../src/runtime/backends/oci/first-process.ts";
import { Homes, hostBoot } from "../../src/runtime/backends/vm/homes.ts";
import { checkKernel } from "../../src/runtime/backends/vm/kernel.ts";
import { LiveConfig } from "../../src/runtime/config.ts";
import { SeatFiles } from "../../src/runtime/network/service/seat-files.ts";
import { readScenario } from "../../src/sim/scenario/load.ts";
import { openTrace } from "../../src/sim/trace/open.ts";
import { folderWith } from "../cli/bin.ts";
import { runWith, tempFile } from "../sim/run.ts";

const pathOf = (name) => join(import.meta.dirname, "fixtures/files-1", name);
const textOf = (name) => fs.readFileSync(pathOf(name), "utf8");
const newer = (text) => text.replace(/(?<=^|(format|version)": ?|version: )1/i, "2");

function fieldsOf(value, path = "") {
  if (typeof value !== "object" || value === null || Array.isArray(value)) return [path];
  return Object.entries(value).flatMap(([name, it]) => fieldsOf(it, `${path}.${name}`));
}

describe("a user's file of format 1", () => {
  it.each(["trace.csv", "trace.jsonl"])("opens whole from %s", async (name) => {
    const trace = await openTrace(pathOf(name));
    onTestFinished(() => trace.close());
    const rows = [];
    for await (const batch of trace.batches()) rows.push(...batch);
    expect(rows).toEqual([
      {
        ...{ arrivalSeconds: 0, durationSeconds: 300, cpuMilli: 2000, memoryMiB: 4096 },
        ...{ diskMiB: 1024, gpuMilli: 500, backend: "microvm", job: "fix-bug", project: "lab" },
        ...{ user: "ana", image: "python", imageMiB: 900, group: "g1", priority: 3 },
        ...{ qos: "best-effort", nodeLabels: { zone: "a" } },
        use: [
          { atSeconds: 0, cpuMilli: 1500, memoryMiB: 900, idle: false },
          { atSeconds: 20, cpuMilli: 20, memoryMiB: 200, idle: true },
        ],
      },
      { arrivalSeconds: 0.25, durationSeconds: 45, cpuMilli: 500, memoryMiB: 512, job: "lint" },
    ]);
  });

  it("runs as a scenario with its costs, to a result with all the fields that it had", async () => {
    const result = await runWith({ file: pathOf("scenario.yaml") });
    expect(result).toMatchObject({ scenario: { seed: 7, nodes: 2 }, sandboxes: { completed: 6 } });
    expect(result.startLatencySeconds.p50).toBeCloseTo(2, 0);
    const fields = fieldsOf(result);
    const had = fieldsOf(JSON.parse(textOf("result.json")));
    expect(had.filter((it) => !fields.includes(it))).toEqual([]);

    const file = tempFile("newer.yaml", newer(textOf("scenario.yaml")).replace(/^costs.*/m, ""));
    await expect(readScenario({ file })).rejects.toThrow("this release reads version 1, not 2");
  });

  it("opens as an experiment", () => {
    expect(readExperiment(pathOf("experiment.yaml"))).toMatchObject({
      ...{ title: "Sample", seeds: { length: 2 }, factors: { length: 1 } },
      metrics: ["peakConcurrent"],
    });
  });

  it("opens as an experiment's run, and a newer one is run again", () => {
    const { key, numbers } = JSON.parse(textOf("run.json"));
    const load = (text) => new Store(folderWith({ [`runs/${key}.json`]: text })).load(key);
    expect(load(textOf("run.json")).numbers).toEqual(numbers);
    expect(load(newer(textOf("run.json")))).toBeUndefined();
  });

  it("opens as a daemon's configuration", () => {
    expect(loadConfig(LiveConfig, { file: pathOf("daemon.yaml") }).value).toMatchObject({
      node: { name: "a", cpu: 8000, memory: 32_768, drivers: ["oci"], labels: { zone: "a" } },
      ...{ defaults: { memory: 1024, ttl: 7_200_000 }, retention: { age: 172_800_000 } },
      ...{ layers: { store: "s3://bucket/prefix" }, policy: { queueTimeout: 30_000 } },
    });
  });
});

describe("what a driver of format 1 left of a sandbox", () => {
  it("names a container's first process, unless it is newer", () => {
    expect(parseStarted(textOf("started"))).toEqual({ pid: 4242, startTicks: "987654" });
    expect(() => parseStarted(newer(textOf("started")))).toThrow("a newer release of dsec");
  });

  it("keeps a container paused", async () => {
    const pause = new ContainerPause({
      ...{ mark: join(folderWith({ paused: textOf("paused") }), "paused"), memory: () => "none" },
      ...{ freeze: async () => {}, thaw() {}, measure: async () => ({ memoryMiB: 2 }) },
    });
    await pause.adopt();
    expect(pause.methods.describePause()).toMatchObject({ freedMiB: 10.5, residentMiB: 2 });
  });

  it("describes a VM, unless it is newer", () => {
    const { userId, machine, takenAtMs, hostBoot: then } = JSON.parse(textOf("vm.json"));
    const text = textOf("vm.json").replace(then, hostBoot());
    const homes = new Homes(folderWith({ "vms/a/vm.json": text, "vms/b/vm.json": newer(text) }));
    onTestFinished(() => homes.close());
    expect(homes.open({ id: "a" })).toMatchObject({ userId, machine, takenAtMs });
    expect(() => homes.open({ id: "b" })).toThrow("a newer release of dsec");
  });

  it("holds a guest's kernel, unless it is newer", async () => {
    const check = (manifest) =>
      checkKernel(
        folderWith({ "kernel.json": manifest, vmlinuz: "", "modules/virtio_net.ko": "" }),
      );
    const text = textOf("kernel.json");
    expect(await check(text)).toMatchObject({ ok: true, detail: "6.1.0-18-amd64" });
    expect((await check(newer(text))).detail).toContain("a newer release of dsec");
  });

  it("holds a sandbox's address and rules", () => {
    const files = new SeatFiles(folderWith({ "members-1/sb-0-1-6": textOf("seat.json") }));
    expect(files.readAll()).toMatchObject([JSON.parse(textOf("seat.json"))]);
  });
});
