/** The simulated cluster. It carries the core's messages and orders, and decides nothing. */
import type { CoreService } from "../core/core.ts";
import { DecisionDigest } from "../core/digest.ts";
import type { Bound, Command, Create, NodeLost, Report } from "../core/protocol.ts";
import { Engine, type Pipe } from "./engine/engine.ts";
import { scheduleFailures } from "./failures.ts";
import { Gateways } from "./gateways.ts";
import { type Ending, type Guest, GuestPool } from "./host/guest.ts";
import { Host } from "./host/host.ts";
import { Link } from "./host/link.ts";
import { kindOf, slotOf } from "./host/timers.ts";
import { isRejection, Metrics } from "./metrics/metrics.ts";
import type { Scenario } from "./scenario/load.ts";
import { Store } from "./store.ts";
import { Trainers } from "./trainers.ts";
import { holdBack } from "./workload/job-loop.ts";
import { durationOf, type Job, type Rollout, type Sink } from "./workload/rollout.ts";

type CarriedOutAtOnce =
  "Accept" | "Reject" | "Start" | "Operate" | "SizePool" | "Decline" | "NewTtl" | "Ended";
type Message =
  | Exclude<Command, { readonly _tag: CarriedOutAtOnce }>
  | ((Create | Bound) & { readonly placer: number })
  | typeof NodeLost.Type;

export class World implements Sink {
  readonly scenario: Scenario;
  readonly core: CoreService;
  readonly engine = new Engine<Message>();
  readonly clock = this.engine;
  readonly digest = new DecisionDigest();
  readonly guests = new GuestPool();
  readonly hosts: Host[] = [];
  readonly lastReports: (Report | null)[];
  readonly metrics: Metrics;
  readonly storage: Link;
  readonly messages: Pipe<Message>;
  readonly storeCalls: Pipe<Message>;
  readonly reports: Pipe<Message>;
  readonly gateways: Gateways;
  readonly store: Store;
  readonly trainers: Trainers;
  /** After this long without a change, none of the core's soft timers on a node is still open. */
  readonly quietAfterMs: number;
  /** A lease retires only when every node has reported, so none may fall quiet soon after one. */
  leasedAtMs = -Infinity;
  /** For a watcher. The record is recycled as soon as this returns. */
  onCompleted: ((guest: Guest) => void) | null = null;
  private isFed = false;

  constructor(scenario: Scenario, core: CoreService) {
    const { costs, nodes, cluster } = scenario;
    const { protocol, warmUp, pool, pressure } = core.settings;
    this.scenario = scenario;
    this.core = core;
    const leaseMs = protocol.leaseTerm + protocol.usagePeriod;
    this.quietAfterMs =
      3 * protocol.samplePeriod +
      Math.max(warmUp.period, 2 * pool.window, pressure.minIdle, protocol.reservationTtl, leaseMs);
    this.metrics = new Metrics(scenario, this.engine);
    this.storage = new Link(costs.storageBandwidth);
    this.messages = this.engine.pipe(costs.messageDelay);
    this.storeCalls = this.engine.pipe(costs.storeDelay);
    this.reports = this.engine.pipe(costs.reportDelay);
    this.engine.deliver = (message) => this.deliver(message);
    this.engine.onTimer = (timer) => {
      const guest = this.guests.bySlot[slotOf(timer)]!;
      guest.host?.fireTimer(guest, kindOf(timer));
    };
    this.engine.calendar.onSoon = (timers, count) => this.guests.prefetch(timers, count);
    this.gateways = new Gateways(this);
    this.store = new Store(this);
    this.trainers = new Trainers(this);
    this.lastReports = nodes.map(() => null);
    for (let id = 0; id < nodes.length; id++) this.boot(id);
    for (let count = 0; count < cluster.placers; count++) this.gateways.add();
    scheduleFailures(scenario, this.engine, {
      nodes: {
        listUp: () => this.hosts.filter(({ isUp }) => isUp).map(({ id }) => id),
        crash: (id) => this.crashNode(id),
      },
      placers: {
        listUp: () => [...this.gateways.alive.keys()],
        crash: (position) => this.gateways.crash(position),
      },
    });
  }

