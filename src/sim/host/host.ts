/** One simulated node for one boot: its hardware, and the edge that drives its controller. */
import type { NodeMachine } from "../../core/core.ts";
import type { Backend, Outcome } from "../../core/model.ts";
import type { Ended, NodeCommand, NodeEvent } from "../../core/protocol.ts";
import { find, itemsOf, makeTable } from "../../core/support/serial-table.ts";
import type { Actor } from "../engine/engine.ts";
import type { NodeTally } from "../metrics/metrics.ts";
import { goldenRatioStep } from "../scenario/distribution.ts";
import type { World } from "../world.ts";
import { finishOperation, operate, removeGuest, start } from "./backend.ts";
import { Cpu, type Track } from "./cpu.ts";
import { type Ending, type Guest, Time } from "./guest.ts";
import { LayerStore } from "./layers.ts";
import { Link } from "./link.ts";
import { killWhileOutOfMemory } from "./memory.ts";
import { PageFaults } from "./page-faults.ts";
import { nextStep } from "./player.ts";
import { WarmPools } from "./pools.ts";
import { Reporter } from "./reporter.ts";
import { Sampler } from "./sampler.ts";
import { operationTimer } from "./timers.ts";
import { Unpacker } from "./unpacker.ts";

/** For the ends that the core decided. */
function endingOf(outcome: Outcome): Ending {
  if (outcome === "lost") return "node-lost";
  return outcome === "evicted" || outcome === "expired" ? outcome : "failed";
}

// Rounding must not make a step look late.
const lateByMs = 0.001;

export class Host implements Actor {
  heapIndex = -1;
  isUp = true;
  usedMiB = 0;
  /** Where the kernel kills. */
  readonly limitMiB: number;
  readonly engine: World["engine"];
  readonly world: World;
  readonly tally: NodeTally;
  readonly cpu: Cpu;
  readonly sampler: Sampler;
  /** The controller's wake time may have moved. */
  private wasTold = false;
  private readonly controller: NodeMachine;
  private readonly reporter: Reporter;
  /** From the moment that a key is bound to them. */
  readonly guests = makeTable<Guest>();
  readonly layers: LayerStore;
  /** Null where unpacking takes no time of its own. */
  readonly unpacker: Unpacker | null;
  /** Null where they take no time. */
  readonly pageFaults: PageFaults | null;
  readonly pools = new WarmPools();
  readonly launchers: Readonly<Record<Backend, Link>>;
  readonly id: number;
  private sharedMiB = 0;
  private scheduledAtMs = Infinity;
  /** The track whose late step is next, or null if the controller or the sampler is. */
  private dueTrack: Track | null = null;

  constructor(world: World, id: number, epoch: number) {
    const { costs, nodes } = world.scenario;
    const { spec, memoryLimitMiB } = nodes[id]!;
    const isListed = world.core.policies.placement.readsLayers === true;
    const launcher = (backend: Backend): Link => new Link(costs[backend].startsPerSecond);
    this.world = world;
    this.id = id;
    this.engine = world.engine;
    this.limitMiB = memoryLimitMiB;
    this.tally = world.metrics.nodes[id]!;
    this.cpu = new Cpu(spec.cpuMilli, costs.cpu);
    const { loading, unpackSpeed, pullsAtOnce } = costs.layers;
    const unpacks = unpackSpeed !== undefined && (loading === "full-pull" || loading === "tar");
    this.unpacker = unpacks ? new Unpacker(this, unpackSpeed, pullsAtOnce) : null;
    const { faultBandwidth } = costs;
    this.pageFaults = faultBandwidth ? new PageFaults(this, faultBandwidth, spec.memoryMiB) : null;
    this.layers = new LayerStore(
      costs,
      world.storage,
      world.metrics.totals,
      isListed,
      this.unpacker,
    );
    this.launchers = {
      fncall: launcher("fncall"),
      container: launcher("container"),
      microvm: launcher("microvm"),
      vm: launcher("vm"),
    };
    this.sampler = new Sampler(this, spec.memoryMiB, (id * goldenRatioStep) % 1);
    this.reporter = new Reporter(this);
    this.controller = world.core.node({ id, epoch, spec, reportsEveryChange: costs.freshReports });
  }

  /** For callers outside this node. */
  receive(event: NodeEvent): void {
    if (!this.isUp) return;
    this.tell(event);
    this.stir();
  }

