/** One node: its controller, a model of its backends, and its sampler. */
import assert from "node:assert/strict";
import { sum } from "../rigs/parts.ts";
import { Dice } from "./dice.ts";
import { checkNode, checkOperation, checkOutcome } from "./node-checks.ts";

export const nameOf = ({ node, epoch, serial }) => `${node}.${epoch}.${serial}`;

export class Edge {
  /** The ground truth: what the backends hold, by serial. */
  boxes = new Map();
  /** Those that were started and have not had their `Ended`. */
  open = new Map();
  pools = new Map();
  stuckUntilMs = 0;
  /** The journal: the names of those that became ready, and the last numbers given out. */
  everReady = new Set();
  last = { lastSerial: 0, lastSequence: 0 };
  inheritedSerial = 0;

  constructor(world, id, spec) {
    Object.assign(this, { world, id, spec, dice: new Dice(world.plan.seed, 100 + id) });
    this.boot();
    this.everyPeriod();
  }

  boot() {
    this.epoch = this.bootEpoch = this.world.store.join(this.id);
    this.last = { lastSerial: 0, lastSequence: 0 };
    this.makeController();
  }

  makeController() {
    const { world, id, spec, epoch, last } = this;
    const { reportsEveryChange } = world.plan;
    const machine = world.core.node({ id, epoch, spec, reportsEveryChange, ...last });
    this.host = world.host("Node", machine, (command) => this.carryOut(command));
    this.inheritedSerial = last.lastSerial;
  }

  crash(downForMs) {
    if (!this.host.alive) return;
    this.host.alive = false;
    for (const held of [this.boxes, this.open, this.pools]) held.clear();
    this.world.clock.after(downForMs, () => {
      this.world.store.endEpoch(this.id, this.epoch);
      this.boot();
    });
  }

  /** Only the edge's process dies. Its sandboxes run on, and it keeps its epoch. */
  restart(downForMs) {
    if (!this.host.alive) return;
    this.host.alive = false;
    for (const [serial, box] of this.boxes) {
      const isWhole = box.state === "running" || box.state === "paused";
      if (!isWhole || box.operation !== null || box.stops) this.boxes.delete(serial);
    }
    this.pools.clear();
    this.world.clock.after(downForMs, () => {
      this.makeController();
      for (const serial of this.open.keys()) if (!this.boxes.has(serial)) this.open.delete(serial);
      this.world.keyChecker.restarted(this);
      for (const box of [...this.boxes.values()].reverse()) this.adopt(box);
    });
  }

  adopt(box) {
    const { clock, reached } = this.world;
    const { id, spec, stalledMs } = box;
    const ageMs = clock.nowMs - box.readyAtMs;
    const forMs = clock.nowMs - (box.pausedAtMs ?? clock.nowMs);
    const idleMs = Math.min(clock.nowMs - box.idleFromMs, ageMs - stalledMs);
    const idleForMs = Math.max(0, idleMs - forMs);
    const pause = box.state === "paused" && { paused: { forMs, residualMiB: box.memoryMiB } };
    if (pause) reached.add("restart with a paused sandbox");
    box.sampled = null;
    reached.add("restart with sandboxes");
    this.hear({ _tag: "Adopt", serial: id.serial, spec, ageMs, idleForMs, stalledMs, ...pause });
  }

  hear(event) {
    const isOwn = (event._tag === "Commit" || event._tag === "Abort") && event.epoch === this.epoch;
    if (isOwn && event.serial <= this.inheritedSerial && !this.everReady.has(nameOf(event))) {
      this.world.reached.add("never ran");
      this.host.hear({ _tag: "NeverRan", serial: event.serial });
    }
    if (event._tag === "Abort" && this.host.alive) this.world.keyChecker.abortArrived(event);
    this.host.hear(event);
  }

  /** As a gateway does, it passes on nothing for a sandbox of a former life of the node. */
  ask({ epoch, serial }, action) {
    if (epoch < this.bootEpoch) return;
    const box = this.boxes.get(serial);
    if (box !== undefined && action === "use") this.work(box);
    this.hear({ _tag: "Ask", serial, action });
  }

  work(box) {
    box.idleFromMs = this.world.clock.nowMs + this.dice.between(0, 1500);
    box.sampled = null;
  }

  carryOut(command) {
    const { network, placers, ledger, keyChecker } = this.world;
    this.last.lastSequence = (command.report ?? command).sequence ?? this.last.lastSequence;
    if (command._tag === "Admit") this.last.lastSerial = command.sandbox.serial;
    switch (command._tag) {
      case "Report":
        this.report = command;
        return placers.forEach((placer) => network.send(this, placer, command));
      case "NodeUsage":
        this.usage = command;
        return network.send(this, ledger, command);
      case "Start":
        return this.start(command);
      case "Operate":
        checkOperation(this, this.boxes.get(command.serial), command.operation);
        return this.operate(this.boxes.get(command.serial), command.operation);
      case "Ended":
        assert(!this.boxes.has(command.sandbox.serial), "ended while the backend still holds it");
        checkOutcome(this, this.open.get(command.sandbox.serial), command);
        this.open.delete(command.sandbox.serial);
        return keyChecker.ended(command.sandbox);
      case "SizePool":
        assert(this.spec.backends.fncall?.pool, "sized a pool that the node does not have");
        return void this.pools.set(`${command.project} ${command.image}`, command.size);
      case "Decline":
        return;
      default:
        return network.send(this, placers[command.placer], command);
    }
  }

