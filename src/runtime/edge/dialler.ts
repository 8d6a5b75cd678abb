/** Keeps an edge linked to every gateway: those that it was given, and those that they tell of. */
import { setTimeout as sleep } from "node:timers/promises";
import { InputError } from "../../core/errors.ts";
import { isUntrusted, tlsHintFor } from "../../sdk/gateways.ts";
import { dial, type Dialling } from "../link/dial.ts";
import type { SocketTransport } from "../link/socket.ts";
import { messageOf, ProblemError, type Warn } from "../problem.ts";
import { nowMs } from "../time.ts";
import type { Uplinks } from "./uplinks.ts";

const lookPeriodMs = 250;
const retryMs = 750;
// An address that led to a gateway which is linked already may lead to another next time.
const twinRetryMs = 5000;
const complainAfterMs = 5000;
const finalRefusals = ["unauthorized", "forbidden", "unsupported", "invalid"];

export interface DiallerOptions extends Omit<Dialling, "role"> {
  /** Each may lead to any gateway, as through a load balancer. */
  readonly seeds: readonly string[];
  /** From an earlier run, in case the seeds are down. */
  readonly remembered: readonly string[];
  readonly remember: (urls: readonly string[]) => void;
  readonly warn: Warn;
}

interface Dialled {
  /** Infinity from the start of a dial to the end of its link. */
  dueMs: number;
  socket: SocketTransport | null;
  failingSinceMs: number | null;
  complaint: string | null;
}

export class Dialler {
  /** The URL of each gateway, as last heard. */
  known: readonly string[];
  private readonly uplinks: Uplinks;
  private readonly options: DiallerOptions;
  /** By URL. */
  private readonly dialled = new Map<string, Dialled>();
  private readonly timer: NodeJS.Timeout;
  private refusal: string | null = null;
  private isStopped = false;

  constructor(uplinks: Uplinks, options: DiallerOptions) {
    this.uplinks = uplinks;
    this.options = options;
    this.known = options.remembered;
    this.timer = setInterval(() => this.look(), lookPeriodMs);
    this.look();
  }

  /** Addresses at which a gateway answers now, or else all that are known. */
  get urls(): string[] {
    const lively = [...this.dialled].filter(([, { socket }]) => socket?.isLively);
    return lively.length > 0 ? lively.map(([url]) => url) : [...this.options.seeds, ...this.known];
  }

  /** It waits for as long as no gateway answers, but not if one refuses. */
  async untilJoined(): Promise<void> {
    while (this.uplinks.standing === null) {
      if (this.refusal !== null) throw new InputError({ message: this.refusal });
      await sleep(10);
    }
  }

  stop(): void {
    this.isStopped = true;
    clearInterval(this.timer);
  }

  private look(): void {
    const { gateways, linked } = this.uplinks;
    const { seeds, remember } = this.options;
    const urls = gateways.map(({ url }) => url).sort();
    if (linked.length > 0 && urls.join() !== this.known.join()) remember((this.known = urls));
    const missing = gateways.filter(({ id }) => !linked.includes(id)).map(({ url }) => url);
    const wanted = new Set(linked.length === 0 ? [...seeds, ...this.known] : missing);
    // An address that a gateway advertises may be wrong for this edge, and a seed right.
    if (missing.some((url) => this.dialled.get(url)?.failingSinceMs)) {
      for (const url of seeds) wanted.add(url);
    }
    for (const [url, { dueMs }] of this.dialled) {
      if (!wanted.has(url) && dueMs < nowMs()) this.dialled.delete(url);
    }
    for (const url of wanted) {
      const state = this.dialled.get(url) ?? {
        ...{ dueMs: 0, socket: null },
        ...{ failingSinceMs: null, complaint: null },
      };
      this.dialled.set(url, state);
      if (state.dueMs <= nowMs()) void this.link(url, state);
    }
  }

  private async link(url: string, state: Dialled): Promise<void> {
    const { secret, trust, warn } = this.options;
    state.dueMs = Infinity;
    let [socket, waitMs]: [SocketTransport | null, number] = [null, retryMs];
    try {
      socket = await dial(url, { role: "edge", secret, trust });
      if (this.isStopped || !(await this.uplinks.join(socket, socket))) {
        waitMs = this.uplinks.linked.length > 0 ? twinRetryMs : 0;
        return;
      }
      if (state.complaint !== null)
        warn(`linked to the gateway at ${url}`, { event: "gateway-reached", url });
      Object.assign(state, { socket, failingSinceMs: null, complaint: null });
      await socket.closed;
      waitMs = 0;
    } catch (error) {
      this.noteFailure(url, state, error);
    } finally {
      socket?.close("it is of no use");
      Object.assign(state, { socket: null, dueMs: nowMs() + waitMs * (0.5 + Math.random() / 2) });
    }
  }

  private noteFailure(url: string, state: Dialled, error: unknown): void {
    const fault = error as NodeJS.ErrnoException;
    const isRefusal = error instanceof ProblemError && finalRefusals.includes(error.problem.code);
    const tlsHint = tlsHintFor(new URL(url), fault, "with --tls-ca");
    const hint = tlsHint === undefined ? "" : `; ${tlsHint}`;
    const complaint = `cannot join the gateway at ${url}: ${messageOf(error) || fault.code}${hint}`;
    const isFirst = this.uplinks.standing === null;
    if (isFirst && (isRefusal || isUntrusted(fault)) && this.options.seeds.includes(url)) {
      this.refusal = complaint;
      return;
    }
    state.failingSinceMs ??= nowMs();
    const isLasting = isFirst || nowMs() - state.failingSinceMs > complainAfterMs;
    if (!isLasting || complaint === state.complaint) return;
    state.complaint = complaint;
    this.options.warn(`${complaint}; trying on`, { event: "gateway-unreachable", url });
  }
}
