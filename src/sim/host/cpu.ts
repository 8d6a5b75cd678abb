/**
 * CPU contention as a fluid. When demand passes the capacity, tool calls take `stretch` times as
 * long and think time does not, so a segment with tool share `b` advances at `1 / (1 - b + b *
 * stretch)`. Sandboxes that advance alike share a clock, and their timers are readings of it: a
 * change of load resets a few clocks, and touches no sandbox.
 */
import { TimerHeap } from "../engine/timer-heap.ts";
import type { CpuCosts } from "../scenario/costs.ts";
import { interferes, shareOpenToBestEffort, slowdownsAt } from "./interference.ts";

/** Tool shares are rounded to this many steps, so that few clocks are needed. */
export const toolShareSteps = 50;
// Even `SCHED_IDLE` is not starved outright.
const leastShareOfCapacity = 0.01;
// Slowed work keeps its thread for longer, which slows the rest a little more.
const interferenceRounds = 8;

export class Track {
  readonly isBestEffort: boolean;
  demandMilli = 0;
  /** Until it is first slowed, it reads real time. */
  private hasSlowed = false;
  /** Of the steps that did not end at their earliest time. */
  readonly lateTimers = new TimerHeap();
  readonly toolShare: number;
  rate = 1;
  private anchorMs = 0;
  private anchorReading = 0;

  constructor(toolSteps: number, isBestEffort: boolean) {
    this.toolShare = toolSteps / toolShareSteps;
    this.isBestEffort = isBestEffort;
  }

  reading(nowMs: number): number {
    return !this.hasSlowed ? nowMs : this.anchorReading + (nowMs - this.anchorMs) * this.rate;
  }

  nextAtMs(): number {
    return this.anchorMs + (this.lateTimers.earliest() - this.anchorReading) / this.rate;
  }

  rateUnder(stretch: number): number {
    return 1 / (1 + this.toolShare * (stretch - 1));
  }

  setRate(rate: number, nowMs: number): void {
    if (rate === this.rate) return;
    this.anchorReading = this.reading(nowMs);
    this.anchorMs = nowMs;
    this.rate = rate;
    this.hasSlowed = true;
  }
}

export class Cpu {
  /** Real time, for the steps that contention does not stretch. */
  readonly wall = new Track(0, false);
  readonly tracks = [this.wall];
  demandMilli = 0;
  /** Over all tracks. */
  lateSteps = 0;
  readonly capacityMilli: number;
  /** Whole cores, whatever share of them the node offers. */
  readonly hardwareMilli: number;
  private readonly costs: CpuCosts;
  private readonly hasInterference: boolean;
  private readonly hasClasses: boolean;
  private isContended = false;
  private readonly tracksByKey = new Array<Track | null>(2 * toolShareSteps + 2).fill(null);

  constructor(capacityMilli: number, costs: CpuCosts) {
    this.capacityMilli = capacityMilli;
    this.hardwareMilli = 1000 * Math.ceil(capacityMilli / 1000);
    this.costs = costs;
    this.hasInterference = interferes(costs);
    this.hasClasses = costs.qos !== "none";
  }

  /** The chance that tool calls hold every core: Sakasegawa's approximation of Erlang C. */
  get allBusyChance(): number {
    const load = Math.min(1, this.demandMilli / this.hardwareMilli);
    return load ** (Math.sqrt(2 * (this.hardwareMilli / 1000 + 1)) - 1);
  }

  trackFor(toolSteps: number, asksBestEffort: boolean): Track {
    if (toolSteps <= 0) return this.wall;
    const isBestEffort = asksBestEffort && this.hasClasses;
    const key = 2 * toolSteps + Number(isBestEffort);
    let track = this.tracksByKey[key] ?? null;
    if (track === null) {
      this.tracks.push((track = this.tracksByKey[key] = new Track(toolSteps, isBestEffort)));
    }
    return track;
  }

  addDemand(track: Track, deltaMilli: number): void {
    track.demandMilli += deltaMilli;
    this.demandMilli += deltaMilli;
  }

  /** Call once the demand of an instant is settled. */
  share(nowMs: number): void {
    if (this.hasInterference) return this.shareWithInterference(nowMs);
    if (this.demandMilli <= this.capacityMilli && !this.isContended) return;
    this.isContended = this.demandMilli > this.capacityMilli;
    const leftMilli = this.capacityMilli - this.wall.demandMilli;
    this.shareClass(true, leftMilli - this.shareClass(false, leftMilli, 1, nowMs), 1, nowMs);
  }

  private shareWithInterference(nowMs: number): void {
    const { capacityMilli, costs, wall } = this;
    let slowdowns = { latencySensitive: 1, bestEffort: 1 };
    let openShare = 1;
    for (let round = 0; round < interferenceRounds; round++) {
      const wantedMilli = wall.demandMilli + this.threadsMilli(false, slowdowns.latencySensitive);
      const latencySensitive = Math.min(1, wantedMilli / capacityMilli);
      openShare = shareOpenToBestEffort(costs, latencySensitive);
      const wantedShare = this.threadsMilli(true, slowdowns.bestEffort) / capacityMilli;
      const bestEffort = Math.min(openShare, wantedShare);
      slowdowns = slowdownsAt(costs, { latencySensitive, bestEffort });
    }
    this.shareClass(false, capacityMilli - wall.demandMilli, slowdowns.latencySensitive, nowMs);
    this.shareClass(true, openShare * capacityMilli, slowdowns.bestEffort, nowMs);
  }

  /** The threads that a class would keep busy if it never had to wait for one. */
  private threadsMilli(isBestEffort: boolean, slowdown: number): number {
    const { tracks } = this;
    let workMilli = 0;
    for (let at = 1; at < tracks.length; at++) {
      const track = tracks[at]!;
      if (track.isBestEffort !== isBestEffort) continue;
      workMilli += track.demandMilli * track.rateUnder(slowdown);
    }
    return workMilli * slowdown;
  }

  /** Returns what the class uses. Its use falls convexly with the stretch, which suits Newton. */
  private shareClass(
    isBestEffort: boolean,
    offeredMilli: number,
    slowdown: number,
    nowMs: number,
  ): number {
    const capacityMilli =
      Math.max(offeredMilli, leastShareOfCapacity * this.capacityMilli) / slowdown;
    const { tracks } = this;
    let demandMilli = 0;
    for (let at = 1; at < tracks.length; at++) {
      if (tracks[at]!.isBestEffort === isBestEffort) demandMilli += tracks[at]!.demandMilli;
    }
    let stretch = Math.max(slowdown, demandMilli / capacityMilli);
    for (let round = 0; stretch > 1 && round < 20; round++) {
      let excessMilli = -capacityMilli;
      let slope = 0;
      for (let at = 1; at < tracks.length; at++) {
        const track = tracks[at]!;
        if (track.isBestEffort !== isBestEffort) continue;
        const rate = track.rateUnder(stretch);
        excessMilli += track.demandMilli * rate;
        slope += track.demandMilli * rate * rate * track.toolShare;
      }
      if (excessMilli < 1e-6 * capacityMilli) break;
      stretch += excessMilli / slope;
    }
    for (let at = 1; at < tracks.length; at++) {
      const track = tracks[at]!;
      if (track.isBestEffort === isBestEffort) track.setRate(track.rateUnder(stretch), nowMs);
    }
    return Math.min(demandMilli, capacityMilli);
  }
}
