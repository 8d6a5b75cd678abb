/** Carries out the core's orders, and takes the time that a real backend would. */
import type { Operate, Operation, Start } from "../../core/protocol.ts";
import { mix } from "../../core/support/random.ts";
import { find, remove } from "../../core/support/serial-table.ts";
import { snap } from "../engine/engine.ts";
import { samplerOf } from "../scenario/distribution.ts";
import { privateLayers, sizeOf } from "./files.ts";
import { type Guest, Time } from "./guest.ts";
import type { Host } from "./host.ts";
import { coldMiB, refreshResident } from "./memory.ts";
import { beginScript, holdStep, runStep } from "./player.ts";
import { operationTimer, timerOf } from "./timers.ts";

function finishAt(host: Host, guest: Guest, operation: Operation, atMs: number): void {
  const endsAtMs = Math.max(host.engine.nowMs, snap(atMs));
  guest.operation = operation;
  guest.set(Time.operationEndsAt, endsAtMs);
  host.engine.calendar.push(endsAtMs, timerOf(guest.slot, operationTimer));
}

function tellDone(host: Host, guest: Guest, operation: Operation, ok: boolean): void {
  host.tell({ _tag: "Done", serial: guest.serial, operation, ok, memoryMiB: guest.residentMiB });
}

function privateLayersMiB(host: Host, guest: Guest): number {
  // A page cache starts empty, and grows as the guest reads.
  if (guest.costs.pageCache) return 0;
  return privateLayers(host, guest)?.reduce((sum, it) => sum + it.memoryMiB, 0) ?? 0;
}

/** From 0 up to 1, by the sandbox's own stream. */
function luckOf(host: Host, guest: Guest, salt: number): number {
  return (mix(host.world.scenario.seed + salt, guest.stream) >>> 0) / 2 ** 32;
}

/** For a core, over the time that a start takes on an idle node. */
function meanWaitOf({ cpu, pageFaults }: Host): number {
  return cpu.allBusyChance + (pageFaults?.busyMilli ?? 0) / cpu.hardwareMilli;
}

function takeTurn(host: Host, { spec }: Guest, isWarm: boolean): number {
  const { nowMs } = host.engine;
  return isWarm ? nowMs : host.launchers[spec.backend].takeTurn(1 + meanWaitOf(host), nowMs);
}

function startMs(host: Host, guest: Guest, isWarm: boolean): number {
  const spread = isWarm ? guest.costs.warmStart : guest.costs.start;
  const aloneMs =
    typeof spread === "number" ? spread : samplerOf(spread).at(luckOf(host, guest, 1));
  const faultsMs = isWarm ? 0 : (host.pageFaults?.cpuMsFor(guest.costs.overhead) ?? 0);
  // As in any queue, its waits are about exponential.
  return (aloneMs + faultsMs) * (1 - meanWaitOf(host) * Math.log(1 - luckOf(host, guest, 2)));
}

function startOnceUnpacked(host: Host, guest: Guest, isWarm: boolean): void {
  const { spec, serial } = guest;
  const isTar = host.world.scenario.costs.layers.loading === "tar";
  host.unpacker!.prepare(spec.layers, isTar ? sizeOf(spec.layers.slice(1)) : 0, () => {
    if (find(host.guests, serial) !== guest || guest.stage !== "starting") return;
    finishAt(host, guest, "start", takeTurn(host, guest, isWarm) + startMs(host, guest, isWarm));
  });
}

export function start(host: Host, { sandbox: { serial } }: Start): void {
  const { engine, metrics } = host.world;
  const { nowMs } = engine;
  const guest = find(host.guests, serial);
  if (guest === null) {
    // Its call was rejected while this start was on its way.
    const failed = { _tag: "Done", serial, operation: "start", ok: false, memoryMiB: 0 } as const;
    return engine.at(nowMs, () => host.isUp && host.receive(failed));
  }
  const { spec } = guest;
  guest.stage = "starting";
  guest.privateMiB = privateLayersMiB(host, guest);
  host.layers.mount(spec.layers, nowMs);
  const isWarm = spec.backend === "fncall" && host.pools.take(spec);
  if (spec.backend === "fncall") metrics.totals[isWarm ? "warmStarts" : "coldStarts"]++;
  host.refreshShared();
  if (host.unpacker !== null) return startOnceUnpacked(host, guest, isWarm);
  const beginsAtMs = Math.max(takeTurn(host, guest, isWarm), host.layers.mountableAtMs);
  const readyAtMs = beginsAtMs + startMs(host, guest, isWarm);
  guest.set(Time.stall, snap(Math.max(0, host.layers.readableAtMs - readyAtMs)));
  finishAt(host, guest, "start", readyAtMs);
}

