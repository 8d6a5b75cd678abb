import { readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { recordMachine } from "../../src/runtime/recording/recorder.ts";
import { replayRecordings } from "../../src/runtime/recording/replay.ts";
import { cluster } from "../core/rigs/cluster.ts";
import { liveStartMs, sum } from "../core/rigs/parts.ts";
import { tempFolder } from "../sim/run.ts";

const livePolicy = { overcommit: { name: "per-resource" }, projects: { team: { sandboxes: 500 } } };

/** A real placer, ledger and nodes. The first of each kind is recorded. */
export function recordedCluster({
  data = tempFolder(),
  maxBytes = 2 ** 26,
  nodes = 1,
  module,
} = {}) {
  const policy = module === undefined ? livePolicy : { ...livePolicy, module: module.path };
  const rig = cluster(nodes, policy, {
    reportsEveryChange: true,
    startMs: liveStartMs,
    own: module?.policies,
    onFault: () => undefined,
  });
  const hosts = { placer: rig.placers[0], node: rig.nodes[0].host, ledger: rig.ledger };
  const warnings = [];
  const seen = { events: 0, decisions: 0 };
  const recorders = Object.entries(hosts).map(([kind, host]) => {
    const folder = join(data, "recordings", kind);
    const options = { folder, kind, policy: rig.core.settings, moduleHash: module?.hash, maxBytes };
    const recorder = recordMachine(host.machine, { ...options, warn: (it) => warnings.push(it) });
    host.validates = false;
    host.machine = {
      wakeAtMs: () => recorder.wakeAtMs(),
      handle(event, nowMs, emit) {
        seen.events++;
        recorder.handle(event, nowMs, (command) => (seen.decisions++, emit(command)));
      },
    };
    return recorder;
  });

  /** One sandbox each 20 s, which lives long enough to settle. */
  function work(count) {
    for (let made = 0; made < count; made++) {
      const { sandboxes } = rig.create({
        project: "team",
        cpuMilli: 500,
        memoryMiB: 512,
        ttlMs: 150_000,
      });
      const [{ node, serial }] = sandboxes;
      rig.nodes[node].setUse(serial, { cpuMilli: 37, memoryMiB: 101 });
      rig.pass(20_000.25);
    }
  }
  const close = () => recorders.forEach((it) => it.close());
  return { rig, data, warnings, seen, work, close };
}

export function recorded(count, options) {
  const recording = recordedCluster(options);
  recording.work(count);
  recording.close();
  return recording;
}

export async function replay(dataFolder, options = {}) {
  const warnings = [];
  const result = await replayRecordings({
    dataFolder,
    warn: (it) => warnings.push(it),
    ...options,
  });
  return { ...result, warnings };
}

export function segmentsOf(data, kind) {
  const folder = join(data, "recordings", kind);
  return readdirSync(folder)
    .sort()
    .map((name) => join(folder, name));
}

export const bytesOf = (files) => sum(files, (file) => statSync(file).size);

/** Edits the first line that matches, and returns its number. */
export function editLine(file, pattern, replacement) {
  const lines = readFileSync(file, "utf8").split("\n");
  const index = lines.findIndex((line) => pattern.test(line));
  lines[index] = lines[index].replace(pattern, replacement);
  writeFileSync(file, lines.join("\n"));
  return index + 1;
}
