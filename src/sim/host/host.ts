/** One simulated node for one boot: its hardware, and the edge that drives its controller. */
import type { NodeMachine } from "../../core/core.ts";
import type { Backend, Outcome } from "../../core/model.ts";
import type { Ended, NodeCommand, NodeEvent } from "../../core/protocol.ts";
import { find, itemsOf, makeTable } from "../../core/support/serial-table.ts";
import type { Actor } from "../engine/engine.ts";
import type { NodeTally } from "../metrics/metrics.ts";
import type { NodePlan } from "../scenario/nodes.ts";
import type { World } from "../world.ts";
import { finishOperation, finishReclaim, operate, removeGuest, start } from "./backend.ts";
import { Cpu, type Track } from "./cpu.ts";
import type { Ending, Guest } from "./guest.ts";
import { LayerStore } from "./layers.ts";
import { Link } from "./link.ts";
import { killWhileOutOfMemory } from "./memory.ts";
import { nextStep } from "./player.ts";
import { WarmPools } from "./pools.ts";
import { Sampler } from "./sampler.ts";
import { kindOf, operationTimer, slotOf, stepTimer } from "./timers.ts";

const goldenRatioStep = (Math.sqrt(5) - 1) / 2;

/** For the ends that the core decided. */
function endingOf(outcome: Outcome): Ending {
  if (outcome === "lost") return "node-lost";
  return outcome === "evicted" || outcome === "expired" ? outcome : "failed";
}

export class Host implements Actor {
  heapIndex = -1;
  isUp = true;
  usedMiB = 0;
  readonly world: World;
  readonly id: number;
  readonly plan: NodePlan;
  readonly tally: NodeTally;
  /** From the moment that a key is bound to them. */
  readonly guests = makeTable<Guest>();
  readonly cpu: Cpu;
  readonly layers: LayerStore;
  readonly pools = new WarmPools();
  readonly launchers: Readonly<Record<Backend, Link>>;
  readonly sampler: Sampler;
  private readonly controller: NodeMachine;
  private sharedMiB = 0;
  private scheduledAtMs = Infinity;
  /** The track whose timer is next, or null if the controller's or the sampler's is. */
  private dueTrack: Track | null = null;

  constructor(world: World, id: number, epoch: number) {
    const { costs, nodes } = world.scenario;
    const launcher = (backend: Backend): Link => new Link(costs[backend].startsPerSecond);
    this.world = world;
    this.id = id;
    this.plan = nodes[id]!;
    this.tally = world.metrics.nodes[id]!;
    this.cpu = new Cpu(this.plan.spec.cpuMilli);
    this.layers = new LayerStore(costs, world.storage, world.metrics.totals);
    this.launchers = {
      fncall: launcher("fncall"),
      container: launcher("container"),
      microvm: launcher("microvm"),
      vm: launcher("vm"),
    };
    this.sampler = new Sampler(this, (id * goldenRatioStep) % 1);
    const { spec } = this.plan;
    this.controller = world.core.node({ id, epoch, spec, reportsEveryChange: costs.freshReports });
  }

  /** For callers outside this node. */
  receive(event: NodeEvent): void {
    if (!this.isUp) return;
    this.tell(event);
    this.stir();
  }

  /** For callers inside `fire` or `receive`, or that call `stir` afterwards. */
  tell(event: NodeEvent): void {
    this.controller.handle(event, this.world.engine.nowMs, this.carryOut);
  }

  /** Also returns the sampler to its normal pace. */
  stir(): void {
    if (!this.isUp) return;
    this.sampler.stir(this.world.engine.nowMs);
    this.reschedule();
  }

  sampleNow(graceMs: number): void {
    const { nowMs } = this.world.engine;
    this.sampler.stir(nowMs);
    this.receive(this.sampler.take(nowMs, graceMs));
  }

  fire(): void {
    const { nowMs } = this.world.engine;
    if (this.dueTrack !== null) {
      this.fireTimer(this.dueTrack);
      if (this.usedMiB > this.plan.spec.memoryMiB) killWhileOutOfMemory(this);
      this.sampler.stir(nowMs);
    } else if (this.sampler.dueAtMs <= nowMs) this.tell(this.sampler.take(nowMs));
    else this.tell({ _tag: "Tick" });
    this.reschedule();
  }

  crash(): void {
    // The placers must expect its next report at the normal time.
    this.sampleNow(0);
    this.isUp = false;
    this.world.engine.schedule(this, Infinity);
    for (const guest of itemsOf(this.guests)) {
      removeGuest(this, guest);
      this.world.settle(guest, guest.ending ?? "node-lost");
    }
    this.addMemory(-this.usedMiB);
  }

  addCpu(track: Track, deltaMilli: number): void {
    this.cpu.addDemand(track, deltaMilli);
    if (!this.tally.cloud) this.world.metrics.cpuDemandMilli.value += deltaMilli;
  }

  addMemory(deltaMiB: number): void {
    this.usedMiB += deltaMiB;
    if (!this.tally.cloud) this.world.metrics.memoryUsedMiB.value += deltaMiB;
  }

  refreshShared(): void {
    const sharedMiB =
      this.layers.sharedMiB + this.pools.idle * this.world.scenario.costs.fncall.overhead;
    this.addMemory(sharedMiB - this.sharedMiB);
    this.sharedMiB = sharedMiB;
  }

  private fireTimer(track: Track): void {
    const reading = track.timers.earliest();
    const timer = track.timers.pop();
    const guest = this.world.guests.bySlot[slotOf(timer)]!;
    if (guest.host !== this) return;
    const kind = kindOf(timer);
    if (kind === stepTimer) {
      if (guest.track === track && guest.stepEndsAt === reading) nextStep(this, guest);
    } else if (kind === operationTimer) {
      if (guest.operation !== null && guest.operationEndsAtMs === reading)
        finishOperation(this, guest);
    } else if (guest.isReclaiming) finishReclaim(this, guest);
  }

  private reschedule(): void {
    const { engine, metrics } = this.world;
    this.cpu.share(engine.nowMs);
    metrics.noteUse(this.tally, this.usedMiB);
    let atMs = Math.min(this.sampler.dueAtMs, this.controller.wakeAtMs());
    this.dueTrack = null;
    for (const track of this.cpu.tracks) {
      if (track.timers.size === 0) continue;
      const trackAtMs = track.nextAtMs();
      if (trackAtMs > atMs) continue;
      atMs = trackAtMs;
      this.dueTrack = track;
    }
    if (atMs !== this.scheduledAtMs) engine.schedule(this, (this.scheduledAtMs = atMs));
  }

  private ended({ sandbox, outcome }: Ended): void {
    const guest = find(this.guests, sandbox.serial);
    if (guest === null) return;
    removeGuest(this, guest);
    this.world.settle(guest, guest.ending ?? endingOf(outcome));
  }

  private readonly carryOut = (command: NodeCommand): void => {
    const { world } = this;
    world.digest.add(command, world.engine.nowMs);
    switch (command._tag) {
      case "Report":
        return world.sendReport(command);
      case "NodeUsage":
        return world.reports.send(command);
      case "Admit":
      case "Verdict":
        return world.messages.send(command);
      case "Start":
        return start(this, command);
      case "Operate":
        return operate(this, command);
      case "Ended":
        return this.ended(command);
      case "Refuse":
        world.metrics.totals.refusals++;
        return world.messages.send(command);
      case "SizePool":
        this.pools.resize(command, command.size);
        return this.refreshShared();
      case "Decline":
        // A function cannot be paused, and simply waits for its trainer.
        return;
    }
  };
}