function started(host: Host, guest: Guest): void {
  const { world } = host;
  const luck = luckOf(host, guest, 0);
  if (luck < guest.costs.startFailureShare) return tellDone(host, guest, "start", false);
  guest.stage = "live";
  guest.set(Time.readyAt, world.engine.nowMs);
  host.addMemory(guest.costs.overhead);
  world.metrics.noteReady(guest);
  tellDone(host, guest, "start", true);
  if (guest.stage !== "live") return;
  beginScript(host, guest);
  if (guest.stage === "live" && guest.job.isAway) world.trainers.noteReadyWhileAway(host, guest);
}

export function operate(host: Host, { serial, operation }: Operate): void {
  const guest = find(host.guests, serial)!;
  const { nowMs } = host.world.engine;
  const { costs } = guest;
  const { disk } = host.layers;
  if (operation === "stop") {
    holdStep(host, guest);
    guest.stage = "halted";
    const { startsPerSecond, stopsPerSecond } = costs;
    const launcher = host.launchers[guest.spec.backend];
    const turnAtMs = stopsPerSecond
      ? launcher.takeTurn(startsPerSecond / stopsPerSecond, nowMs)
      : nowMs;
    finishAt(host, guest, "stop", turnAtMs + costs.stop);
  } else if (operation === "pause") {
    guest.isFrozen = true;
    // The model goes on thinking while its sandbox is paused.
    if (guest.stepToolSteps !== 0) holdStep(host, guest);
    const movedMiB = guest.residentMiB * (1 - costs.pausedShare);
    finishAt(host, guest, "pause", disk.serve(movedMiB, nowMs) + costs.pause);
  } else if (operation === "resume") {
    const movedMiB = Math.max(
      0,
      guest.wantedMiB + guest.privateMiB - guest.reclaimedMiB - guest.residentMiB,
    );
    finishAt(host, guest, "resume", disk.serve(movedMiB, nowMs) + costs.resume);
  } else {
    // Clean pages are dropped, not written, so this takes about as long as a freeze.
    finishAt(host, guest, "reclaim", nowMs + costs.pause);
  }
}

function finishReclaim(host: Host, guest: Guest): void {
  const { totals } = host.world.metrics;
  const freedMiB = coldMiB(guest);
  guest.reclaimedMiB += freedMiB;
  totals.reclaims++;
  totals.reclaimedMiB += freedMiB;
  refreshResident(host, guest);
  tellDone(host, guest, "reclaim", true);
}

export function finishOperation(host: Host, guest: Guest): void {
  const operation = guest.operation!;
  const { metrics, trainers } = host.world;
  guest.operation = null;
  if (operation === "start") return started(host, guest);
  if (operation === "reclaim") return finishReclaim(host, guest);
  if (operation === "stop") return tellDone(host, guest, "stop", true);
  guest.isFrozen = guest.isSwappedOut = operation === "pause";
  metrics.notePause(guest.isFrozen);
  refreshResident(host, guest);
  if (operation === "resume") {
    trainers.endWait(guest);
    guest.sentMiB = -1;
    host.sampler.noteChange(guest);
  }
  tellDone(host, guest, operation, true);
  if (operation === "resume") runStep(host, guest);
}

/** Frees all that the sandbox held on its node. */
export function removeGuest(host: Host, guest: Guest): void {
  remove(host.guests, guest.serial);
  if (guest.stage === "waiting") return;
  holdStep(host, guest);
  host.layers.unmount(guest.spec.layers);
  if (guest.spec.backend === "fncall") host.pools.give(guest.spec);
  host.refreshShared();
  if (guest.get(Time.readyAt) >= 0) host.addMemory(0 - guest.residentMiB - guest.costs.overhead);
  guest.residentMiB = 0;
}
