import * as HttpApiBuilder from "@effect/platform/HttpApiBuilder";
import { api } from "../../../sdk/api/routes.ts";
import type { Services } from "../services.ts";
import { type GroupLayer, route } from "./exchange.ts";

export function nodeRoutes({ nodes }: Services): GroupLayer<"nodes"> {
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
