import * as HttpApiBuilder from "@effect/platform/HttpApiBuilder";
import { api } from "../../../sdk/api/routes.ts";
import type { Reader } from "../explain/explanations.ts";
import type { Services } from "../services.ts";
import { demand, type Exchange, type GroupLayer, route } from "./exchange.ts";

function readerOf(exchange: Exchange, project: string | undefined): Reader {
  const { caller, key } = exchange;
  const seesAll = key.permissions.includes("monitor");
  if (project === undefined || project === caller.project) {
    if (!seesAll) demand(exchange, "read");
    return { ...caller, seesAll };
  }
  demand(exchange, "monitor");
  return { project, seesAll };
}

export function explainRoutes({ explanations }: Services): GroupLayer<"explanations"> {
  return HttpApiBuilder.group(api, "explanations", (handlers) =>
    handlers
      .handleRaw(
        "listWaiting",
        route(async (exchange, { urlParams }) => ({
          creates: await explanations.listWaiting(readerOf(exchange, urlParams.project)),
        })),
      )
      .handleRaw(
        "explain",
        route(async (exchange, { path, urlParams }) =>
          explanations.explain(readerOf(exchange, urlParams.project), path.id),
        ),
      ),
  );
}
