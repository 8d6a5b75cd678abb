import * as HttpApiBuilder from "@effect/platform/HttpApiBuilder";
import { ApplyRequest, PromoteRequest, RollbackRequest } from "../../../sdk/api/policy.ts";
import { api } from "../../../sdk/api/routes.ts";
import { ignore } from "../../promises.ts";
import { within } from "../../time.ts";
import { PolicyChanges } from "../policy/changes.ts";
import { changeOf } from "../policy/log.ts";
import type { Services } from "../services.ts";
import { type Exchange, type GroupLayer, route } from "./exchange.ts";
import { readJson } from "./input.ts";

const storeWaitMs = 1000;

function signed<Request>({ key }: Exchange, request: Request): Request & { author: string } {
  return { ...request, author: `${key.id} of ${key.project}` };
}

export function policyRoutes({ cluster }: Services): GroupLayer<"policy"> {
  const { policy, revisions } = cluster;
  const changes = new PolicyChanges(cluster);
  return HttpApiBuilder.group(api, "policy", (handlers) =>
    handlers
      .handleRaw(
        "status",
        route(async () => {
          // The change that its reader has just made may have gone through another gateway.
          await within(storeWaitMs, revisions.poll().catch(ignore));
          return policy.status();
        }),
      )
      .handleRaw(
        "version",
        route((_, { path }) => policy.log.version(path.version)),
      )
      .handleRaw(
        "history",
        route(async (_, { urlParams }) => ({
          changes: (await policy.log.entries(urlParams.before)).map(changeOf),
        })),
      )
      .handleRaw(
        "apply",
        route(async (it) => changes.apply(signed(it, await readJson(it.request, ApplyRequest)))),
      )
      .handleRaw(
        "promote",
        route(async (it) =>
          changes.promote(signed(it, await readJson(it.request, PromoteRequest))),
        ),
      )
      .handleRaw(
        "rollback",
        route(async (it) =>
          changes.rollback(signed(it, await readJson(it.request, RollbackRequest))),
        ),
      ),
  );
}
