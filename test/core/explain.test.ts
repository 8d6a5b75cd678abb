import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { lacksOf } from "../../src/core/explain/census.ts";
import * as Explain from "../../src/core/explain/explain.ts";
import { hasRoom } from "../../src/core/placer/pick.ts";
import { Clock } from "./rigs/clock.ts";
import { cluster } from "./rigs/cluster.ts";
import { NodeRig, oneNode } from "./rigs/node.ts";
import { coreOf, GiB, nodeSpec, runs, sandbox } from "./rigs/parts.ts";

function look({ placers, ledger, clock }) {
  const seen = Explain.explainQueue(placers[0].machine, ledger.machine, clock.nowMs, () => false);
  return seen.map(({ holdup, newcomers }) => ({ ...holdup, newcomers }));
}

function rejectionsOf({ placers, ledger }) {
  const heard = [];
  const listen = ({ reason, explain }) => heard.push({ reason, ...explain() });
  Explain.witnessRejections(placers[0].machine, () => ledger.machine, listen);
  return heard;
}

function causesOf(node) {
  const heard = [];
  Explain.witnessCauses(node.host.machine, (serial, cause) => heard.push({ serial, ...cause }));
  return heard;
}

describe("why a create waits", () => {
  it("counts the nodes by what they lack", () => {
    const filter = (node) => node.spec.labels.shunned === undefined;
    const own = { placement: { name: "picky", sampleSize: 1, filter, score: () => 0 } };
    const specs = [{}, {}, {}, { maxSandboxes: 1 }, {}, {}, { labels: { shunned: "yes" } }];
    const rig = cluster(
      [...specs, { backends: {} }, { memoryMiB: GiB }, { cloud: true }],
      {},
      { own },
    );
    // The placer would release what it had not offered.
    rig.loses = (it) => it._tag === "Admit";
    rig.nodes[0].run({ memoryMiB: 7 * GiB });
    rig.nodes[1].run({ memoryMiB: 7 * GiB, cpuMilli: 8000 });
    rig.nodes[2].run({ diskMiB: 100 * GiB });
    rig.nodes[3].run();
    rig.loses = (it) => it._tag === "Report" && it.node === 4;
    rig.pass(35_000);
    rig.placers[0].hear({ _tag: "Unreachable", node: 5 });
    rig.create({ memoryMiB: 2 * GiB, diskMiB: 1 });
    expect(look(rig)).toMatchObject([{ cause: "room", nodes: { total: 10, withRoom: 0 } }]);
    expect(look(rig)[0].nodes.lacking).toEqual({
      ...{ memory: 2, cpu: 1, disk: 1, slots: 1, stale: 1, unreachable: 1 },
      ...{ filter: 1, backend: 1, size: 1, cloud: 1 },
    });
  });

  it("hears from a node why it takes nothing", () => {
    const where = { core: coreOf({ maxStartBacklog: 1 }), clock: new Clock() };
    const node = new NodeRig(where, { id: 0, spec: nodeSpec(), reportsClosure: true });
    const closure = () => node.hear({ _tag: "AskReport" }).at(-1).closure;
    node.pass(0);
    const closures = [closure()];
    node.offer();
    closures.push(closure());
    node.samples = false;
    node.pass(30_000);
    closures.push(closure());
    node.hear({ _tag: "Drain", isDraining: true });
    expect([...closures, closure()]).toEqual([undefined, "starts", "stale", "draining"]);
  });

  it("says who is ahead, and why", () => {
    const rig = cluster(1);
    rig.create({ project: "rich", memoryMiB: 7 * GiB });
    rig.nextReport();
    rig.create({ project: "vip", priority: 5, memoryMiB: 4 * GiB });
    rig.createMany(2, { project: "rich" });
    rig.create({ project: "poor" });
    rig.create({ project: "late" });
    rig.nextReport();
    const [vip, rich, , late] = look(rig);
    const rivals = ({ rivals }) => rivals.map(({ project, by }) => `${project} ${by}`);
    expect(vip).toMatchObject({ cause: "room", rivals: [] });
    expect(rivals(late)).toEqual(["vip priority", "poor arrival"]);
    expect(rivals(rich)).toEqual(["vip priority", "poor share", "late share"]);
    expect(rich).toMatchObject({ cause: "turn", rivalCreates: 3, first: { memoryMiB: 4 * GiB } });
    expect(rich.newcomers).toContainEqual({ request: 4, ahead: 1 });
  });

  it("names the ancestor's quota that is spent, and no other", () => {
    const projects = { lab: { memory: "3GiB", sandboxes: 50 }, "lab/a": { sandboxes: 10 } };
    const rig = cluster(1, { projects, queueTimeout: "1m" }, { reportsEveryChange: true });
    const rejections = rejectionsOf(rig);
    rig.create({ project: "lab/b", memoryMiB: 2 * GiB });
    rig.create({ project: "lab/a", memoryMiB: 2 * GiB });
    rig.nextReport();
    const spent = { project: "lab", resource: "memoryMiB", limit: 3 * GiB, live: 2 * GiB };
    const quotas = [{ ...spent, leased: 0, asked: 2 * GiB }];
    expect(look(rig)).toMatchObject([{ cause: "quota", quotas }]);
    rig.pass(60_000);
    expect(rejections).toMatchObject([{ reason: "quota", cause: "quota", quotas }]);
  });

  it("blames the quota for one that is given up behind another that waits for it", () => {
    const projects = { lab: { memory: "3GiB" } };
    const rig = cluster(1, { projects, queueTimeout: "1m" }, { reportsEveryChange: true });
    const rejections = rejectionsOf(rig);
    for (const memoryMiB of [2 * GiB, 2 * GiB, 1]) rig.create({ project: "lab", memoryMiB });
    rig.nextReport();
    for (const request of [3, 2]) rig.placers[0].hear({ _tag: "Cancel", request });
    rig.pass(0);
    const forQuota = { reason: "quota", cause: "quota", quotas: [{ asked: 2 * GiB }] };
    expect(rejections).toMatchObject([forQuota, forQuota]);
  });

  it("explains a refusal as things stood at that moment", () => {
    const rig = cluster(1, { queueTimeout: "1m", queueLimit: 2 });
    const rejections = rejectionsOf(rig);
    rig.create({ memoryMiB: 7 * GiB });
    rig.create({ memoryMiB: 9 * GiB });
    rig.create({ memoryMiB: 2 * GiB, priority: 1 });
    const [small] = rig.createMany(2, { project: "small" });
    rig.pass(60_000);
    expect(small.status).toBe("accepted");
    expect(rejections).toMatchObject([
      { reason: "unplaceable", nodes: { lacking: { size: 1 } } },
      { reason: "queue-full", cause: "turn", rivals: [{ by: "priority" }], queueLimit: 2 },
      { reason: "queue-timeout", cause: "room", nodes: { lacking: { memory: 1 } } },
    ]);
  });

  it("finds room exactly where the placer does, and changes no decision", () => {
    const create = fc.record({
      ...{ cpuMilli: fc.constantFrom(500, 3000, 9000), memoryMiB: fc.constantFrom(GiB, 5 * GiB) },
      ...{ diskMiB: fc.constantFrom(0, 60 * GiB), priority: fc.nat(1) },
      ...{ project: fc.constantFrom("a", "a/b", "c"), user: fc.constantFrom("ann", "bob") },
    });
    const play = (creates, userIsolation, isWatched) => {
      const policy = { userIsolation, queueTimeout: "8s", projects: { a: { sandboxes: 3 } } };
      const rig = cluster([{}, { maxSandboxes: 2 }, { memoryMiB: 4 * GiB }], policy);
      for (const host of [...rig.placers, ...rig.nodes.map((it) => it.host)])
        host.validates = false;
      if (isWatched) rejectionsOf(rig);
      for (const fields of creates) {
        rig.create(fields);
        rig.pass(2000);
        if (!isWatched) continue;
        look(rig);
        const [placer, spec] = [rig.placers[0].machine.contextAt(rig.clock.nowMs), sandbox(fields)];
        for (const view of placer.state.views) {
          expect(lacksOf(placer, view, spec).length === 0).toBe(hasRoom(placer, view, spec));
        }
      }
      return [rig.log, rig.placers[0].machine.checkpoint(), rig.ledger.machine.checkpoint()];
    };
    const creates = fc.array(create, { minLength: 10, maxLength: 20 });
    const property = fc.property(creates, fc.boolean(), (all, isolates) => {
      expect(play(all, isolates, true)).toEqual(play(all, isolates, false));
    });
    fc.assert(property, runs(10));
  });
});