  /** For callers that `stir` afterwards. */
  tell(event: NodeEvent): void {
    this.wasTold = true;
    this.controller.handle(event, this.engine.nowMs, this.carryOut);
  }

  /** Takes stock after all the changes of one instant. */
  stir(): void {
    if (!this.isUp) return;
    const isSampleSooner = this.sampler.stir();
    this.takeStock();
    if (isSampleSooner || this.wasTold || this.cpu.lateSteps > 0) this.reschedule();
  }

  sampleNow(graceMs: number): void {
    this.sampler.stir();
    this.receive(this.sampler.take(this.engine.nowMs, graceMs));
  }

  /** One of the calendar's timers, which may have been overtaken since it was set. */
  fireTimer(guest: Guest, kind: number): void {
    const { nowMs } = this.engine;
    const { track } = guest;
    if (kind === operationTimer) {
      if (guest.operation === null || guest.get(Time.operationEndsAt) !== nowMs) return;
      finishOperation(this, guest);
    } else if (track === null || guest.get(Time.stepTimerAt) !== nowMs) return;
    else if (guest.get(Time.stepEndReading) < track.reading(nowMs) + lateByMs)
      nextStep(this, guest);
    else {
      track.lateTimers.push(guest.get(Time.stepEndReading), guest.slot);
      this.cpu.lateSteps++;
    }
    if (this.usedMiB > this.limitMiB) killWhileOutOfMemory(this);
    this.stir();
  }

  fire(): void {
    const { nowMs } = this.engine;
    if (this.dueTrack !== null) this.endLateStep(this.dueTrack);
    else if (this.sampler.dueAtMs <= nowMs) this.tell(this.sampler.take(nowMs));
    else this.tell({ _tag: "Tick" });
    this.takeStock();
    this.reschedule();
  }

  /** Gives the sandboxes whose clients have yet to hear of it. */
  crash(): Guest[] {
    // The placers must expect its next report at the normal time.
    this.sampleNow(0);
    this.isUp = false;
    this.unpacker?.halt();
    this.world.engine.schedule(this, Infinity);
    const stranded: Guest[] = [];
    for (const guest of itemsOf(this.guests)) {
      removeGuest(this, guest);
      if (guest.stage === "waiting") this.world.settle(guest, "node-lost");
      else {
        guest.stage = "halted";
        guest.operation = null;
        stranded.push(guest);
      }
    }
    this.addMemory(-this.usedMiB);
    return stranded;
  }

  addCpu(track: Track, deltaMilli: number): void {
    this.cpu.addDemand(track, deltaMilli);
    if (!this.tally.cloud) this.world.metrics.cpuDemandMilli.value += deltaMilli;
  }

  addMemory(deltaMiB: number): void {
    this.usedMiB += deltaMiB;
    if (deltaMiB < 0) this.pageFaults?.noteFreed(-deltaMiB);
    if (!this.tally.cloud) this.world.metrics.memoryUsedMiB.value += deltaMiB;
  }

  refreshShared(): void {
    const sharedMiB =
      this.layers.sharedMiB + this.pools.idle * this.world.scenario.costs.fncall.overhead;
    this.addMemory(sharedMiB - this.sharedMiB);
    this.sharedMiB = sharedMiB;
  }

  private endLateStep(track: Track): void {
    const reading = track.lateTimers.earliest();
    const guest = this.world.guests.bySlot[track.lateTimers.pop()]!;
    this.cpu.lateSteps--;
    if (guest.track !== track || guest.get(Time.stepEndReading) !== reading) return;
    nextStep(this, guest);
    killWhileOutOfMemory(this);
    this.sampler.stir();
  }

  private takeStock(): void {
    this.cpu.share(this.engine.nowMs);
    this.world.metrics.noteUse(this.tally, this.usedMiB);
  }

  private reschedule(): void {
    let atMs = Math.min(this.sampler.dueAtMs, this.controller.wakeAtMs());
    this.wasTold = false;
    this.dueTrack = null;
    for (let at = 1; this.cpu.lateSteps > 0 && at < this.cpu.tracks.length; at++) {
      const track = this.cpu.tracks[at]!;
      if (track.nextAtMs() > atMs) continue;
      atMs = track.nextAtMs();
      this.dueTrack = track;
    }
    if (atMs !== this.scheduledAtMs) this.engine.schedule(this, (this.scheduledAtMs = atMs));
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
      case "NodeUsage":
        return this.reporter.tell(command);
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
      case "NewTtl":
        // Only an edge that restarts needs it.
        return;
    }
  };
}
