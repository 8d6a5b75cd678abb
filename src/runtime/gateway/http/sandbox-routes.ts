import * as HttpApiBuilder from "@effect/platform/HttpApiBuilder";
import * as HttpServerResponse from "@effect/platform/HttpServerResponse";
import { CallRequest, type CallResult } from "../../../sdk/api/commands.ts";
import type { History } from "../../../sdk/api/history.ts";
import { SnapshotRequest } from "../../../sdk/api/images.ts";
import { limits } from "../../../sdk/api/limits.ts";
import { NetworkRequest } from "../../../sdk/api/network.ts";
import { api } from "../../../sdk/api/routes.ts";
import type { HistoryQuery, ListQuery } from "../../../sdk/api/routes/sandboxes.ts";
import {
  type Created,
  CreateRequest,
  type SandboxInfo,
  type SandboxList,
  TtlRequest,
} from "../../../sdk/api/sandboxes.ts";
import { VerifyRequest } from "../../../sdk/api/verifications.ts";
import { parseId } from "../../link/ids.ts";
import type { Selector } from "../../link/messages.ts";
import { checkRules } from "../../network/rules.ts";
import { fieldProblem } from "../../problem.ts";
import type { Caller } from "../caller.ts";
import type { Edges } from "../edges.ts";
import { historyEntryOf } from "../history.ts";
import { nodeForRules } from "../neighbours.ts";
import type { Services } from "../services.ts";
import { type Exchange, type GroupLayer, route } from "./exchange.ts";
import { readJson } from "./input.ts";

type Query = typeof ListQuery.Type;

function selectorOf({ rollout }: Caller, { label = [], job }: Query): Selector {
  const labels = label.map((text) => {
    const [name = "", value = null] = text.split(/=(.*)/s);
    if (name === "") throw fieldProblem("label", "expected NAME or NAME=VALUE");
    return { name, value };
  });
  return { labels, job: job ?? null, rollout: rollout?.id };
}

async function list(
  edges: Edges,
  caller: Caller,
  query: Query,
  pastSinceMs?: number,
): Promise<SandboxList> {
  const sandboxes = await edges.list({
    project: caller.project,
    selector: selectorOf(caller, query),
    includesEnded: query.ended ?? false,
    pastSinceMs,
    after: query.after === undefined ? null : parseId(query.after),
    limit: limits.sandboxesPerPage,
  });
  return { sandboxes, next: sandboxes[limits.sandboxesPerPage - 1]?.id ?? null };
}

async function history(
  edges: Edges,
  caller: Caller,
  { sinceMs = 0, ...query }: typeof HistoryQuery.Type,
): Promise<History> {
  const { sandboxes, next } = await list(edges, caller, { ...query, ended: true }, sinceMs);
  return { sandboxes: sandboxes.map(historyEntryOf), next };
}

export async function callFunction(
  { calls }: Services,
  { caller, request, isWanted }: Exchange,
): Promise<CallResult> {
  return calls.call(caller, await readJson(request, CallRequest), isWanted);
}

export function sandboxRoutes(services: Services): GroupLayer<"sandboxes"> {
  const { edges, creates, snapshots } = services;
  const ask = (
    name: "inspect" | "remove" | "pause" | "resume",
    caller: Caller,
    id: string,
  ): Promise<SandboxInfo> => {
    const { link, target } = edges.route(caller, id);
    return link.ask(name, target);
  };
  return HttpApiBuilder.group(api, "sandboxes", (handlers) =>
    handlers
      .handleRaw(
        "create",
        route(async ({ caller, request, isWanted }) => {
          const order = await readJson(request, CreateRequest);
          const created: Created = { sandboxes: await creates.create(caller, order, isWanted) };
          // It is plain JSON already, and the schema's pass over it was a tenth of a burst's cost.
          return HttpServerResponse.unsafeJson(created, { status: 201 });
        }),
      )
      .handleRaw(
        "findCreate",
        route(async ({ caller }, { path }) => ({
          sandboxes: await creates.find(caller, path.key),
        })),
      )
      .handleRaw(
        "call",
        route((exchange) => callFunction(services, exchange)),
      )
      .handleRaw(
        "list",
        route(({ caller }, { urlParams }) => list(edges, caller, urlParams)),
      )
      .handleRaw(
        "history",
        // A page has up to 64,000 steps, and the schema's pass over them would stall other requests.
        route(async ({ caller }, { urlParams }) =>
          HttpServerResponse.unsafeJson(await history(edges, caller, urlParams)),
        ),
      )
      .handleRaw(
        "inspect",
        route(({ caller }, { path }) => ask("inspect", caller, path.id)),
      )
      .handleRaw(
        "remove",
        route(({ caller }, { path }) => ask("remove", caller, path.id)),
      )
      .handleRaw(
        "pause",
        route(({ caller }, { path }) => ask("pause", caller, path.id)),
      )
      .handleRaw(
        "resume",
        route(({ caller }, { path }) => ask("resume", caller, path.id)),
      )
      .handleRaw(
        "setTtl",
        route(async ({ caller, request }, { path }) => {
          const { link, target } = edges.route(caller, path.id);
          return link.ask("setTtl", { ...target, request: await readJson(request, TtlRequest) });
        }),
      )
      .handleRaw(
        "setNetwork",
        route(async ({ caller, request }, { path }) => {
          const { key, ...rules } = await readJson(request, NetworkRequest);
          const { link, target } = edges.route(caller, path.id);
          checkRules(rules, services.network);
          nodeForRules(edges, rules, target.sandbox.node);
          return link.ask("setNetwork", { ...target, key, rules });
        }),
      )
      .handleRaw(
        "snapshot",
        route(async ({ caller, request, isWanted }, { path }) =>
          snapshots.take(caller, path.id, await readJson(request, SnapshotRequest), isWanted),
        ),
      )
      .handleRaw(
        "verify",
        route(async ({ caller, request }, { path }) =>
          services.verifications.verify(caller, path.id, await readJson(request, VerifyRequest)),
        ),
      )
      .handleRaw(
        "removeMany",
        route(async ({ caller }, { urlParams }) => {
          const selector = selectorOf(caller, urlParams);
          if (selector.labels.length === 0 && selector.job === null && urlParams.all !== true) {
            throw fieldProblem("label", "give a label, a job or all=true");
          }
          return { removed: await edges.removeMany(caller.project, selector) };
        }),
      ),
  );
}
