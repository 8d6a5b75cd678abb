/** Joins a route of the API to a plain async function. */
import type { ApiGroup } from "@effect/platform/HttpApiGroup";
import * as HttpServerResponse from "@effect/platform/HttpServerResponse";
import type { HttpServerRequest } from "@effect/platform/HttpServerRequest";
import * as NodeHttpServerRequest from "@effect/platform-node/NodeHttpServerRequest";
import * as Effect from "effect/Effect";
import type { Layer } from "effect/Layer";
import type { IncomingMessage, ServerResponse } from "node:http";
import type { KeyInfo } from "../../../sdk/api/keys.ts";
import type { Permission } from "../../../sdk/api/permissions.ts";
import { problem } from "../../problem.ts";
import type { Caller } from "../caller.ts";
import type { IsWanted } from "../joint.ts";
import type { Keys } from "../keys.ts";
import { unknownField } from "./input.ts";

export interface Exchange {
  readonly request: IncomingMessage;
  readonly response: ServerResponse;
  readonly key: KeyInfo;
  readonly caller: Caller;
  readonly isWanted: IsWanted;
}

export interface Routed {
  readonly request: HttpServerRequest;
  readonly urlParams?: object;
}

const exchanges = new WeakMap<IncomingMessage, Exchange>();

/** Every request passes here before any route sees it. */
export async function authenticate(
  keys: Keys,
  request: IncomingMessage,
  response: ServerResponse,
): Promise<Exchange> {
  const { authorization = "", "x-dsec-key": own } = request.headers;
  const secret = own?.toString() ?? /^Bearer +(.+)$/i.exec(authorization)?.[1];
  if (secret === undefined)
    throw problem("unauthorized", "send an API key as Authorization: Bearer KEY");
  return admit(keys, secret, request, response);
}

export async function admit(
  keys: Keys,
  secret: string,
  request: IncomingMessage,
  response: ServerResponse,
): Promise<Exchange> {
  const key = await keys.identify(secret);
  if (key === null)
    throw problem("unauthorized", "the API key is wrong, was revoked or has expired");
  keys.open.add(response, secret);
  const exchange = {
    request,
    response,
    key,
    caller: { project: key.project, rollout: key.rollout },
    isWanted: () => !response.destroyed,
  };
  exchanges.set(request, exchange);
  return exchange;
}

export function exchangeOf(request: HttpServerRequest): Exchange {
  return exchanges.get(NodeHttpServerRequest.toIncomingMessage(request))!;
}

/** The one test of a permission, for the router, its shortcuts and all that is beside them. */
export function mayDo({ key }: Exchange, needs: Permission | "any"): boolean {
  return needs === "any" || key.permissions.includes(needs);
}

/** A route of the API names its permission with `Needs`. This is for what is served beside them. */
export function demand(exchange: Exchange, permission: Permission | "any"): void {
  if (mayDo(exchange, permission)) return;
  throw problem("forbidden", `this needs a key with the permission "${permission}"`);
}

/** The router drops what it does not know, and a misspelt filter must not match everything. */
function checkQuery(url: string, decoded: object): void {
  const at = url.indexOf("?");
  for (const name of at < 0 ? [] : new URLSearchParams(url.slice(at)).keys()) {
    if (!Object.hasOwn(decoded, name)) throw unknownField(name, []);
  }
}

/** Its failures are defects here: the server turns each into its answer. */
export function route<Input extends Routed, A>(
  handle: (exchange: Exchange, input: Input) => Promise<A>,
): (input: Input) => Effect.Effect<A> {
  return (input) =>
    Effect.promise(() => {
      const exchange = exchangeOf(input.request);
      checkQuery(input.request.url, input.urlParams ?? {});
      return handle(exchange, input);
    });
}

/** For what concerns a whole project, and so is closed to a rollout's key. */
export function projectRoute<Input extends Routed, A>(
  handle: (exchange: Exchange & { readonly project: string }, input: Input) => Promise<A>,
): (input: Input) => Effect.Effect<A> {
  return route((exchange, input) => {
    const { project, rollout } = exchange.caller;
    if (rollout === undefined) return handle({ ...exchange, project }, input);
    throw problem("forbidden", "a rollout's key reaches only that rollout's sandboxes");
  });
}

/** For a route that has streamed its own answer. */
export const answered = HttpServerResponse.empty();

export type GroupLayer<Name extends string> = Layer<ApiGroup<"dsec", Name>>;
