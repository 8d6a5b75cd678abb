/** One run: safety under faults, then healing, a drain, and proof that nothing leaked. */
import assert from "node:assert/strict";
import { sandbox, times } from "../rigs/parts.ts";
import { Dice } from "./dice.ts";
import { quotaCpuMilli } from "./plan.ts";
import { World } from "./world.ts";

/** Longer than any outage, straggling message or backend operation. */
const longestFaultMs = 6000;

function scheduleOutage({ clock, network, edges, placers, plan }, dice) {
  const edge = dice.oneOf(...edges);
  const spanMs = dice.between(200, longestFaultMs);
  const cut = (machine) => {
    network.cutOff.add(machine);
    clock.after(spanMs, () => network.cutOff.delete(machine));
  };
  const outage = dice.oneOf(
    () => edge.crash(spanMs),
    () => edge.restart(spanMs / 4),
    () => cut(edge),
    () => cut(dice.oneOf(...placers)),
    () => (edge.stuckUntilMs = clock.nowMs + spanMs),
  );
  clock.after(dice.between(0, plan.faultsMs), outage);
}

/** The worst time to die is between the commits of a request and its answer. */
function scheduleKill(world, dice) {
  const { clock, clients, placers, plan } = world;
  const kill = (placer) => {
    if (placers.some((it) => !it.alive)) return;
    placer.alive = false;
    clients.placerDied(placer);
  };
  clock.after(dice.between(0, plan.faultsMs), () => {
    if (dice.chance(0.3)) kill(dice.oneOf(...placers));
    else world.onCommit = (placer) => clock.after(0, () => kill(placer));
  });
  clock.after(plan.faultsMs, () => {
    world.onCommit = undefined;
    kill(placers[0]);
  });
}

function runFaults(world) {
  const { clock, clients, plan } = world;
  const dice = new Dice(plan.seed, 4);
  const burstsAtMs = times(3, () => dice.between(0, plan.faultsMs));
  times(plan.requests, () => {
    const atMs = dice.chance(0.4) ? dice.oneOf(...burstsAtMs) : dice.between(0, plan.faultsMs);
    clock.after(atMs, () => clients.arrive());
  });
  times(plan.outages, () => scheduleOutage(world, dice));
  scheduleKill(world, dice);
  clock.pass(plan.faultsMs);
}

function passUntil({ clock }, isDone, failure) {
  for (let waitedMs = 0; !isDone(); waitedMs += 250) {
    assert(waitedMs < 60_000, failure);
    clock.pass(250);
  }
}

/** Until the backends are empty, and every placer and the ledger have heard so. */
function stopAll(world) {
  world.clients.stopAll();
  const isEmpty = () => world.edges.every((it) => it.boxes.size === 0);
  passUntil(world, isEmpty, "a sandbox outlived its stop");
  world.clock.pass(world.core.settings.protocol.samplePeriod + 10);
}

function drain(world) {
  const { clock, clients, keyChecker, core } = world;
  const { leaseTerm, usagePeriod, reservationTtl, samplePeriod } = core.settings.protocol;
  world.healed = true;
  passUntil(world, () => clients.allAnswered, "a request was never answered");
  clock.pass(longestFaultMs);
  // An aborted or accepted sandbox may still be waiting for a start slot.
  clients.stopAll();
  clock.pass(longestFaultMs / 2);
  clients.held.push(...keyChecker.checkWholeOrTakenBack());
  stopAll(world);
  const poolsMs = 2 * core.settings.pool.window;
  clock.pass(Math.max(leaseTerm + usagePeriod, reservationTtl, poolsMs) + 2 * samplePeriod);
  keyChecker.checkAllEnded();
}

function checkEmpty({ edges, core, store }) {
  for (const { id, report, usage, pools, spec } of edges) {
    const held = Object.entries(report).filter(
      ([field, value]) =>
        /^sandboxes$|Milli$|MiB$/.test(field) && field !== "diskFreeMiB" && (value ?? 0) !== 0,
    );
    assert.deepEqual(held, [], `node ${id} still reports some use`);
    assert.equal(report.epoch, store.epochs[id], "a node never came back");
    assert.equal(report.owner, null);
    assert.equal(report.openSlots, Math.min(spec.maxSandboxes, core.settings.maxStartBacklog));
    assert.deepEqual(usage?.live ?? [], []);
    assert(![...pools.values()].some((size) => size > 0), "a pool never shrank");
  }
}

function mustStart(world, placer, specs, failure) {
  const keys = specs.map((spec) => world.clients.create([sandbox(spec)], placer));
  passUntil(world, () => world.clients.allAnswered, "a request was never answered");
  for (const key of keys) assert(key.sandboxes !== null, `${failure}: ${key.reason}`);
}

function checkWholeCapacity(world, placer) {
  const wholeNodes = world.plan.nodes.map(({ cpuMilli, memoryMiB, diskMiB, gpuMilli, labels }) => {
    const nodeLabels = { id: labels.id };
    return { cpuMilli, memoryMiB, diskMiB, gpuMilli, nodeLabels, cloudEligible: true };
  });
  mustStart(world, placer, wholeNodes, "capacity leaked");
  stopAll(world);
}

function checkWholeQuota(world, placer) {
  const count = world.core.settings.projects.a?.sandboxes ?? 0;
  const spec = { project: "a/y", cpuMilli: Math.floor(quotaCpuMilli / count), memoryMiB: 1 };
  for (let started = 0; started < count; started++) {
    mustStart(world, placer, [spec], "quota leaked");
    world.clock.pass(world.core.settings.protocol.samplePeriod);
  }
}

export function run(plan, options) {
  const world = new World(plan, options);
  runFaults(world);
  drain(world);
  checkEmpty(world);
  const survivors = world.placers.filter((it) => it.alive);
  for (const placer of survivors) checkWholeCapacity(world, placer);
  checkWholeQuota(world, survivors[0]);
  return { digest: String(world.digest), reached: world.reached };
}
