import * as HttpApiBuilder from "@effect/platform/HttpApiBuilder";
import { LeaseRequest, RenewRequest, RolloutRequest } from "../../../sdk/api/jobs.ts";
import { api } from "../../../sdk/api/routes.ts";
import type { Services } from "../services.ts";
import { type GroupLayer, projectRoute } from "./exchange.ts";
import { readJson } from "./input.ts";

export function jobRoutes({ jobs, rollouts, rolloutRows }: Services): GroupLayer<"jobs"> {
  return HttpApiBuilder.group(api, "jobs", (handlers) =>
    handlers
      .handleRaw(
        "list",
        projectRoute(async ({ project }) => ({ jobs: await jobs.list(project) })),
      )
      .handleRaw(
        "inspect",
        projectRoute(({ project }, { path }) => jobs.inspect({ project, name: path.job })),
      )
      .handleRaw(
        "remove",
        projectRoute(({ project }, { path }) => jobs.remove({ project, name: path.job })),
      )
      .handleRaw(
        "pause",
        projectRoute(({ project }, { path }) => jobs.change({ project, name: path.job }, "pause")),
      )
      .handleRaw(
        "resume",
        projectRoute(({ project }, { path }) => jobs.change({ project, name: path.job }, "resume")),
      )
      .handleRaw(
        "lease",
        projectRoute(async ({ project, request }, { path }) =>
          jobs.lease({ project, name: path.job }, await readJson(request, LeaseRequest)),
        ),
      )
      .handleRaw(
        "renew",
        projectRoute(async ({ project, request }, { path }) =>
          jobs.renew({ project, name: path.job }, (await readJson(request, RenewRequest)).holder),
        ),
      )
      .handleRaw(
        "listRollouts",
        projectRoute(({ project }, { path, urlParams }) =>
          rolloutRows.list({ project, name: path.job }, urlParams.after),
        ),
      )
      .handleRaw(
        "startRollout",
        projectRoute(async ({ project, request, key }, { path }) => {
          const [job, wanted] = [
            { project, name: path.job },
            await readJson(request, RolloutRequest),
          ];
          await jobs.ensure(job);
          return rollouts.start(job, path.rollout, { request: wanted, maker: key });
        }),
      )
      .handleRaw(
        "waitForRollout",
        projectRoute(({ project }, { path, urlParams: { waitMs = null } }) =>
          rollouts.wait({ project, name: path.job }, path.rollout, waitMs),
        ),
      )
      .handleRaw(
        "cancelRollout",
        projectRoute(({ project }, { path }) =>
          rollouts.cancel({ project, name: path.job }, path.rollout),
        ),
      ),
  );
}
