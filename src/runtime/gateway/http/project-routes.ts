import * as HttpApiBuilder from "@effect/platform/HttpApiBuilder";
import { QuotaChange } from "../../../sdk/api/projects.ts";
import { api } from "../../../sdk/api/routes.ts";
import type { Services } from "../services.ts";
import { noteForAudit } from "./auditing.ts";
import { type GroupLayer, projectRoute, route } from "./exchange.ts";
import { readJson } from "./input.ts";

export function projectRoutes({ projects }: Services): GroupLayer<"projects"> {
  return HttpApiBuilder.group(api, "projects", (handlers) =>
    handlers
      .handleRaw(
        "list",
        projectRoute(async ({ key }) => ({ projects: await projects.list(key) })),
      )
      .handleRaw(
        "set",
        route(async ({ key, request }, { path: { project } }) => {
          const info = await projects.set(key, project, await readJson(request, QuotaChange));
          noteForAudit(request, { project });
          return info;
        }),
      )
      .handleRaw(
        "remove",
        route(async ({ key, request }, { path: { project } }) => {
          await projects.remove(key, project);
          noteForAudit(request, { project });
        }),
      ),
  );
}

export function auditRoutes({ audit }: Services): GroupLayer<"audit"> {
  return HttpApiBuilder.group(api, "audit", (handlers) =>
    handlers.handleRaw(
      "list",
      route(({ key }, { urlParams }) => audit.list(key, urlParams)),
    ),
  );
}
