/** Records a busy node controller of the built package. Its one argument is JSON. */
import * as Effect from "effect/Effect";
import * as Schema from "effect/Schema";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { Core, coreLayer } from "../../dist/core/core.js";
import { PolicySettings } from "../../dist/core/settings.js";
import { recordMachine } from "../../dist/runtime/recording/recorder.js";

const { data, maxBytes, rounds = Infinity, nodeSpec, spec } = JSON.parse(process.argv[2]);
const policy = Schema.decodeSync(PolicySettings)({ warmUp: { period: "20ms" } });
const core = Effect.runSync(Effect.provide(Core, coreLayer(policy)));
const machine = core.node({ id: 0, epoch: 1, spec: nodeSpec, reportsEveryChange: true });
const folder = join(data, "recordings/node");
const node = recordMachine(machine, {
  folder,
  kind: "node",
  policy,
  maxBytes,
  warn: console.error,
});

// Each round counts for a second more than it takes, so that retries come soon.
let skippedMs = 0;
const nowMs = () => performance.timeOrigin + performance.now() + skippedMs;

function hear(event) {
  const commands = [];
  node.handle(event, nowMs(), (command) => commands.push(command));
  return commands;
}

const running = [];
const address = { node: 0, epoch: 1, placer: 0, ticket: 1 };
for (let round = 0; round < rounds; round++, skippedMs += 1000) {
  const changed = running.map((serial) => ({
    serial,
    cpuMilli: round % 90,
    memoryMiB: 50,
    coldMiB: 0,
    idleForMs: 0,
  }));
  const totals = { cpuMilli: 500, memoryMiB: 500, cachedLayers: null };
  hear({ _tag: "Sample", atMs: nowMs(), nextDueMs: nowMs() + 5000, changed, ...totals });
  const { serial } = hear({ _tag: "Offer", ...address, spec, lease: null })[0].sandbox;
  hear({ _tag: "Commit", ...address, serial });
  hear({ _tag: "Done", serial, operation: "start", ok: true, memoryMiB: 1 });
  if (running.push(serial) > 5)
    hear({ _tag: "Exited", serial: running.shift(), outcome: "exited" });
  if (round === 100) console.log("under way");
  await setTimeout(1);
}
node.close();
