import * as HttpApiBuilder from "@effect/platform/HttpApiBuilder";
import type { Effect } from "effect/Effect";
import {
  ApplyRequest,
  type PolicyChanged,
  PromoteRequest,
  RollbackRequest,
} from "../../../sdk/api/policy.ts";
import { api } from "../../../sdk/api/routes.ts";
import { ignore } from "../../promises.ts";
import { within } from "../../time.ts";
import { PolicyChanges } from "../policy/changes.ts";
import { changeOf, type Signature } from "../policy/log.ts";
import type { Services } from "../services.ts";
import { noteForAudit } from "./auditing.ts";
import { type GroupLayer, route, type Routed } from "./exchange.ts";
import { readJson } from "./input.ts";

const storeWaitMs = 1000;

function change<Request, Encoded>(
  schema: Parameters<typeof readJson<Request, Encoded>>[1],
  make: (request: Request & Signature) => Promise<PolicyChanged>,
): (input: Routed) => Effect<PolicyChanged> {
  return route(async ({ key, request }) => {
    const author = `${key.id} of ${key.project}`;
    const changed = await make({ ...(await readJson(request, schema)), author });
    // The block and the module would fill the entry, and their version keeps them whole.
    const { version, trial } = changed.after;
    const omitted = { key: undefined, policy: undefined, module: undefined };
    noteForAudit(request, { ...omitted, inForce: version, onTrial: trial?.version });
    return changed;
  });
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
      .handleRaw("apply", change(ApplyRequest, changes.apply.bind(changes)))
      .handleRaw("promote", change(PromoteRequest, changes.promote.bind(changes)))
      .handleRaw("rollback", change(RollbackRequest, changes.rollback.bind(changes))),
  );
}
