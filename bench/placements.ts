/** The core with no simulator: one placer and real node controllers, joined by a plain queue. */
import * as Effect from "effect/Effect";
import * as Schema from "effect/Schema";
import { Core, coreLayer, type NodeMachine, type PlacerMachine } from "../src/core/core.ts";
import type { NodeSpec, SandboxId, SandboxSpec } from "../src/core/model.ts";
import type { NodeCommand, PlacerCommand } from "../src/core/protocol.ts";
import { PolicySettings } from "../src/core/settings.ts";
import { makeFifo, popFront, pushBack } from "../src/core/support/fifo.ts";

const nodeCount = 160;
const createsPerSecond = 5000;
// What arrives in 10 ms, as a gateway would take it.
const batchSize = 50;
const samplePeriodMs = 5000;

const node: NodeSpec = {
  ...{ cpuMilli: 192_000, memoryMiB: 1536 * 1024, diskMiB: 3166 * 1024, gpuMilli: 0 },
  ...{ maxSandboxes: 3200, labels: {}, cloud: false },
  backends: { container: { pause: true, reclaim: true, pool: false, overheadMiB: 4 } },
};

// Small enough for a node to take its 2,375 before the default predictor has learned anything.
const spec: SandboxSpec = {
  ...{ backend: "container", cpuMilli: 64, memoryMiB: 512, diskMiB: 700, gpuMilli: 0 },
  ...{ project: "rl", user: "rl", job: "job", priority: 0, qos: "best-effort", image: "base" },
  layers: [{ id: "base", diskMiB: 340, memoryMiB: 85 }],
  ...{ nodeLabels: null, cloudEligible: false, idleTtlMs: 300_000, ttlMs: 0 },
};

class Cluster {
  readonly running: SandboxId[] = [];
  private nowMs = 0;
  private requests = 0;
  private sampleDueMs = 0;
  private readonly placer: PlacerMachine;
  private readonly nodes: NodeMachine[];
  private readonly mail = makeFifo<PlacerCommand | NodeCommand>();

  constructor() {
    const layer = coreLayer(Schema.decodeSync(PolicySettings)({}));
    const core = Effect.runSync(Effect.provide(Core, layer));
    this.placer = core.placer({ id: 0, seed: 1 });
    this.nodes = Array.from({ length: nodeCount }, (_, id) =>
      core.node({ id, epoch: 1, spec: node }),
    );
  }

  createBatch(): void {
    this.nowMs += (1000 * batchSize) / createsPerSecond;
    if (this.nowMs >= this.sampleDueMs) this.sample();
    for (let count = 0; count < batchSize; count++) {
      const create = { _tag: "Create", request: this.requests++, specs: [spec] } as const;
      this.placer.handle(create, this.nowMs, this.post);
    }
    this.deliver();
  }

  stop({ node, serial }: SandboxId): void {
    this.nodes[node]!.handle({ _tag: "Ask", serial, action: "stop" }, this.nowMs, this.post);
    this.deliver();
  }

  sample(): void {
    const { nowMs: atMs } = this;
    const nextDueMs = (this.sampleDueMs = atMs + samplePeriodMs);
    const sample = {
      _tag: "Sample",
      atMs,
      nextDueMs,
      cpuMilli: 0,
      memoryMiB: 0,
      changed: [],
      cachedLayers: null,
    } as const;
    for (const controller of this.nodes) controller.handle(sample, atMs, this.post);
    this.deliver();
  }

  private readonly post = (command: PlacerCommand | NodeCommand): void =>
    pushBack(this.mail, command);

  private deliver(): void {
    const { mail, placer, nodes, nowMs, post } = this;
    while (mail.size > 0) {
      const message = popFront(mail);
      switch (message._tag) {
        case "Offer":
        case "Commit":
          nodes[message.node]!.handle(message, nowMs, post);
          break;
        case "Admit":
        case "Verdict":
        case "Report":
        case "Refuse":
          placer.handle(message, nowMs, post);
          break;
        case "Bind":
          placer.handle(
            { _tag: "Bound", ticket: message.ticket, version: 1, sandboxes: message.sandboxes },
            nowMs,
            post,
          );
          break;
        case "Start":
          this.running.push(message.sandbox);
          this.done(message.sandbox, "start");
          break;
        case "Operate":
          this.done(message, "stop");
          break;
        default:
      }
    }
  }

  private done({ node, serial }: Omit<SandboxId, "epoch">, operation: "start" | "stop"): void {
    this.nodes[node]!.handle(
      { _tag: "Done", serial, operation, ok: true, memoryMiB: 0 },
      this.nowMs,
      this.post,
    );
  }
}

/** Fills the cluster from empty and empties it, `rounds` times. Only the filling is timed. */
export function placementsPerSecond(sandboxes: number, rounds: number): number {
  const cluster = new Cluster();
  let fillingMs = 0;
  for (let round = 0; round < rounds; round++) {
    const beganAtMs = performance.now();
    for (let count = 0; count < sandboxes; count += batchSize) cluster.createBatch();
    fillingMs += performance.now() - beganAtMs;
    if (cluster.running.length !== sandboxes)
      throw new Error(`only ${cluster.running.length} started`);
    for (const sandbox of cluster.running.splice(0)) cluster.stop(sandbox);
    cluster.sample();
  }
  return (1000 * sandboxes * rounds) / fillingMs;
}
