import { join } from "node:path";
import { gzipSync } from "node:zlib";
import * as Effect from "effect/Effect";
import { describe, expect, it } from "vitest";
import { simulate } from "../../src/sim/api.ts";
import { readOpenbNodes } from "../../src/sim/trace/formats/openb.ts";
import type { UseStep } from "../../src/sim/trace/row.ts";
import { fileWith, folderWith, read, refusal, row } from "./helpers.ts";

function step(atSeconds: number, cpuMilli: number, memoryMiB: number, idle = false): UseStep {
  return { atSeconds, cpuMilli, memoryMiB, idle };
}

describe("AgentCgroup", () => {
  // The container is 0.1 s old at t = 0, and has used 0.1, 1, 1 and 5 CPU-seconds by each sample.
  const files = {
    "rollouts.csv": "rollout,task,duration_s,image_mib,workspace_mb\n7,fix-bug,5,99.5,\n",
    "samples.csv":
      "rollout,t_s,mem_mb,cpu_pct_since_start\n" +
      "7,0,10.486,100\n7.0,1.9,104.86,50\n7,0.9,104.86,100\n7,3.9,5242.88,125\n8,0,1,1\n",
    "tool_calls.csv": "rollout,start_s,end_s,tool\n7,2,3,Bash\n7,-0.5,0.5,Read\n",
  };
  const use = [step(0, 1000, 10), step(0.9, 0, 100, true), step(1.9, 2000, 100)];
  const expected = row(0, 5, 2000, 5000, {
    ...{ backend: "container", job: "fix-bug", image: "fix-bug", imageMiB: 100 },
    use: [...use, step(3.9, 2000, 5000, true)],
  });

  it.each(["", ...Object.keys(files)])("differences the CPU average, from ./%s", async (name) => {
    const trace = await read(join(folderWith(files), name));
    expect(trace.rows).toEqual([expected]);
    expect(trace).toMatchObject({ format: "agentcgroup", hasUse: true });
    expect(trace.notes.at(-1)).toMatch(/rollout that is not listed \(1 line, at .*samples.csv:6\)/);
  });

  it("counts a call that begins after the last sample", async () => {
    const late = { ...files, "tool_calls.csv": `${files["tool_calls.csv"]}7,4.2,4.8,Bash\n` };
    const { rows } = await read(folderWith(late));
    expect(rows[0].use).toEqual([...use, step(3.9, 2000, 5000)]);
  });

  it("reads a folder in which a table was unpacked beside its archive", async () => {
    const folder = folderWith({ ...files, "rollouts.csv.gz": gzipSync(files["rollouts.csv"]) });
    expect((await read(folder)).rows).toEqual([expected]);
  });

  it("names a missing file, and the line of a bad sample", async () => {
    expect(await refusal(read(fileWith(files["rollouts.csv"])))).toMatch(/needs samples.csv/);
    const broken = { ...files, "samples.csv": `${files["samples.csv"]}7,5,x,1\n` };
    expect(await refusal(read(folderWith(broken)))).toMatch(/^samples.csv:7: mem_mb: expected/);
  });
});

describe("openb", () => {
  const pods =
    "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec,qos,pod_phase," +
    "creation_time,deletion_time,scheduled_time\n" +
    "a,12000,16384,2,1000,T4|P100|T4,LS,Running,10,100,30\nb,500,64,1,460,,BE,Pending,20,25,\n";
  const nodes = "sn,cpu_milli,memory_mib,gpu,model\na,8000,64,0,\nb,8000,64,2,T4\nc,8000,64,0,\n";

  it("reads pods, which run from when they were scheduled", async () => {
    const trace = await read(fileWith(pods));
    const [backend, nodeLabels] = ["container" as const, { gpu: "T4|P100" }];
    expect(trace.rows).toEqual([
      row(10, 70, 12_000, 16_384, {
        backend,
        gpuMilli: 2000,
        qos: "latency-sensitive",
        nodeLabels,
      }),
      row(20, 5, 500, 64, { backend, gpuMilli: 460, qos: "best-effort" }),
    ]);
    expect(trace.notes.join()).toMatch(/never scheduled/);
  });

  it("places a pod on any of the GPU models that it accepts", async () => {
    const value = {
      cluster: { nodes: 1, gpus: 2, labels: { gpu: "P100" } },
      workload: { trace: fileWith(pods) },
    };
    expect((await Effect.runPromise(simulate({ value }))).sandboxes.completed).toBe(2);
  });

  it("says that a pod list without times is no trace", async () => {
    const timeless = "name,cpu_milli,memory_mib,num_gpu,gpu_milli\na,500,64,1,460\n";
    expect(await refusal(read(fileWith(timeless)))).toMatch(/list of pods has no times/);
  });

  it("groups nodes into pools", async () => {
    expect(await readOpenbNodes(fileWith(nodes))).toEqual([
      { count: 2, cpuMilli: 8000, memoryMiB: 64, gpuMilli: 0, labels: {} },
      { count: 1, cpuMilli: 8000, memoryMiB: 64, gpuMilli: 2000, labels: { gpu: "T4" } },
    ]);
  });

  it("refuses the wrong list, and a pod that ends before it starts", async () => {
    expect(await refusal(read(fileWith(nodes)))).toMatch(/list of nodes; the trace is the pod/);
    expect(await refusal(readOpenbNodes(fileWith(pods)))).toMatch(/list of pods/);
    expect(await refusal(read(fileWith(pods.replace(",100,", ",29,"))))).toBe(
      "day.csv:2: deletion_time: expected 30 or later, got 29",
    );
  });
});

