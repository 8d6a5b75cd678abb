/** Gathers what any gateway, the store and the edge know of an id, as far as its reader may see. */
import { isWithin } from "../../../core/quota/projects.ts";
import type { Explanation, Wait, WaitingCreate } from "../../../sdk/api/explanations.ts";
import type { SandboxInfo } from "../../../sdk/api/sandboxes.ts";
import { formatId, parseId } from "../../link/ids.ts";
import { hasCode, problem, quoted } from "../../problem.ts";
import type { Bindings } from "../bindings.ts";
import type { Caller } from "../caller.ts";
import type { Cluster } from "../cluster/cluster.ts";
import { isLost } from "../cluster/roster.ts";
import type { Edges } from "../edges.ts";
import { createWords } from "./create-words.ts";
import { sandboxWords } from "./sandbox-words.ts";
import {
  createIdOf,
  shownKey,
  type WaitQuery,
  type WaitRecord,
  type Whose,
} from "./wait-record.ts";
import { triesShown, type WaitRows } from "./wait-rows.ts";
import { createsListed, type Waits } from "./waits.ts";

const peerWaitMs = 2000;

export interface Reader extends Caller {
  /** Whether it may learn the names of projects that are not its own or below that. */
  readonly seesAll: boolean;
}

export interface ExplanationParts {
  readonly cluster: Cluster;
  readonly edges: Edges;
  readonly bindings: Bindings;
  readonly waits: Waits;
  readonly rows: WaitRows;
}

type Gather<Request, Item> = (request: Request) => Promise<Item[]>;

function whoseOf({ project, rollout }: Caller): Whose {
  return { project, rollout: rollout?.id ?? null };
}

function stateOf(info: SandboxInfo): NonNullable<Explanation["sandbox"]>["info"] {
  const { id, node, state, outcome, reason, platformFault, createdAtMs, endedAtMs } = info;
  return { id, node, state, outcome, reason, platformFault, createdAtMs, endedAtMs };
}

function waitFor(reader: Reader, record: WaitRecord): Wait {
  const { sinceMs, untilMs, result, asked, priority, ahead } = record;
  const named = (project: string | null): string | null =>
    project !== null && (reader.seesAll || isWithin(project, reader.project)) ? project : null;
  const holdups = record.holdups.map((look) => ({
    ...look,
    rivals: look.rivals.map((it) => ({ ...it, project: named(it.project) })),
  }));
  return { sinceMs, untilMs, result, asked, priority, ahead, holdups };
}

export class Explanations {
  private readonly parts: ExplanationParts;
  private readonly findHeld: Gather<WaitQuery, WaitRecord>;
  private readonly listHeld: Gather<Whose, WaitingCreate>;

  constructor(parts: ExplanationParts) {
    const { cluster, waits, rows } = parts;
    const gather = <Request, Item>(
      topic: string,
      own: (request: Request) => Item[],
    ): Gather<Request, Item> => {
      const ask = cluster.peers.share(topic, own);
      return async (request) => [own(request), ...(await ask(request, peerWaitMs)).values()].flat();
    };
    this.parts = parts;
    this.findHeld = gather("waits", (it) => [...waits.find(it), ...rows.findUnwritten(it)]);
    this.listHeld = gather("waiting", (it) => waits.list(it));
  }

  async listWaiting(reader: Reader): Promise<WaitingCreate[]> {
    const all = await this.listHeld(whoseOf(reader));
    return all.sort((a, b) => a.sinceMs - b.sinceMs).slice(0, createsListed);
  }

  /** A key may look like an id, so it is tried last. */
  async explain(reader: Reader, id: string): Promise<Explanation> {
    const sandbox = await this.findSandbox(reader, id);
    const create =
      sandbox !== null
        ? await this.findCreateOf(reader, id)
        : ((id.startsWith("cr-") ? await this.findCreate(reader, id) : null) ??
          (await this.findCreateByKey(reader, id)));
    if (sandbox === null && create === null) {
      const cause = `no sandbox, and no create with that id or key, is on record for ${reader.project}`;
      const hint = reader.seesAll ? "; name another project with --project" : "";
      throw problem("not-found", `cannot explain ${quoted(id)}: ${cause}${hint}`);
    }
    const text = [
      ...(sandbox === null ? [] : sandboxWords(sandbox)),
      ...(create === null ? ["No wait of its create is on record."] : createWords(create)),
    ];
    return { text, create, sandbox };
  }

  private async findSandbox(reader: Reader, id: string): Promise<Explanation["sandbox"]> {
    const { edges, cluster } = this.parts;
    const orNull = (error: unknown): null => {
      if (hasCode(error, "not-found") || hasCode(error, "ended")) return null;
      throw error;
    };
    const inspect = async (): Promise<NonNullable<Explanation["sandbox"]>> => {
      const { link, target } = edges.route(reader, id);
      const info = stateOf(await link.ask("inspect", target));
      const story = await link.ask("explain", target).catch(orNull);
      const atMs = info.outcome === "lost" ? cluster.roster.lostAtMs(parseId(id)) : undefined;
      if (atMs === undefined) return { info, story, loss: null };
      const row = cluster.roster.rows.get(info.node)!;
      const node = row.isRemoved ? "removed" : isLost(row) ? "gone" : "back";
      return { info, story, loss: { atMs, name: row.name, node } };
    };
    return inspect().catch(orNull);
  }

  /** Oldest first. The gateways are asked before the store, as records move that way. */
  private async findRecords(reader: Reader, name: string): Promise<WaitRecord[]> {
    const query = { ...whoseOf(reader), name };
    const held = await this.findHeld(query);
    const stored = await this.parts.rows.find(query).catch((error: unknown) => {
      if (held.length === 0) throw error;
      return [];
    });
    const byAttempt = new Map([...held, ...stored].map((it) => [it.attempt, it]));
    return [...byAttempt.values()].sort((a, b) => a.sinceMs - b.sinceMs).slice(-triesShown);
  }

  private async findCreateOf(reader: Reader, sandbox: string): Promise<Explanation["create"]> {
    const [placed] = await this.findRecords(reader, sandbox);
    return placed === undefined ? null : this.findCreate(reader, placed.id);
  }

  private findCreateByKey(reader: Reader, given: string): Promise<Explanation["create"]> {
    const { project, rollout } = reader;
    const key = rollout ? `${rollout.id} ${given}` : given;
    return this.findCreate(reader, createIdOf({ project, key }), key);
  }

  private async findCreate(
    reader: Reader,
    id: string,
    knownKey?: string,
  ): Promise<Explanation["create"]> {
    const records = await this.findRecords(reader, id);
    const last = records.at(-1);
    const key = last?.key ?? knownKey;
    if (key === undefined) return null;
    // A try that was placed at once has left no record.
    const finding = this.parts.bindings.sandboxesOf({ project: reader.project, key });
    const bound = await finding.catch((error: unknown) => {
      if (last === undefined) throw error;
      return undefined;
    });
    if (last === undefined && bound === undefined) return null;
    const sandboxes = bound?.map(formatId) ?? last!.sandboxes;
    return { id, key: shownKey(key), sandboxes, waits: records.map((it) => waitFor(reader, it)) };
  }
}