  start({ sandbox: id, spec }) {
    const { clock, keyChecker, healed } = this.world;
    assert.equal(id.epoch, this.epoch, "started a sandbox in a fenced epoch");
    assert(
      [...this.boxes.values()].every((box) => box.id.epoch === id.epoch),
      "serves again before it has removed the last epoch's sandboxes",
    );
    const box = { id, spec, state: "starting", operation: null, memoryMiB: 0, coldMiB: 0 };
    Object.assign(box, { cpuMilli: 0, idleFromMs: clock.nowMs, sampled: null, stalledMs: 0 });
    this.boxes.set(id.serial, box);
    this.open.set(id.serial, box);
    keyChecker.started(id, spec);
    this.operate(box, "start");
    if (healed || this.dice.chance(0.5)) return;
    const outcome = this.dice.oneOf("exited", "signalled", "timeout", "oom", "crashed");
    clock.after(this.dice.between(0, 8000), () => {
      if (this.boxes.get(id.serial) !== box) return;
      this.boxes.delete(id.serial);
      box.exitedAs = outcome;
      this.hear({ _tag: "Exited", serial: id.serial, outcome });
    });
  }

  operate(box, operation) {
    const { clock, plan, healed } = this.world;
    const { host, dice } = this;
    const { serial } = box.id;
    box.operation = operation;
    if (operation === "stop") box.stops = true;
    if (operation === "pause") box.pausedAtMs = clock.nowMs;
    if (operation === "resume") box.state = "resuming";
    if (operation === "start" || operation === "resume") checkNode(this);
    const ok = healed || !dice.chance(plan.backendFailure);
    clock.after(dice.between(0, !healed && dice.chance(0.2) ? 2500 : 200), () => {
      box.operation = null;
      const isRolledBack = operation === "resume" && !ok && serial % 2 === 0;
      if (isRolledBack) box.state = "paused";
      else if (this.boxes.get(serial) === box) this.finish(box, operation, ok);
      host.hear({ _tag: "Done", serial, operation, ok, memoryMiB: box.memoryMiB, isRolledBack });
    });
  }

  finish(box, operation, ok) {
    const { nowMs } = this.world.clock;
    if (!ok && (operation === "start" || operation === "resume")) box.hasFailed = true;
    if (operation === "resume" || (operation === "pause" && !ok)) {
      box.stalledMs += nowMs - box.pausedAtMs;
      box.pausedAtMs = undefined;
    }
    if (operation === (ok ? "stop" : "start")) return void this.boxes.delete(box.id.serial);
    if (!ok) return;
    box.sampled = null;
    if (operation === "start") box.readyAtMs = nowMs;
    if (operation === "start") this.everReady.add(nameOf(box.id));
    if (operation === "reclaim") box.memoryMiB -= box.coldMiB;
    if (operation === "pause")
      box.memoryMiB = Math.floor(box.memoryMiB * this.dice.oneOf(0, 0.5, 1));
    box.coldMiB = 0;
    box.state = operation === "pause" ? "paused" : "running";
  }

  everyPeriod() {
    const { clock, core, network, store } = this.world;
    const periodMs = core.settings.protocol.samplePeriod;
    clock.after(periodMs, () => this.everyPeriod());
    if (!this.host.alive) return;
    if (store.epochs[this.id] > this.epoch && !network.cutOff.has(this)) {
      this.epoch = store.join(this.id);
      if (this.boxes.size > 0) this.world.reached.add("fence with sandboxes");
      this.hear({ _tag: "Fence", epoch: this.epoch });
    }
    if (clock.nowMs >= this.stuckUntilMs) clock.after(0, () => this.sample(periodMs));
  }

  drift(box) {
    const { dice } = this;
    box.cpuMilli = Math.floor(box.spec.cpuMilli * dice.oneOf(0, 0.1, 1));
    box.memoryMiB = Math.floor(box.spec.memoryMiB * dice.oneOf(0.1, 0.3, 0.9, 1));
    box.coldMiB = Math.floor(box.memoryMiB * dice.oneOf(0, 0.2));
  }

  freeDiskMiB() {
    return this.world.healed || this.dice.chance(0.7) ? this.spec.diskMiB : 100;
  }

  sample(periodMs) {
    const { nowMs } = this.world.clock;
    const boxes = [...this.boxes.values()];
    const changed = [];
    for (const box of boxes) {
      if (box.state !== "running") continue;
      if (box.operation === null && this.dice.chance(0.4)) this.drift(box);
      const { cpuMilli, memoryMiB, coldMiB } = box;
      const idleForMs = Math.max(0, nowMs - box.idleFromMs);
      const seen = [cpuMilli, memoryMiB, coldMiB, idleForMs > 0].join();
      if (seen === box.sampled) continue;
      box.sampled = seen;
      changed.push({ serial: box.id.serial, cpuMilli, memoryMiB, coldMiB, idleForMs });
    }
    this.hear({
      _tag: "Sample",
      atMs: nowMs,
      nextDueMs: nowMs + periodMs,
      cpuMilli: sum(boxes, (box) => (box.state === "running" ? box.cpuMilli : 0)),
      memoryMiB: sum(boxes, (box) => box.memoryMiB),
      changed,
      cachedLayers: [...new Set(boxes.flatMap((box) => box.spec.layers.map((it) => it.id)))],
      ...(this.world.plan.sparseDisks && { diskFreeMiB: this.freeDiskMiB() }),
    });
  }
}
