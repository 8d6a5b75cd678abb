/**
 * The steps of a hosted rollout. Any gateway may repeat each, also while another is at it. A start
 * is given up by closing its row, removing its worker, and only then looking whether it has run.
 */
import type { CommandInfo, CommandRequest } from "../../sdk/api/commands.ts";
import type { RolloutRequest } from "../../sdk/api/jobs.ts";
import type { KeyInfo } from "../../sdk/api/keys.ts";
import { limits } from "../../sdk/api/limits.ts";
import type { CreateRequest } from "../../sdk/api/sandboxes.ts";
import { randomUUID } from "node:crypto";
import { formatId } from "../link/ids.ts";
import { gatewayUrlInside } from "../network/addresses.ts";
import { hasCode, problem, type ProblemError } from "../problem.ts";
import type { CreateKey } from "./bindings.ts";
import { lostEnd, noOutput } from "./cluster/archived-log.ts";
import { type CreateParts, makeSandboxes } from "./creates.ts";
import type { IsWanted } from "./joint.ts";
import type { Keys } from "./keys.ts";
import type { RolloutRow, RolloutRows } from "./rollout-rows.ts";

const commandId = "rollout";
// Only a gateway that died leaves a worker idle.
const idleTtlMs = 600_000;

export interface StepParts extends CreateParts {
  readonly rows: RolloutRows;
  readonly keys: Keys;
}

export interface Launch {
  readonly request: RolloutRequest;
  /** The key that asked for it. */
  readonly maker: KeyInfo;
}

export function cancelledProblem(): ProblemError {
  return problem("conflict", "the rollout was cancelled");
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
  const key = { project, key: ` ${id}`, fingerprint, attempt: randomUUID() };
  return { ...key, rollout: { id, name, job }, isWorker: true };
}

function unlessGone(error: unknown): null {
  if (hasCode(error, "not-found")) return null;
  throw error;
}

export class RolloutSteps {
  private readonly parts: StepParts;
  private readonly row: RolloutRow;

  constructor(parts: StepParts, row: RolloutRow) {
    this.parts = parts;
    this.row = row;
  }

  /** Gives the worker's id once its command runs. After a failure it may run even so. */
  async launch({ request, maker }: Launch, isWanted: IsWanted): Promise<string> {
    const { parts, row } = this;
    const key = createKeyOf(row);
    const secret = await parts.keys.createFor(maker, key.rollout!);
    const [create, command] = planOf(row, request, secret);
    const [made] = await makeSandboxes(parts, key, create, isWanted).catch((error: unknown) => {
      throw isWanted() ? error : cancelledProblem();
    });
    // Whoever closes the row after this finds the worker by its key.
    const now = await parts.rows.get(row.id);
    if (now?.worker) return now.worker;
    if (now?.fate === "cancelled") throw cancelledProblem();
    if (now?.fate !== null) throw problem("unavailable", "another gateway has given up its start");
    const { link, target } = parts.edges.route({ project: row.project }, made!.id);
    await link.ask("run", {
      ...target,
      command: commandId,
      request: command,
      files: [],
      waitMs: 0,
    });
    return made!.id;
  }

  /** For a start that has failed or been left. Null if its command has not begun. */
  async settle(gateway: number): Promise<string | null> {
    const { rows } = this.parts;
    const { id } = this.row;
    let worker = await this.findLaunched();
    if (worker === null) {
      await rows.abandon(id, gateway);
      const now = await rows.get(id);
      // Another gateway has started it, or is at that.
      if (now !== undefined && (now.worker !== null || now.fate === null)) return now.worker;
      await this.clearAway(null);
      worker = await this.findLaunched();
    }
    await (worker === null ? rows.drop(id) : rows.setWorker(id, worker));
    return worker;
  }

  /** Waits for its end, and stores that. False if a node that is away may still hold some of it. */
  async record(worker: string): Promise<boolean> {
    const { rows, edges } = this.parts;
    const { id, project } = this.row;
    const info = await this.awaitCommand(worker, null);
    const isClear = await this.clearAway(worker).then(
      () => true,
      (error: unknown) => (hasCode(error, "unavailable") ? false : Promise.reject(error as Error)),
    );
    const wanted = { project, selector: { labels: [], job: null, rollout: id }, after: null };
    const made = await edges.list(
      { ...wanted, includesEnded: true, limit: limits.sandboxesOfRollout },
      await edges.holdingRollout(id),
    );
    // No client asked for that stop.
    const isCutShort =
      info?.end?.outcome === "stopped" && (await rows.get(id))?.fate === "abandoned";
    await rows.finish(id, isCutShort ? lostEnd : (info?.end ?? lostEnd), {
      stdout: info?.stdout ?? noOutput,
      stderr: info?.stderr ?? noOutput,
      sandboxes: made.sort((a, b) => a.createdAtMs - b.createdAtMs).map((it) => it.id),
    });
    return isClear;
  }

  async removeWorker(known: string | null): Promise<void> {
    const worker = known ?? (await this.findWorker());
    if (worker === null) return;
    const { link, target } = this.parts.edges.route({ project: this.row.project }, worker);
    await link.ask("remove", target).catch(unlessGone);
  }

  async clearAway(worker: string | null): Promise<void> {
    const { keys, edges } = this.parts;
    const { id, project } = this.row;
    await keys.removeAllOf(id);
    await this.removeWorker(worker);
    const selector = { labels: [], job: null, rollout: id };
    await edges.removeMany(project, selector, await edges.holdingRollout(id));
  }

  private async findWorker(): Promise<string | null> {
    const [id] = (await this.parts.bindings.find(createKeyOf(this.row)))?.sandboxes ?? [];
    return id === undefined ? null : formatId(id);
  }

  private async findLaunched(): Promise<string | null> {
    const worker = await this.findWorker();
    return worker !== null && (await this.awaitCommand(worker, 0)) ? worker : null;
  }

  private awaitCommand(worker: string, waitMs: number | null): Promise<CommandInfo | null> {
    const { link, target } = this.parts.edges.route({ project: this.row.project }, worker);
    const wait = { ...target, command: commandId, waitMs, resumes: false };
    return link.ask("wait", wait).catch(unlessGone);
  }
}
