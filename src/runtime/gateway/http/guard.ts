/** Stands before every route of the API, and checks the permission that its definition names. */
import * as HttpApi from "@effect/platform/HttpApi";
import * as HttpRouter from "@effect/platform/HttpRouter";
import { HttpServerRequest } from "@effect/platform/HttpServerRequest";
import * as Context from "effect/Context";
import * as Effect from "effect/Effect";
import * as Option from "effect/Option";
import { Needs, type Permission } from "../../../sdk/api/permissions.ts";
import { api } from "../../../sdk/api/routes.ts";
import { demand, exchangeOf } from "./exchange.ts";

export interface Rule {
  /** Its group and its name, such as `keys.create`. */
  readonly action: string;
  readonly needs: Permission | "any";
}

/** By method and path, such as `GET /v1/keys`. */
export function rulesOfApi(): Map<string, Rule> {
  const rules = new Map<string, Rule>();
  HttpApi.reflect(api, {
    onGroup: () => undefined,
    onEndpoint: ({ group, endpoint, mergedAnnotations }) => {
      const action = `${group.identifier}.${endpoint.name}`;
      const needs = Option.getOrElse(
        Context.getOption(mergedAnnotations, Needs),
        () => "admin" as const,
      );
      rules.set(`${endpoint.method} ${endpoint.path}`, { action, needs });
    },
  });
  return rules;
}

export function guard<E, R>(router: HttpRouter.HttpRouter<E, R>): HttpRouter.HttpRouter<E, R> {
  const rules = rulesOfApi();
  const guarded = [...router.routes].map(({ method, path, handler, uninterruptible }) => {
    const { needs } = rules.get(`${method} ${path}`)!;
    const checked = Effect.flatMap(HttpServerRequest, (request) => {
      if (needs !== "any") demand(exchangeOf(request), needs);
      return handler;
    });
    return HttpRouter.makeRoute(method, path, checked, { uninterruptible });
  });
  return HttpRouter.fromIterable(guarded) as HttpRouter.HttpRouter<E, R>;
}
