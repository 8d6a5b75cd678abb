/**
 * A hosted rollout is one command in a worker sandbox, with a key of its own. Each step of its start
 * and of its end may be repeated, so a crash at any point neither runs it twice nor loses it.
 */
import { setTimeout as sleep } from "node:timers/promises";
import type { CommandInfo, CommandRequest } from "../../sdk/api/commands.ts";
import type { RolloutInfo, RolloutRequest } from "../../sdk/api/jobs.ts";
import { limits } from "../../sdk/api/limits.ts";
import type { CreateRequest } from "../../sdk/api/sandboxes.ts";
import { fingerprintOf } from "../fingerprint.ts";
import { formatId } from "../link/ids.ts";
import { gatewayUrlInside } from "../network/addresses.ts";
import { fieldProblem, messageOf, problem, ProblemError, quoted, type Warn } from "../problem.ts";
import { ignore } from "../promises.ts";
import { within } from "../time.ts";
import type { CreateKey } from "./bindings.ts";
import { type CreateParts, makeSandboxes } from "./creates.ts";
import { type JobId, nameOf } from "./job-rows.ts";
import type { Keys } from "./keys.ts";
import { infoOf, type RolloutRow, type RolloutRows } from "./rollout-rows.ts";

const commandId = "rollout";
const retryMs = 2000;
// Only a gateway that died leaves a worker idle.
const idleTtlMs = 600_000;

export interface RolloutParts extends CreateParts {
  readonly rows: RolloutRows;
  readonly keys: Keys;
  readonly warn: Warn;
}

interface Flight {
  readonly job: string;
  isCancelled: boolean;
  /** Resolves when its command runs. */
  started: Promise<unknown>;
  /** Resolves when its row is final, or gone. */
  done: Promise<unknown>;
}

function planOf(
  row: RolloutRow,
  request: RolloutRequest,
  secret: string,
): [CreateRequest, CommandRequest] {
  const { argv, command, stdin, timeoutMs, maxOutputBytes, mergeStderr, ...worker } = request;
  const { env, secrets, network } = worker;
  const create = {
    ...worker,
    idleTtlMs,
    env: { ...env, DSEC_URL: gatewayUrlInside, DSEC_JOB: row.job, DSEC_ROLLOUT: row.name },
    secrets: { ...secrets, DSEC_API_KEY: secret },
    network: { ...network, services: { ...network?.services, gateway: true } },
  };
  return [create, { argv, command, stdin, timeoutMs, maxOutputBytes, mergeStderr }];
}

function createKeyOf({ id, project, job, name, fingerprint }: RolloutRow): CreateKey {
  // No client's key begins with a space.
  return {
    project,
    key: ` ${id}`,
    fingerprint,
    attempt: id,
    rollout: { id, name, job },
    isWorker: true,
  };
}