describe("Azure Functions", () => {
  const header = "app,func,end_timestamp,duration\n";

  it("arrives at end minus duration", async () => {
    const call = { backend: "fncall", image: "a" } as const;
    expect((await read(fileWith(`${header}a,f,3,1\na,g,5.3,5.1\n`))).rows).toEqual([
      row(0.2, 5.1, 1000, 256, { ...call, job: "a/g" }),
      row(2, 1, 1000, 256, { ...call, job: "a/f" }),
    ]);
  });

  it("moves the start back to a call that began before it", async () => {
    const { rows } = await read(fileWith(`${header}a,f,3,1\na,g,1,4\n`));
    expect(rows.map((it) => it.arrivalSeconds)).toEqual([0, 5]);
  });

  it("says what a forced format lacks", async () => {
    const path = fileWith("app,func,end,duration\n");
    expect(await refusal(read(path, "azure-functions"))).toMatch(/:1: no column "end_timestamp"/);
  });
});

describe("Azure VM", () => {
  const id = "a/+".repeat(20);
  const files = {
    "vmtable.csv":
      `${id},sub,dep,300,1500,99,10,50,Delay-insensitive,2,1.75\n` +
      "other,sub,dep,600,900,99,10,50,Unkown,>24,>64\n",
    "vm_cpu_readings.csv": `900,${id},0,90,25\n300,${id},0,90,50\n0,stranger,0,1,1\n`,
  };

  it.each(["", ...Object.keys(files)])("joins readings to VMs, from ./%s", async (name) => {
    const trace = await read(join(folderWith(files), name));
    const vm = { backend: "vm", job: "dep", user: "sub" } as const;
    const use = [
      step(0, 1000, 1792),
      step(300, 200, 1792),
      step(600, 500, 1792),
      step(900, 200, 1792),
    ];
    expect(trace.rows).toEqual([
      row(300, 1200, 2000, 1792, { ...vm, qos: "best-effort", use }),
      row(600, 300, 24_000, 65_536, { ...vm, qos: "latency-sensitive" }),
    ]);
    expect(trace.notes.join()).toMatch(/lower bound.*no CPU readings.*not in the table: 1$/);
  });

  it("finds both under the names with which they are downloaded", async () => {
    const folder = folderWith({
      "trace_data_vmtable_vmtable.csv": files["vmtable.csv"],
      "trace_data_vm_cpu_readings_vm_cpu_readings-file-1-of-125.csv": files["vm_cpu_readings.csv"],
    });
    expect((await read(folder)).rows).toEqual((await read(folderWith(files))).rows);
  });

  it("reads the table alone, but not the readings", async () => {
    expect((await read(fileWith(files["vmtable.csv"]))).rowCount).toBe(2);
    expect(await refusal(read(fileWith(files["vm_cpu_readings.csv"])))).toMatch(/need vmtable.csv/);
  });
});

describe("SWF", () => {
  const job = (start: string, status = 1): string => `  ${start} ${status} 4 1 9 -1 -1 -1 -1\n`;
  const log =
    "; Version: 2.2\n" +
    job("1 10 5 60  2 -1 -1 -1 -1 2048") +
    job("2 10 -1 30 -1 -1 -1  1 -1 -1") +
    job("2 10 -1 20  1 -1 -1  1 -1 -1", 2) +
    job("3 20 -1 -1  1 -1 -1  1 -1 -1", 5);

  it("keeps a job whole as a group, and counts what it skips", async () => {
    const trace = await read(fileWith(gzipSync(log)));
    const member = row(10, 60, 1000, 2, { job: "1", group: "1", user: "4", image: "9" });
    const single = row(10, 30, 1000, 256, { job: "2", user: "4", image: "9" });
    expect(trace.rows).toEqual([member, member, single]);
    expect(trace.notes.join()).toMatch(/checkpointed job \(1 line.*no run time \(1 line/);
  });

  it("refuses a short line, and a log that would make too many rows", async () => {
    expect(await refusal(read(fileWith(`${log}4 1 1`)))).toBe(
      "day.csv:6: expected 18 fields, got 3",
    );
    const huge = job("1 0 0 1 250000 -1 -1 -1 -1 -1").repeat(401);
    expect(await refusal(read(fileWith(huge)))).toMatch(/^day.csv:401: .* more than 100,000,000/);
  });
});
