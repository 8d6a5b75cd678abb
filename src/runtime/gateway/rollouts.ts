/**
 * A hosted rollout is one command in a worker sandbox, with a key of its own. The gateway that owns
 * its row sees it through, as does any at which a client waits for it. The eldest takes over the
 * rows of those that have died.
 */
import { setTimeout as sleep } from "node:timers/promises";
import type { RolloutInfo } from "../../sdk/api/jobs.ts";
import { fingerprintOf } from "../fingerprint.ts";
import { parseId } from "../link/ids.ts";
import { fieldProblem, hasCode, messageOf, problem, quoted, type Warn } from "../problem.ts";
import { ignore } from "../promises.ts";
import { nowMs, within } from "../time.ts";
import type { GatewayRows } from "./cluster/gateway-rows.ts";
import type { JobId } from "./job-rows.ts";
import { infoOf, type RolloutRow } from "./rollout-rows.ts";
import { cancelledProblem, type Launch, RolloutSteps, type StepParts } from "./rollout-steps.ts";

const retryMs = 1000;
const pollMs = 100;
const recordsWaitMs = 60_000;

export interface RolloutParts extends StepParts {
  readonly gateways: Pick<GatewayRows, "id" | "isEldest" | "living" | "read">;
  readonly warn: Warn;
}

interface Flight {
  readonly steps: RolloutSteps;
  isCancelled: boolean;
  isRemoving: boolean;
  /** Gives the worker once its command runs, or null if that never began here. */
  started: Promise<string | null>;
  /** Resolves when its row is final, gone or left to another gateway. */
  done: Promise<unknown>;
}

export class Rollouts {
  private readonly parts: RolloutParts;
  /** By id. */
  private readonly flights = new Map<string, Flight>();
  private readonly stopped = new AbortController();

  constructor(parts: RolloutParts) {
    this.parts = parts;
  }

  /** It goes on starting if its client leaves: that client is the trainer, which may be preempted. */
  async start(job: JobId, name: string, launch: Launch): Promise<RolloutInfo> {
    const { request } = launch;
    if ((request.argv === undefined) === (request.command === undefined)) {
      throw fieldProblem("command", "give one of command and argv");
    }
    const { rows, gateways } = this.parts;
    const fingerprint = fingerprintOf({ ...request, queueMs: undefined });
    for (;;) {
      const row = await rows.add(job, name, fingerprint, gateways.id);
      if (row.fingerprint !== fingerprint) {
        throw fieldProblem("name", `${quoted(name)} was used for another rollout`, "conflict");
      }
      if (row.worker !== null) return infoOf(row);
      if (row.fate === "cancelled") throw cancelledProblem();
      // Its client may have come here because the owner has died.
      if (row.owner !== gateways.id) await rows.take(row.id, gateways.id);
      // One that is being cleared away frees its name.
      await (this.flights.get(row.id) ?? this.fly(row, row.fate === null ? launch : null)).started;
    }
  }

  /** It wakes nothing. */
  async wait(job: JobId, name: string, waitMs: number | null): Promise<RolloutInfo> {
    const untilMs = nowMs() + (waitMs ?? Infinity);
    for (;;) {
      const row = await this.find(job, name);
      if (row.ending !== null || nowMs() >= untilMs) return infoOf(row);
      await within(waitMs && Math.ceil(untilMs - nowMs()), this.awaitChange(row));
    }
  }

  /** Removes its worker, and with that all of it. Its record stays. */
  async cancel(job: JobId, name: string): Promise<void> {
    const { rows } = this.parts;
    const { id } = await this.find(job, name);
    await rows.cancel(id);
    for (let row = await rows.get(id); row?.ending === null; row = await rows.get(id)) {
      if (row.worker !== null) await new RolloutSteps(this.parts, row).removeWorker(row.worker);
      await this.awaitChange(row);
    }
  }

  /** Of those that the job had by `atMs`. It waits for the records of all within reach. */
  async endAll(job: JobId, atMs: number, removeSandboxes: () => Promise<void>): Promise<void> {
    const { rows, edges } = this.parts;
    await rows.cancelAll(job, atMs, "starting");
    await removeSandboxes();
    // A start may have got through meanwhile.
    await rows.cancelAll(job, atMs, "unfinished");
    const isDue = (worker: string | null): boolean =>
      worker === null || edges.isInReach(parseId(worker).node);
    const untilMs = nowMs() + recordsWaitMs;
    while ((await rows.unfinishedWorkers(job, atMs)).some(isDue) && nowMs() < untilMs) {
      await sleep(pollMs);
    }
  }