describe("why a node acts", () => {
  const overcommitted = (policy, own) =>
    oneNode({ overcommit: { name: "static", ratio: 8 }, ...policy }, {}, own);

  it("gives an eviction's readings, its threshold and its victim's rank", () => {
    const node = overcommitted();
    const causes = causesOf(node);
    const run = (fields) => node.run({ memoryMiB: 4 * GiB, ...fields }, { memoryMiB: 2000 });
    const [, victim] = [run({ priority: 1 }), run({ qos: "best-effort" }), run({}), run({})];
    node.pass(5000);
    expect(node.operations).toEqual([`stop ${victim}`]);
    expect(causes).toMatchObject([
      {
        ...{ serial: victim, kind: "memory", step: "evict", ownPolicy: null },
        ...{ usedMiB: 8000, nodeMiB: 8 * GiB, requestedMiB: 16 * GiB, threshold: 0.96 },
        ...{ rank: 1, candidates: 4, behind: { higherPriority: 1, betterQos: 2, others: 0 } },
        victim: { memoryMiB: 2000, qos: "best-effort" },
      },
    ]);
  });

  it("follows a sandbox from a pause under pressure to a resume that never finds room", () => {
    const pressure = { name: "mine", choose: (_, candidates) => candidates };
    const node = overcommitted({ pauseLimit: "1m" }, { pressure });
    const causes = causesOf(node);
    const idle = node.run({ memoryMiB: 8 * GiB }, { memoryMiB: 700, idle: true });
    node.run({ memoryMiB: 8 * GiB }, { memoryMiB: 7000 });
    node.pass(5000);
    node.ask(idle, "use");
    const waiting = { ahead: 0, needsMiB: 700, usedMiB: 7000 };
    expect(Explain.explainResume(node.host.machine, idle, 5000)).toMatchObject(waiting);
    node.pass(60_000);
    expect(node.outcomeOf(idle)).toBe("evicted");
    expect(causes).toMatchObject([
      { kind: "memory", step: "pause", threshold: 0.92, ownPolicy: "mine" },
      { kind: "never-resumed", limitMs: 60_000, ...waiting },
    ]);
  });

  it("tells its timers apart, and a wait for a start", () => {
    const node = oneNode({ pauseLimit: "30s", maxConcurrentStarts: 3 });
    const causes = causesOf(node);
    node.run({ ttlMs: 10_000, idleTtlMs: 60_000 }, { idle: true });
    node.run({ ttlMs: 60_000, idleTtlMs: 20_000 }, { idle: true });
    node.ask(node.run({ ttlMs: 1000 }), "pause");
    node.pass(30_000);
    node.slow.add("start");
    for (let made = 0; made < 5; made++) node.run();
    expect(causes.map((it) => [it.kind, it.limitMs ?? it.ahead])).toEqual([
      ...[
        ["asked-pause", undefined],
        ["ttl", 10_000],
        ["idle-ttl", 20_000],
      ],
      ...[
        ["pause-limit", 30_000],
        ["start-queue", 0],
        ["start-queue", 1],
      ],
    ]);
  });
});