  boot(id: number): void {
    const host = new Host(this, id, this.store.join(id));
    this.hosts[id] = host;
    // A placer may read this first report from the store, well before the second arrives.
    host.sampleNow(this.scenario.costs.reportDelay);
  }

  sendReport(report: Report): void {
    this.lastReports[report.node] = report;
    this.reports.send(report);
  }

  newRollout(job: Job): Guest {
    const { nowMs } = this.engine;
    job.noteRequested(nowMs);
    return this.guests.take(job, nowMs);
  }

  submit(rollouts: Rollout[]): void {
    const guests = rollouts as Guest[];
    for (const guest of guests) {
      const { spec } = guest;
      guest.costs = this.scenario.costs[spec.backend];
      guest.limitCpuMilli = spec.cpuMilli;
      guest.limitMiB = spec.memoryMiB;
      guest.isBestEffort = spec.qos === "best-effort";
      this.metrics.noteRequested(guest);
      this.trainers.noteRequested(guest);
    }
    this.gateways.create(guests);
  }

  /** The last step of every sandbox that was requested. */
  settle(guest: Guest, ending: Ending): void {
    const { job, call } = guest;
    this.metrics.noteEnded(guest, ending);
    if (call !== null) call.guests[call.guests.indexOf(guest)] = null;
    if (ending === "completed") this.onCompleted?.(guest);
    else if (isRejection(ending)) holdBack(this.engine, job, durationOf(guest));
    this.guests.give(guest);
    job.noteEnded(this.engine.nowMs, ending === "completed");
    job.refill?.();
    this.stopIfDone();
  }

  closeJob(job: Job): void {
    this.metrics.noteJobClosed(job);
    this.trainers.forget(job);
  }

  /** A sum that is off after the last sandbox has ended is a bug, and would taint the result. */
  checkNothingIsLeft(): void {
    const { metrics, scenario } = this;
    const levels = [metrics.concurrent, metrics.paused, metrics.waiting, metrics.cpuDemandMilli];
    const left = this.hosts.flatMap(({ isUp, usedMiB, pools, guests }) =>
      isUp ? [usedMiB - pools.idle * scenario.costs.fncall.overhead, guests.size] : [],
    );
    if (levels.some(({ value }) => value !== 0) || left.some((amount) => amount !== 0)) {
      throw new Error("the simulation ended with resources still in use");
    }
  }

  finish(): void {
    this.isFed = true;
    this.stopIfDone();
  }

  private crashNode(id: number): void {
    const { engine, hosts, metrics, scenario } = this;
    if (!hosts[id]!.isUp) return;
    metrics.totals.nodeFailures++;
    this.store.noteSilence(id, hosts[id]!.crash());
    engine.at(engine.nowMs + scenario.failures.nodeRepair, () => this.boot(id));
  }

  private stopIfDone(): void {
    if (!this.isFed || this.guests.open + this.trainers.pendingRedo > 0) return;
    this.engine.isStopped = true;
    for (const host of this.hosts) host.unpacker?.halt();
  }

  private noteLeased(): void {
    const { nowMs } = this.engine;
    if (nowMs - this.leasedAtMs > this.quietAfterMs) for (const host of this.hosts) host.stir();
    this.leasedAtMs = nowMs;
  }

  private deliver(message: Message): void {
    switch (message._tag) {
      case "Report":
      case "NodeLost":
        return this.gateways.tellAll(message);
      case "Create":
      case "Admit":
      case "Bound":
      case "Verdict":
      case "Refuse":
      case "Grant":
      case "ClusterUsage":
        return this.gateways.tell(message.placer, message);
      case "Offer":
      case "Commit":
      case "Release":
      case "Abort":
        return this.hosts[message.node]!.receive(message);
      case "Bind":
        return this.store.bind(message);
      case "NodeUsage":
      case "Surrender":
      case "AskUsage":
        return this.store.tellLedger(message);
      case "AskLease":
        this.noteLeased();
        return this.store.tellLedger(message);
    }
  }
}
