import * as HttpApiBuilder from "@effect/platform/HttpApiBuilder";
import { KeyRequest } from "../../../sdk/api/keys.ts";
import { api } from "../../../sdk/api/routes.ts";
import { problem } from "../../problem.ts";
import type { Keys } from "../keys.ts";
import type { Services } from "../services.ts";
import { type Exchange, type GroupLayer, projectRoute } from "./exchange.ts";
import { readJson } from "./input.ts";

export function keyRoutes(services: Services): GroupLayer<"keys"> {
  const keysFor = ({ key }: Exchange): Keys => {
    if (!key.admin) throw problem("forbidden", "only an admin key may manage keys");
    return services.keys;
  };
  return HttpApiBuilder.group(api, "keys", (handlers) =>
    handlers
      .handleRaw(
        "create",
        projectRoute(async (exchange) =>
          keysFor(exchange).create((await readJson(exchange.request, KeyRequest)).project),
        ),
      )
      .handleRaw(
        "list",
        projectRoute(async (exchange) => ({ keys: await keysFor(exchange).list() })),
      )
      .handleRaw(
        "revoke",
        projectRoute((exchange, { path: { id } }) => {
          if (id === exchange.key.id) throw problem("conflict", "a key cannot revoke itself");
          return keysFor(exchange).revoke(id);
        }),
      ),
  );
}