function isGone(error: unknown): boolean {
  return error instanceof ProblemError && error.problem.code === "not-found";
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
  async start(job: JobId, name: string, request: RolloutRequest): Promise<RolloutInfo> {
    if ((request.argv === undefined) === (request.command === undefined)) {
      throw fieldProblem("command", "give one of command and argv");
    }
    const fingerprint = fingerprintOf({ ...request, queueMs: undefined });
    const row = await this.parts.rows.add(job, name, fingerprint);
    if (row.fingerprint !== fingerprint) {
      throw fieldProblem("name", `${quoted(name)} was used for another rollout`, "conflict");
    }
    if (row.worker !== null) return infoOf(row);
    await (this.flights.get(row.id) ?? this.fly(row, (it) => this.launch(row, request, it)))
      .started;
    const now = await this.parts.rows.find(job, name);
    // The flight that it joined was clearing away a start that a crash had cut short.
    return now?.worker ? infoOf(now) : this.start(job, name, request);
  }

  /** It wakes nothing. */
  async wait(job: JobId, name: string, waitMs: number | null): Promise<RolloutInfo> {
    const find = async (): Promise<RolloutRow> => {
      const row = await this.parts.rows.find(job, name);
      if (row !== undefined) return row;
      throw problem("not-found", `the job ${quoted(job.name)} has no rollout ${quoted(name)}`);
    };
    const flight = this.flights.get((await find()).id);
    if (flight !== undefined) await within(waitMs, flight.done);
    return infoOf(await find());
  }

  /** Removes its worker, and with that all of it. Its record stays. */
  async cancel(job: JobId, name: string): Promise<void> {
    const row = await this.parts.rows.find(job, name);
    const flight = row && this.flights.get(row.id);
    if (row === undefined || flight === undefined) return void (await this.wait(job, name, 0));
    flight.isCancelled = true;
    await flight.started.catch(ignore);
    await this.removeWorker(row);
    await flight.done;
  }

  /** Gives up the job's starts. Once its sandboxes are gone, the result waits for their records. */
  endAll(job: JobId): () => Promise<unknown> {
    const flights = [...this.flights.values()].filter((it) => it.job === nameOf(job));
    for (const flight of flights) flight.isCancelled = true;
    return () => Promise.all(flights.map(({ done }) => done));
  }

  /** Takes up what an earlier run left. Call it before any request, once the edges have reported. */
  async recover(): Promise<void> {
    for (const row of await this.parts.rows.unfinished()) {
      this.fly(row, async () => row.worker ?? this.findLaunched(row));
    }
  }

  stop(): void {
    this.stopped.abort();
  }

  /** `launch` gives the worker's id once its command runs, or null if that never began. */
  private fly(row: RolloutRow, launch: (flight: Flight) => Promise<string | null>): Flight {
    const { rows } = this.parts;
    const flight = {
      job: nameOf({ project: row.project, name: row.job }),
      isCancelled: false,
    } as Flight;
    this.flights.set(row.id, flight);
    const settle = async (worker: string | null): Promise<string | null> => {
      if (worker !== null) await rows.setWorker(row.id, worker);
      else await this.clearAway(row).then(() => rows.drop(row.id));
      return worker;
    };
    const started = launch(flight).then(
      (worker) => this.insist(row, () => settle(worker)),
      async (error: unknown) => {
        // The command may have begun even so.
        const worker = await this.insist(row, async () => settle(await this.findLaunched(row)));
        if (worker === null) throw error;
        return worker;
      },
    );
    flight.started = started;
    flight.done = started
      .then((worker) => (worker === null ? null : this.insist(row, () => this.follow(row, worker))))
      .catch(ignore)
      .finally(() => this.flights.delete(row.id));
    return flight;
  }

  private async launch(
    row: RolloutRow,
    request: RolloutRequest,
    flight: Flight,
  ): Promise<string | null> {
    const { keys, edges, rows } = this.parts;
    // It may have been read just before an earlier flight came to its end.
    const now = await rows.find({ project: row.project, name: row.job }, row.name);
    if (now?.id !== row.id || now.worker !== null) return now?.id === row.id ? now.worker : null;
    const key = createKeyOf(row);
    const [create, command] = planOf(row, request, await keys.createFor(row.project, key.rollout!));
    const [worker] = await makeSandboxes(this.parts, key, create, () => !flight.isCancelled).catch(
      (error: unknown) => {
        throw flight.isCancelled ? problem("conflict", "the rollout was cancelled") : error;
      },
    );
    const { link, target } = edges.route({ project: row.project }, worker!.id);
    await link.ask("run", {
      ...target,
      command: commandId,
      request: command,
      files: [],
      waitMs: 0,
    });
    return worker!.id;
  }

  private async findWorker(row: RolloutRow): Promise<string | null> {
    const [id] = (await this.parts.bindings.find(createKeyOf(row)))?.sandboxes ?? [];
    return row.worker ?? (id === undefined ? null : formatId(id));
  }

  private async findLaunched(row: RolloutRow): Promise<string | null> {
    const worker = await this.findWorker(row);
    return worker !== null && (await this.awaitCommand(row, worker, 0)) ? worker : null;
  }

  private async awaitCommand(
    { project }: RolloutRow,
    worker: string,
    waitMs: number | null,
  ): Promise<CommandInfo | null> {
    const { link, target } = this.parts.edges.route({ project }, worker);
    return link
      .ask("wait", { ...target, command: commandId, waitMs, resumes: false })
      .catch((error: unknown) => (isGone(error) ? null : Promise.reject(error as Error)));
  }

  private async follow(row: RolloutRow, worker: string): Promise<void> {
    const info = await this.awaitCommand(row, worker, null);
    await this.clearAway({ ...row, worker });
    const none = { base64: "", totalBytes: 0, omittedBytes: 0, omittedAt: 0 };
    const lost = {
      outcome: "lost",
      exitCode: null,
      signal: null,
      platformFault: true,
      durationMs: 0,
    } as const;
    const made = await this.parts.edges.list({
      ...{ project: row.project, selector: { labels: [], job: null, rollout: row.id } },
      ...{ includesEnded: true, after: null, limit: limits.sandboxesOfRollout },
    });
    await this.parts.rows.finish(row.id, info?.end ?? lost, {
      stdout: info?.stdout ?? none,
      stderr: info?.stderr ?? none,
      sandboxes: made.sort((a, b) => a.createdAtMs - b.createdAtMs).map(({ id }) => id),
    });
  }

  private async removeWorker(row: RolloutRow): Promise<void> {
    const worker = await this.findWorker(row);
    if (worker === null) return;
    const { link, target } = this.parts.edges.route({ project: row.project }, worker);
    await link.ask("remove", target).catch((error: unknown) => {
      if (!isGone(error)) throw error;
    });
  }

  private async clearAway(row: RolloutRow): Promise<void> {
    const { keys, edges } = this.parts;
    await keys.removeAllOf(row.id);
    await this.removeWorker(row);
    await edges.removeMany(row.project, { labels: [], job: null, rollout: row.id });
  }

  private async insist<A>({ name }: RolloutRow, task: () => Promise<A>): Promise<A> {
    const { signal } = this.stopped;
    for (let tries = 0; ; tries++) {
      try {
        return await task();
      } catch (error) {
        signal.throwIfAborted();
        if (tries === 0)
          this.parts.warn(`cannot record the rollout ${quoted(name)}: ${messageOf(error)}`);
        await sleep(retryMs, undefined, { signal });
      }
    }
  }
}
