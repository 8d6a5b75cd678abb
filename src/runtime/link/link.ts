/** Notices and calls over any ordered way of passing frames. */
import type * as Schema from "effect/Schema";
import type { Problem } from "../../sdk/api/problems.ts";
import { problem, ProblemError, surpriseProblem, type Warn } from "../problem.ts";
import type { gatewayCalls } from "./membership.ts";
import { type edgeCalls, linkVersion, type ToEdge, type ToGateway } from "./messages.ts";

type Body =
  | { readonly kind: "notice"; readonly notice: unknown }
  | { readonly kind: "call"; readonly id: number; readonly name: string; readonly request: unknown }
  | { readonly kind: "reply"; readonly id: number; readonly reply: unknown }
  | { readonly kind: "failure"; readonly id: number; readonly problem: Problem };

export interface Frame {
  readonly version: number;
  readonly body: Body;
}

export interface Transport {
  send(frame: Frame): void;
  listen(receive: (frame: Frame) => void): void;
}

type Calls = Record<
  string,
  { readonly request: Schema.Schema.Any; readonly reply: Schema.Schema.Any }
>;

export type Handlers<Served extends Calls> = {
  readonly [Name in keyof Served]: (
    request: Served[Name]["request"]["Type"],
  ) => Promise<Served[Name]["reply"]["Type"]>;
};

interface Pending {
  readonly resolve: (reply: unknown) => void;
  readonly reject: (error: ProblemError) => void;
}

export class Link<Told, Heard, Asked extends Calls, Served extends Calls> {
  private readonly transport: Transport;
  private readonly warn: Warn;
  private readonly pending = new Map<number, Pending>();
  private lastId = 0;
  private brokenBy: string | null = null;
  private hear: (notice: Heard) => void = () => undefined;
  private handlers: Partial<Handlers<Served>> = {};

  constructor(transport: Transport, warn: Warn) {
    this.transport = transport;
    this.warn = warn;
    transport.listen((frame) => this.receive(frame));
  }

  serve(hear: (notice: Heard) => void, handlers: Handlers<Served>): void {
    this.hear = hear;
    this.handlers = handlers;
  }

  tell(notice: Told): void {
    this.send({ kind: "notice", notice });
  }

  ask<Name extends keyof Asked & string>(
    name: Name,
    request: Asked[Name]["request"]["Type"],
  ): Promise<Asked[Name]["reply"]["Type"]> {
    if (this.brokenBy !== null) return Promise.reject(problem("unavailable", this.brokenBy));
    const id = ++this.lastId;
    return new Promise((resolve, reject) => {
      this.pending.set(id, { resolve, reject });
      this.send({ kind: "call", id, name, request });
    });
  }

  /** Its transport has ended. What was asked may or may not have been done. */
  break(cause: string): void {
    this.brokenBy = cause;
    for (const { reject } of this.pending.values()) reject(problem("unavailable", cause));
    this.pending.clear();
  }

  private send(body: Body): void {
    this.transport.send({ version: linkVersion, body });
  }

  private receive({ version, body }: Frame): void {
    if (version !== linkVersion) {
      return this.warn(`dropped a message of link version ${version}; this is ${linkVersion}`);
    }
    if (body.kind === "notice") return this.hear(body.notice as Heard);
    if (body.kind === "call") return void this.answer(body.id, body.name, body.request);
    const pending = this.pending.get(body.id);
    this.pending.delete(body.id);
    if (body.kind === "reply") pending?.resolve(body.reply);
    else pending?.reject(new ProblemError(body.problem));
  }

  private async answer(id: number, name: string, request: unknown): Promise<void> {
    try {
      const handler = Object.hasOwn(this.handlers, name) ? this.handlers[name] : undefined;
      if (handler === undefined) {
        throw new ProblemError({ code: "unavailable", message: `nothing serves ${name} yet` });
      }
      this.send({ kind: "reply", id, reply: await handler(request) });
    } catch (error) {
      const problem =
        error instanceof ProblemError ? error.problem : surpriseProblem(error, this.warn);
      this.send({ kind: "failure", id, problem });
    }
  }
}

export type LinkToEdge = Link<ToEdge, ToGateway, typeof edgeCalls, typeof gatewayCalls>;
/** Any way to put a call to an edge. */
export type Line = Pick<LinkToEdge, "ask">;
export type LinkToGateway = Link<ToGateway, ToEdge, typeof gatewayCalls, typeof edgeCalls>;

/** Two ends within one process. A frame arrives later, as it would over a network. */
export function localTransports(): [Transport, Transport] {
  const receivers: ((frame: Frame) => void)[] = [];
  const end = (own: number): Transport => ({
    send: (frame) => queueMicrotask(() => receivers[1 - own]?.(frame)),
    listen: (receive) => void (receivers[own] = receive),
  });
  return [end(0), end(1)];
}
