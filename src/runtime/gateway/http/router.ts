/** The API's routes as one Node request handler. */
import * as HttpApiBuilder from "@effect/platform/HttpApiBuilder";
import { HttpApiDecodeError } from "@effect/platform/HttpApiError";
import * as HttpRouter from "@effect/platform/HttpRouter";
import * as HttpServer from "@effect/platform/HttpServer";
import { RouteNotFound } from "@effect/platform/HttpServerError";
import { HttpServerRequest } from "@effect/platform/HttpServerRequest";
import * as NodeHttpServer from "@effect/platform-node/NodeHttpServer";
import * as NodeHttpServerRequest from "@effect/platform-node/NodeHttpServerRequest";
import * as Cause from "effect/Cause";
import * as Context from "effect/Context";
import * as Effect from "effect/Effect";
import * as Layer from "effect/Layer";
import type * as Scope from "effect/Scope";
import type { RequestListener } from "node:http";
import { api } from "../../../sdk/api/routes.ts";
import { problem, quoted } from "../../problem.ts";
import type { Services } from "../services.ts";
import { sendError } from "./answers.ts";
import { commandRoutes } from "./command-routes.ts";
import { answered } from "./exchange.ts";
import { explainRoutes } from "./explain-routes.ts";
import { fileRoutes } from "./file-routes.ts";
import { guard } from "./guard.ts";
import { imageRoutes } from "./image-routes.ts";
import { issueProblem } from "./input.ts";
import { jobRoutes } from "./job-routes.ts";
import { nodeRoutes, overviewRoutes } from "./node-routes.ts";
import { joinTokenRoutes, keyRoutes } from "./key-routes.ts";
import { auditRoutes, projectRoutes } from "./project-routes.ts";
import { policyRoutes } from "./policy-routes.ts";
import { sandboxRoutes } from "./sandbox-routes.ts";
import { screenRoutes } from "./screen-routes.ts";
import { trajectoryRoutes } from "./trajectory-routes.ts";

// A name of 255 characters, each of them escaped.
const maxParamLength = 1024;

function explain(error: unknown): unknown {
  if (error instanceof HttpApiDecodeError) return issueProblem(error.issues[0]!);
  if (!(error instanceof RouteNotFound)) return error;
  const { method, url } = error.request;
  return problem(
    "not-found",
    `there is no route ${method} ${quoted(url)}; /openapi.json lists them`,
  );
}

export function makeRouter(services: Services): Effect.Effect<RequestListener, never, Scope.Scope> {
  const answerFailure = (
    cause: Cause.Cause<unknown>,
  ): Effect.Effect<typeof answered, never, HttpServerRequest> =>
    Effect.map(HttpServerRequest, (request) => {
      sendError(
        NodeHttpServerRequest.toServerResponse(request),
        explain(Cause.squash(cause)),
        services.warn,
      );
      return answered;
    });
  const groups = Layer.mergeAll(
    ...([nodeRoutes(services), overviewRoutes(services)] as const),
    ...([sandboxRoutes(services), commandRoutes(services), fileRoutes(services)] as const),
    ...([policyRoutes(services), explainRoutes(services)] as const),
    ...([screenRoutes(services), imageRoutes(services), keyRoutes(services)] as const),
    ...([projectRoutes(services), auditRoutes(services), joinTokenRoutes(services)] as const),
    ...([trajectoryRoutes(services), jobRoutes(services)] as const),
  );
  const parts = Layer.mergeAll(
    Layer.provide(HttpApiBuilder.api(api), groups),
    HttpApiBuilder.Router.Live,
    HttpApiBuilder.Middleware.layer,
    HttpServer.layerContext,
  );
  return Effect.gen(function* () {
    const context = yield* Layer.build(parts);
    const { add } = Context.get(context, HttpApiBuilder.Middleware);
    yield* add((app) => Effect.catchAllCause(app, answerFailure));
    const routes = Context.get(context, HttpApiBuilder.Router);
    const guarded = { ...routes, router: Effect.map(routes.router, (it) => guard(services, it)) };
    const app = yield* Effect.provide(
      HttpApiBuilder.httpApp,
      Context.add(context, HttpApiBuilder.Router, guarded),
    );
    return yield* Effect.provide(NodeHttpServer.makeHandler(app), context);
  }).pipe(HttpRouter.withRouterConfig({ maxParamLength }), Effect.withTracerEnabled(false));
}
