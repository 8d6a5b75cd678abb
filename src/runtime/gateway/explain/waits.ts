/**
 * Gathers the core's reasons for the creates that wait at this gateway. It looks at the queue now
 * and then, a line at a time, so a create that is placed at once never passes through here.
 */
import type { LedgerMachine, PlacerMachine } from "../../../core/core.ts";
import { explainQueue, type Rejection, witnessRejections } from "../../../core/explain/explain.ts";
import type { Holdup } from "../../../core/explain/reasons.ts";
import type { RejectReason } from "../../../core/protocol.ts";
import type { Look, Wait, WaitingCreate } from "../../../sdk/api/explanations.ts";
import { formatId } from "../../link/ids.ts";
import { nowMs } from "../../time.ts";
import type { Placed, Waiting } from "../placing.ts";
import {
  belongsTo,
  createIdOf,
  shownKey,
  type WaitQuery,
  type WaitRecord,
  type Whose,
} from "./wait-record.ts";

export const lookPeriodMs = 250;
export const createsListed = 100;
// With thousands of lines, looks thin out.
const restMsPerLine = 0.5;
const looksPerLine = 6;
/** Past this many rejections between two looks, alike ones share their reasons. */
const ownReasonsPerLook = 64;
// The SDK sends a refused create again within a few seconds.
const retryWithinMs = 10_000;

interface Noted {
  readonly ahead: number;
  readonly first: Look;
  /** Its line's: the last look of each stretch with one cause. */
  readonly looks: readonly Look[];
}

export interface WaitParts {
  readonly gatewayId: number;
  readonly placer: { readonly bare: PlacerMachine };
  readonly ledger: () => LedgerMachine;
  readonly policyVersion: () => number | null;
  /** By request. */
  readonly waiting: ReadonlyMap<number, Waiting>;
  readonly keep: (record: WaitRecord) => void;
}

function ownerOf({ order: { key } }: Waiting): Whose {
  return { project: key.project, rollout: key.isWorker ? null : (key.rollout?.id ?? null) };
}

/** The placer answers a `Cancel` as if the queue's time were up. */
function refusalOf({ isWanted, untilMs }: Waiting, reason: RejectReason): Wait["result"] {
  if (reason !== "queue-timeout" && reason !== "quota") return reason;
  return !isWanted() ? "cancelled" : nowMs() >= untilMs ? "queueMs" : reason;
}

function isAlike(a: Look | undefined, b: Look | undefined): boolean {
  return a?.cause === b?.cause && a?.policyVersion === b?.policyVersion;
}

export class Waits {
  private readonly parts: WaitParts;
  private readonly noted = new Map<number, Noted>();
  private readonly ids = new WeakMap<Waiting, string>();
  private readonly lastWords = new Map<number, Look>();
  private readonly shared = new Map<string, Look>();
  /** By project and key, oldest first, so that the try which gets through leads back to the others. */
  private readonly refusedAtMs = new Map<string, number>();
  private lines = new Map<string, Look[]>();
  private rejections = 0;
  private nextLookMs = 0;

  constructor(parts: WaitParts) {
    this.parts = parts;
    witnessRejections(parts.placer.bare, parts.ledger, (it) => this.noteRejection(it));
  }

  look(): void {
    const startMs = nowMs();
    this.shared.clear();
    this.rejections = 0;
    for (const [key, atMs] of this.refusedAtMs) {
      if (atMs > startMs - retryWithinMs) break;
      this.refusedAtMs.delete(key);
    }
    if (startMs < this.nextLookMs) return;
    const { placer, ledger } = this.parts;
    const seen = explainQueue(placer.bare, ledger(), startMs, (it) => this.noted.has(it));
    this.nextLookMs = startMs + restMsPerLine * seen.length;
    const lines = new Map<string, Look[]>();
    for (const { line, holdup, newcomers } of seen) {
      const [first, looks] = [this.stamp(holdup), this.lines.get(line) ?? []];
      if (isAlike(looks.at(-1), first)) looks.pop();
      if (looks.push(first) > looksPerLine) looks.shift();
      lines.set(line, looks);
      for (const { request, ahead } of newcomers) this.noted.set(request, { ahead, first, looks });
    }
    this.lines = lines;
  }

