/**
 * An edge with the real links and the real node controller, on a backend that starts nothing. It has
 * no journal, so it is for benchmarks alone.
 */
import { randomUUID } from "node:crypto";
import type { NodeSpec, SandboxSpec } from "../../src/core/model.ts";
import type { NodeCommand, NodeEvent, SandboxUse } from "../../src/core/protocol.ts";
import type { LiveConfig } from "../../src/runtime/config.ts";
import { LiveMachine } from "../../src/runtime/drive.ts";
import { Dialler } from "../../src/runtime/edge/dialler.ts";
import { EdgeMeter } from "../../src/runtime/edge/monitor/meter.ts";
import { summaryRequests } from "../../src/runtime/edge/monitor/summary.ts";
import { infoOf, type SandboxRecord } from "../../src/runtime/edge/record.ts";
import { Uplinks } from "../../src/runtime/edge/uplinks.ts";
import { formatId, noSuchSandbox } from "../../src/runtime/link/ids.ts";
import type { Setup, Target } from "../../src/runtime/link/messages.ts";
import { LiveCore } from "../../src/runtime/live-core.ts";
import { settingsOf } from "../../src/runtime/policy/block.ts";
import { ignore } from "../../src/runtime/promises.ts";
import { nowMs } from "../../src/runtime/time.ts";
import type { SandboxInfo } from "../../src/sdk/api/sandboxes.ts";

/** A node of DSec's paper. */
const spec: NodeSpec = {
  ...{ cpuMilli: 192_000, memoryMiB: 1536 * 1024, diskMiB: 2 ** 26, gpuMilli: 0 },
  ...{ maxSandboxes: 3200, labels: {}, cloud: false },
  backends: { container: { pause: false, reclaim: false, pool: false, overheadMiB: 2 } },
};
/** Of 4 cores and 4 GiB, about the paper's mean. */
const use = { cpuMilli: 80, memoryMiB: 110, coldMiB: 0, idleForMs: 0 };

export interface NoopOptions {
  readonly name: string;
  readonly url: string;
  readonly joinToken: string;
  readonly config: LiveConfig;
}

function newRecord(id: SandboxRecord["id"], spec: SandboxSpec, setup: Setup): SandboxRecord {
  return {
    id,
    spec,
    setup,
    driver: "oci",
    createdAtMs: Date.now(),
    readyAtMs: null,
    end: null,
    outputBytes: 0,
    pausedAtMs: null,
    stalledMs: 0,
    launchedAtMs: 0,
    network: null,
  };
}

export async function startNoopEdge({ name, url, joinToken, config }: NoopOptions): Promise<void> {
  const warn = (message: string): void => console.error(`${name}: ${message}`);
  const identity = { identity: name, secret: randomUUID(), name, hasServed: false };
  const uplinks = new Uplinks(identity, warn);
  const dialling = { seeds: [url], secret: joinToken, trust: {}, warn };
  await new Dialler(uplinks, { ...dialling, remembered: [], remember: ignore }).untilJoined();
  const joined = uplinks.standing!;
  const settings = settingsOf(joined.policy.policy);
  const { core } = new LiveCore({ config, folder: "", warn }, { settings });
  const reporting = { reportsEveryChange: true, alwaysReportsUsage: true };
  const machine = core.node({ id: joined.node, epoch: joined.epoch, spec, ...reporting });

  const records = new Map<number, SandboxRecord>();
  const unsampled: SandboxUse[] = [];
  let offered: Setup;
  const carryOut = (command: NodeCommand, cause: NodeEvent): void => {
    switch (command._tag) {
      case "Admit":
        if (cause._tag !== "Offer") return;
        records.set(command.sandbox.serial, newRecord(command.sandbox, cause.spec, offered));
        return uplinks.tell(command);
      case "Start": {
        const { serial } = command.sandbox;
        records.get(serial)!.readyAtMs = Date.now();
        unsampled.push({ serial, ...use });
        return controller.send({
          _tag: "Done",
          serial,
          operation: "start",
          ok: true,
          memoryMiB: 0,
        });
      }
      case "Operate": {
        const { serial, operation } = command;
        return controller.send({ _tag: "Done", serial, operation, ok: true, memoryMiB: 0 });
      }
      case "Ended":
        return void records.delete(command.sandbox.serial);
      case "SizePool":
      case "Decline":
      case "NewTtl":
        return;
      default:
        return uplinks.tell(command);
    }
  };
  const controller = new LiveMachine(machine, { _tag: "Tick" }, carryOut);

  const inspect = ({ project, sandbox }: Target): Promise<SandboxInfo> => {
    const record = records.get(sandbox.serial);
    return record?.readyAtMs && record.spec.project === project
      ? Promise.resolve(infoOf(record, "running"))
      : Promise.reject(noSuchSandbox(formatId(sandbox)));
  };
  const countJobs = (): Promise<{ job: string; running: number; paused: number }[]> => {
    const counts = new Map<string, number>();
    for (const { spec, readyAtMs } of records.values()) {
      if (readyAtMs !== null) counts.set(spec.job, (counts.get(spec.job) ?? 0) + 1);
    }
    return Promise.resolve([...counts].map(([job, running]) => ({ job, running, paused: 0 })));
  };
  const usage = { cpu: use.cpuMilli / 1000, memoryMiB: use.memoryMiB };
  const sandboxes = {
    values: () =>
      [...records.values()].flatMap((record) => (record.readyAtMs ? [{ record, usage }] : [])),
  };
  const summary = summaryRequests({ sandboxes, meter: new EdgeMeter(warn, () => joined.epoch) });
  uplinks.serve(
    {
      handlers: { awaitReady: inspect, inspect, countJobs, ...summary },
      hear(notice) {
        if (notice._tag === "Proposal") offered = notice.setup;
        controller.send(notice._tag === "Proposal" ? notice.offer : notice);
      },
      send: (event) => controller.send(event),
      changePolicy: ignore,
    },
    joined,
  );

  const { samplePeriod } = settings.protocol;
  const sample = (): void => {
    const [atMs, { size }] = [nowMs(), records];
    controller.send({
      ...{ _tag: "Sample", atMs, nextDueMs: atMs + samplePeriod, cachedLayers: null },
      ...{ cpuMilli: size * use.cpuMilli, memoryMiB: size * use.memoryMiB },
      changed: unsampled.splice(0),
    });
  };
  sample();
  // Real nodes do not sample in step.
  setTimeout(() => (sample(), setInterval(sample, samplePeriod)), Math.random() * samplePeriod);
}