  /** Call it often. A cancel may have come through any gateway, or while a node was away. */
  async heedCancels(): Promise<void> {
    if (this.flights.size === 0) return;
    for (const { id, worker } of await this.parts.rows.cancelled()) {
      const flight = this.flights.get(id);
      if (flight === undefined) continue;
      flight.isCancelled = true;
      if (worker === null || flight.isRemoving) continue;
      flight.isRemoving = true;
      flight.steps.removeWorker(worker).catch(() => (flight.isRemoving = false));
    }
  }

  /** Takes up what dead gateways left, and any row of its own whose write seemed to fail. */
  async takeOver(): Promise<void> {
    const { rows, gateways } = this.parts;
    // One may have started since the last beat.
    await gateways.read();
    const living = gateways.living.map(({ id }) => id);
    if (gateways.isEldest) await rows.takeAll(gateways.id, living);
    for (const id of await rows.ownedBy(gateways.id)) {
      const row = this.flights.has(id) ? undefined : await rows.get(id);
      if (row?.owner === gateways.id && !this.flights.has(id)) this.fly(row, null);
    }
  }

  stop(): void {
    this.stopped.abort();
  }

  private async find(job: JobId, name: string): Promise<RolloutRow> {
    const row = await this.parts.rows.find(job, name);
    if (row !== undefined) return row;
    throw problem("not-found", `the job ${quoted(job.name)} has no rollout ${quoted(name)}`);
  }

  private async awaitChange(row: RolloutRow): Promise<void> {
    if (this.stopped.signal.aborted) throw problem("unavailable", "this gateway is stopping");
    if (row.worker === null) return sleep(pollMs);
    await (this.flights.get(row.id) ?? this.fly(row, null)).done;
  }

  /** Without a launch, a rollout that has not begun is given up. */
  private fly(row: RolloutRow, launch: Launch | null): Flight {
    const { rows } = this.parts;
    const steps = new RolloutSteps(this.parts, row);
    const flight = { steps, isCancelled: false, isRemoving: false } as Flight;
    this.flights.set(row.id, flight);
    flight.started = this.begin(row, launch, flight);
    const recorded = flight.started.then(async (worker) => {
      if (worker === null) return null;
      const isClear = row.ending === null && (await this.insist(row, () => steps.record(worker)));
      return { worker, isClear };
    });
    flight.done = recorded.catch(ignore);
    void recorded
      .then(async (end) => {
        if (end === null) return;
        if (!end.isClear) await this.insist(row, () => steps.clearAway(end.worker));
        await this.insist(row, () => rows.disown(row.id));
      })
      .catch(ignore)
      .finally(() => this.flights.delete(row.id));
    return flight;
  }

  private async begin(
    row: RolloutRow,
    launch: Launch | null,
    flight: Flight,
  ): Promise<string | null> {
    const { rows, gateways } = this.parts;
    const settle = (): Promise<string | null> =>
      this.insist(row, () => flight.steps.settle(gateways.id));
    if (row.worker !== null) return row.worker;
    if (launch === null) return settle();
    try {
      const worker = await flight.steps.launch(launch, () => !flight.isCancelled);
      await this.insist(row, () => rows.setWorker(row.id, worker));
      return worker;
    } catch (error) {
      return (await settle()) ?? Promise.reject(error as Error);
    }
  }

  private async insist<A>({ name }: RolloutRow, task: () => Promise<A>): Promise<A> {
    const { signal } = this.stopped;
    for (let hasWarned = false; ; await sleep(retryMs, undefined, { signal })) {
      try {
        return await task();
      } catch (error) {
        signal.throwIfAborted();
        // An outage is told of once, and not for each rollout.
        if (hasWarned || hasCode(error, "unavailable")) continue;
        this.parts.warn(`cannot record the rollout ${quoted(name)}: ${messageOf(error)}`);
        hasWarned = true;
      }
    }
  }
}