  /** Call it with each of the placer's answers. */
  settle(request: number, waiting: Waiting, placed: Placed): void {
    const key = `${waiting.order.key.project}\n${waiting.order.key.key}`;
    const isPlaced = typeof placed !== "string";
    const wasRefused = this.refusedAtMs.delete(key);
    if (isPlaced && !wasRefused && !this.noted.has(request)) return;
    if (!isPlaced) this.refusedAtMs.set(key, nowMs());
    const result = isPlaced ? "placed" : refusalOf(waiting, placed);
    const record = this.recordOf(request, waiting, result, this.lastWords.get(request));
    const sandboxes = isPlaced ? placed.map(formatId) : [];
    this.parts.keep({ ...record, untilMs: Math.round(nowMs()), sandboxes });
    this.noted.delete(request);
    this.lastWords.delete(request);
  }

  /** Those that wait here now, as things stand at this moment. */
  find(query: WaitQuery): WaitRecord[] {
    const found = this.select(query).filter(([, it]) => this.idOf(it) === query.name);
    if (found.length === 0) return [];
    const { placer, ledger } = this.parts;
    const lines = explainQueue(placer.bare, ledger(), nowMs(), () => false);
    return found.map(([request, waiting]) => {
      for (const { holdup, newcomers } of lines) {
        const { ahead } = newcomers.find((it) => it.request === request) ?? {};
        if (ahead === undefined) continue;
        return { ...this.recordOf(request, waiting, "waiting", this.stamp(holdup)), ahead };
      }
      return { ...this.recordOf(request, waiting, "waiting", undefined), ahead: null };
    });
  }

  list(whose: Whose): WaitingCreate[] {
    return this.select(whose)
      .slice(0, createsListed)
      .map(([, it]) => ({
        ...{ id: this.idOf(it), key: shownKey(it.order.key.key), job: it.order.spec.job },
        ...{ sandboxes: it.order.count, sinceMs: Math.round(it.sinceMs) },
      }));
  }

  private select(whose: Whose): [number, Waiting][] {
    return [...this.parts.waiting].filter(([, it]) => belongsTo(whose, ownerOf(it)));
  }

  private idOf(waiting: Waiting): string {
    const id = this.ids.get(waiting) ?? createIdOf(waiting.order.key);
    this.ids.set(waiting, id);
    return id;
  }

  private stamp(holdup: Holdup): Look {
    return { atMs: Math.round(nowMs()), policyVersion: this.parts.policyVersion(), ...holdup };
  }

  private noteRejection(rejection: Rejection): void {
    const { request, reason, line } = rejection;
    const order = this.parts.waiting.get(request)?.order;
    if (order === undefined) return;
    const { cpuMilli, memoryMiB, diskMiB, image } = order.spec;
    const kind = [line, reason, order.count, cpuMilli, memoryMiB, diskMiB, image].join(" ");
    const alike = ++this.rejections > ownReasonsPerLook ? this.shared.get(kind) : undefined;
    const look = alike ?? this.stamp(rejection.explain());
    this.shared.set(kind, look);
    this.lastWords.set(request, look);
  }

  private recordOf(
    request: number,
    waiting: Waiting,
    result: Wait["result"],
    last: Look | undefined,
  ): WaitRecord {
    const { key, spec, count } = waiting.order;
    const noted = this.noted.get(request);
    const since = noted?.looks.filter(({ atMs }) => atMs > noted.first.atMs) ?? [];
    if (last !== undefined && isAlike(since.at(-1), last)) since.pop();
    return {
      ...{ attempt: `${this.parts.gatewayId}.${request}`, id: this.idOf(waiting), key: key.key },
      ...ownerOf(waiting),
      ...{ sinceMs: Math.round(waiting.sinceMs), untilMs: null, result, sandboxes: [] },
      asked: {
        sandboxes: count,
        cpuMilli: count * spec.cpuMilli,
        memoryMiB: count * spec.memoryMiB,
      },
      ...{ priority: spec.priority, ahead: noted?.ahead ?? null },
      holdups: [noted?.first, ...since, last].filter((it) => it !== undefined),
    };
  }
}
