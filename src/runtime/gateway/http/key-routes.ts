import * as HttpApiBuilder from "@effect/platform/HttpApiBuilder";
import { JoinTokenRequest, KeyRequest } from "../../../sdk/api/keys.ts";
import { api } from "../../../sdk/api/routes.ts";
import type { Services } from "../services.ts";
import { noteForAudit } from "./auditing.ts";
import { type GroupLayer, route } from "./exchange.ts";
import { readJson } from "./input.ts";

export function keyRoutes({ keys }: Services): GroupLayer<"keys"> {
  return HttpApiBuilder.group(api, "keys", (handlers) =>
    handlers
      .handleRaw(
        "create",
        route(async ({ key, request }) => {
          const made = await keys.create(key, await readJson(request, KeyRequest));
          noteForAudit(request, {
            project: made.project,
            permissions: made.permissions,
            id: made.id,
          });
          return made;
        }),
      )
      .handleRaw(
        "list",
        route(async ({ key }) => ({ keys: await keys.list(key) })),
      )
      .handleRaw(
        "self",
        route(({ key }) => Promise.resolve(key)),
      )
      .handleRaw(
        "revoke",
        route(async ({ key, request }, { path, urlParams: { adopt = false } }) => {
          const { project, revoked } = await keys.revoke(key, path.id, adopt);
          noteForAudit(request, { project, revokedKeys: revoked.length });
        }),
      ),
  );
}

export function joinTokenRoutes({ cluster: { joinTokens } }: Services): GroupLayer<"joinTokens"> {
  return HttpApiBuilder.group(api, "joinTokens", (handlers) =>
    handlers
      .handleRaw(
        "create",
        route(async ({ request }) => {
          const { name = null } = await readJson(request, JoinTokenRequest);
          const made = await joinTokens.create(name);
          noteForAudit(request, { id: made.id });
          return made;
        }),
      )
      .handleRaw(
        "list",
        route(async () => ({ tokens: await joinTokens.list() })),
      )
      .handleRaw(
        "revoke",
        route((_, { path }) => joinTokens.revoke(path.id)),
      ),
  );
}
