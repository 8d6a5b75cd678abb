/** E2B's SDKs send little again, so the gateway waits out an edge's restart for them. */
import { setTimeout as sleep } from "node:timers/promises";
import type { edgeCalls } from "../../link/messages.ts";
import { hasCode } from "../../problem.ts";
import { nowMs } from "../../time.ts";
import type { Caller } from "../caller.ts";
import type { Edges, Route } from "../edges.ts";
import type { IsWanted } from "../joint.ts";

// Longer than a node takes to be declared lost, and shorter than the SDKs wait for an answer.
const patienceMs = 45_000;
const pauseMs = 250;

/** Only for what may be done twice. */
export async function patiently<A>(isWanted: IsWanted, task: () => Promise<A>): Promise<A> {
  let untilMs: number | undefined;
  for (;;) {
    try {
      return await task();
    } catch (error) {
      untilMs ??= nowMs() + patienceMs;
      if (!hasCode(error, "unavailable") || nowMs() > untilMs || !isWanted()) throw error;
      await sleep(pauseMs, undefined, { ref: false });
    }
  }
}

type Calls = typeof edgeCalls;
type Rest<Name extends keyof Calls> = Omit<Calls[Name]["request"]["Type"], keyof Route["target"]>;
type Reply<Name extends keyof Calls> = Promise<Calls[Name]["reply"]["Type"]>;

/** The way to one sandbox, for as long as somebody waits. */
export class Reach {
  readonly id: string;
  readonly isWanted: IsWanted;
  private readonly edges: Edges;
  private readonly caller: Caller;

  constructor(edges: Edges, caller: Caller, id: string, isWanted: IsWanted) {
    this.edges = edges;
    this.caller = caller;
    this.id = id;
    this.isWanted = isWanted;
  }

  get route(): Route {
    return this.edges.route(this.caller, this.id);
  }

  ask<Name extends keyof Calls>(name: Name, rest: Rest<Name>): Reply<Name> {
    return patiently(this.isWanted, () => this.askOnce(name, rest));
  }

  async askOnce<Name extends keyof Calls>(name: Name, rest: Rest<Name>): Reply<Name> {
    const { link, target } = this.route;
    return link.ask(name, { ...target, ...rest });
  }
}
