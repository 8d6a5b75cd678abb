/** Stands before every route of the API. It checks the route's permission, and audits the call. */
import { HttpApiDecodeError } from "@effect/platform/HttpApiError";
import * as HttpRouter from "@effect/platform/HttpRouter";
import { HttpServerRequest } from "@effect/platform/HttpServerRequest";
import * as Cause from "effect/Cause";
import * as Effect from "effect/Effect";
import * as Exit from "effect/Exit";
import type { IncomingMessage } from "node:http";
import { hasCode } from "../../problem.ts";
import { ignore } from "../../promises.ts";
import { nameRoute } from "../monitor/meter.ts";
import type { Services } from "../services.ts";
import { problemOf } from "./answers.ts";
import { callOf, withDetail } from "./auditing.ts";
import { demand, type Exchange, exchangeOf } from "./exchange.ts";
import { guessRule, type Rule, rules } from "./rules.ts";

const ownImages = ["sandboxes.snapshot", "images.remove"];

function resultOf(exit: Exit.Exit<unknown, unknown>): string {
  if (Exit.isSuccess(exit)) return "ok";
  const error = Cause.squash(exit.cause);
  return error instanceof HttpApiDecodeError ? "invalid" : problemOf(error, ignore).code;
}

function audited<A, E, R>(
  services: Services,
  rule: Rule,
  { request, key }: Exchange,
  handler: Effect.Effect<A, E, R>,
): Effect.Effect<A, E, R> {
  const { audit } = services;
  const call = callOf(services, rule, request, key);
  const end = (exit: Exit.Exit<A, E>): Promise<void> =>
    audit.end(withDetail(services, rule, request, call), resultOf(exit));
  return Effect.promise(() => audit.begin(call)).pipe(
    Effect.zipRight(handler),
    Effect.onExit((exit) => Effect.promise(() => end(exit))),
    // The work goes on if its client leaves, so the log must wait for its result.
    Effect.uninterruptible,
  );
}

async function refuse(
  services: Services,
  rule: Rule,
  exchange: Exchange,
  error: unknown,
): Promise<never> {
  if (rule.audits !== "none") {
    const { request, key } = exchange;
    await services.audit.refuse(key.id, () => callOf(services, rule, request, key));
  }
  throw error;
}

export function guard<E, R>(
  services: Services,
  router: HttpRouter.HttpRouter<E, R>,
): HttpRouter.HttpRouter<E, R> {
  const guarded = [...router.routes].map(({ method, path, handler, uninterruptible }) => {
    const rule = rules.find((it) => it.method === method && it.path === path)!;
    const checked = Effect.flatMap(HttpServerRequest, (request) => {
      const exchange = exchangeOf(request);
      nameRoute(exchange.request, rule.action);
      try {
        demand(exchange, rule.needs);
      } catch (error) {
        return Effect.promise(() => refuse(services, rule, exchange, error));
      }
      // A rollout's snapshots are its own, and are as many as its sandboxes.
      const isRoutine = exchange.caller.rollout !== undefined && ownImages.includes(rule.action);
      return rule.audits === "all" && !isRoutine
        ? audited(services, rule, exchange, handler)
        : handler;
    });
    return HttpRouter.makeRoute(method, path, checked, { uninterruptible });
  });
  return HttpRouter.fromIterable(guarded);
}

/** For a request that has failed before any route saw it. */
export async function auditStranger(
  services: Services,
  request: IncomingMessage,
  error: unknown,
): Promise<never> {
  const rule = hasCode(error, "unauthorized")
    ? guessRule(request.method!, request.url!)
    : undefined;
  if (rule !== undefined && rule.audits !== "none") {
    await services.audit.refuse(undefined, () => callOf(services, rule, request, null));
  }
  throw error;
}
