import * as HttpApiBuilder from "@effect/platform/HttpApiBuilder";
import { api } from "../../../sdk/api/routes.ts";
import { overviewOf } from "../monitor/overview.ts";
import type { Services } from "../services.ts";
import { demand, type GroupLayer, projectRoute, route } from "./exchange.ts";

export function nodeRoutes({ monitor: { nodes } }: Services): GroupLayer<"nodes"> {
  return HttpApiBuilder.group(api, "nodes", (handlers) =>
    handlers
      .handleRaw(
        "list",
        route(() => nodes.list()),
      )
      .handleRaw(
        "drain",
        route((_, { path }) => nodes.setDraining(path.node, true)),
      )
      .handleRaw(
        "undrain",
        route((_, { path }) => nodes.setDraining(path.node, false)),
      )
      .handleRaw(
        "remove",
        route((_, { path }) => nodes.remove(path.node)),
      ),
  );
}

export function overviewRoutes({ monitor }: Services): GroupLayer<"overview"> {
  return HttpApiBuilder.group(api, "overview", (handlers) =>
    handlers.handleRaw(
      "get",
      projectRoute(async (exchange) => {
        const seesAll = exchange.key.permissions.includes("monitor");
        if (!seesAll) demand(exchange, "read");
        return overviewOf(await monitor.surveys.recent(), seesAll ? null : exchange.project);
      }),
    ),
  );
}
