import { parse, stringify } from "devalue";
import * as Effect from "effect/Effect";
import { readFileSync } from "node:fs";
import { describe, expect, it } from "vitest";
import { cluster, statuses } from "./rigs/cluster.ts";
import { oneNode } from "./rigs/node.ts";
import { coreOf, GiB, liveStartMs, nodeSpec, sandbox, times } from "./rigs/parts.ts";

const core = coreOf();
const placer = core.placer({ id: 0, seed: 1 }).checkpoint();
const edited = (fields) => stringify({ ...parse(placer), ...fields });
const errorOf = (restoring) => Effect.runSync(Effect.flip(restoring));

describe("a bad checkpoint", () => {
  it.each([
    ["is empty", "", /not a whole checkpoint/],
    ["is cut short", placer.slice(0, -20), /not a whole checkpoint/],
    ["is other JSON", '{"version":1}', /not a whole checkpoint/],
    ["holds null", stringify(null), /not a whole checkpoint/],
    ["has no state", edited({ state: undefined }), /not a whole checkpoint/],
    ["has a later format", edited({ version: 999 }), /format 999, not \d/],
    ["is another machine's", core.ledger().checkpoint(), /expected a placer, got a ledger/],
  ])("is refused when it %s", (_, text, message) => {
    const error = errorOf(core.restorePlacer(text));
    expect(error._tag).toBe("CheckpointError");
    expect(error.message).toMatch(message);
  });

  it("is refused under a policy that would misread its state", () => {
    const other = coreOf({ placement: { name: "round-robin" }, overcommit: { name: "none" } });
    const node = core.node({ id: 0, epoch: 1, spec: nodeSpec() }).checkpoint();
    expect(errorOf(other.restorePlacer(placer)).message).toMatch(
      /"layer-affinity", not "round-robin"/,
    );
    expect(errorOf(other.restoreNode(node)).message).toMatch(/not "none, none"/);
  });
});

function restoreInto(host, core, checkpoint, options) {
  host.machine = Effect.runSync(core[`restore${host.kind}`](checkpoint, options));
  host.arm(false);
}

// These files stand for what users have on disk. If this fails, raise the format: never remake them.
describe("stored checkpoints of format 1", () => {
  it("restore and go on: two sandboxes fill a quota until their TTLs end, and a third waits", () => {
    const policy = {
      placement: { name: "power-of-k" },
      overcommit: { name: "per-resource", cpu: { name: "n-sigma" }, memory: { name: "max" } },
      projects: { team: { sandboxes: 2 } },
    };
    const rig = cluster(1, policy, { reportsEveryChange: true, startMs: liveStartMs + 7000 });
    const [node] = rig.nodes;
    const hosts = { placer: rig.placers[0], node: node.host, ledger: rig.ledger };
    for (const [name, host] of Object.entries(hosts)) {
      const file = new URL(`fixtures/${name}-format-1.checkpoint`, import.meta.url);
      restoreInto(host, rig.core, readFileSync(file, "utf8"));
    }
    const waiting = { key: "third", status: "waiting" };
    rig.requests.set(3, waiting);
    rig.pass(20_000);
    expect(node.report).toMatchObject({ sandboxes: 2, diskRequestedMiB: 500 });
    expect(waiting.status).toBe("waiting");
    rig.pass(10_000);
    expect([node.outcomeOf(1), node.outcomeOf(2)]).toEqual(["expired", "expired"]);
    expect(waiting).toMatchObject({ status: "accepted", sandboxes: [{ serial: 3 }] });
  });
});

describe("a restore that changes the policy", () => {
  const change = (host, policy) =>
    restoreInto(host, coreOf(policy), host.machine.checkpoint(), { changesPolicy: true });
  // With no sigmas, what a predictor forgets makes no difference here.
  const policies = [
    { overcommit: { name: "none" }, queueing: { name: "fifo" } },
    { overcommit: { name: "n-sigma", n: 0 }, warmUp: { coverLargestJob: false } },
    { overcommit: { name: "max", n: 0 }, userIsolation: true },
    { overcommit: { name: "percentile-sum" } },
  ];
  const pairs = policies.flatMap((from) => policies.map((to) => [from, to]));

  function history(policy, midway = () => undefined) {
    const node = oneNode(policy);
    const use = { cpuMilli: 100, memoryMiB: 100 };
    const serials = times(3, () => node.run({}, use));
    node.pass(200_000);
    serials.push(node.run({}, use), node.run({ memoryMiB: GiB / 2 }, use), node.offer());
    node.pass(5000);
    midway(node);
    const seen = [];
    const look = () => {
      const refusal = node.fromPlacer("Offer", { spec: sandbox({ gpuMilli: 1 }), lease: null })[0];
      const { cpuPeakMilli, memoryPeakMiB, owner } = refusal.report;
      const live = node.sent("NodeUsage").at(-1)?.live;
      seen.push([Math.round(cpuPeakMilli), Math.round(memoryPeakMiB), owner, live]);
    };
    for (const spanMs of [40_000, 120_000]) {
      node.pass(spanMs);
      look();
    }
    for (const serial of serials) node.ask(serial, "stop");
    node.pass(40_000);
    look();
    return seen;
  }

  it.each(pairs)("leaves a node as if it had always had the new one: %j to %j", (from, to) => {
    // Under a FIFO queue, a node tells the ledger nothing.
    const counted = (seen) => seen.map((it) => (to.queueing ? it.slice(0, 3) : it));
    const changed = history(from, (node) => change(node.host, to));
    expect(counted(changed)).toEqual(counted(history(to)));
  });

  it("gives a placer's new policy a state of its own", () => {
    const rig = cluster(3);
    rig.create();
    change(rig.placers[0], { placement: { name: "round-robin" }, overcommit: { name: "none" } });
    const requests = rig.createMany(4);
    expect(statuses(requests)).toEqual(times(4, () => "accepted"));
    expect(requests.map((it) => it.node)).toEqual([0, 1, 2, 0]);
  });
});
