import * as HttpApiBuilder from "@effect/platform/HttpApiBuilder";
import { ImageRequest } from "../../../sdk/api/images.ts";
import { api } from "../../../sdk/api/routes.ts";
import { problem } from "../../problem.ts";
import { ownImageName } from "../caller.ts";
import { noSuchImage } from "../catalogue.ts";
import type { Services } from "../services.ts";
import { type GroupLayer, projectRoute, route } from "./exchange.ts";
import { bodyOf, readJson } from "./input.ts";

export function imageRoutes({ catalogue, contents }: Services): GroupLayer<"images"> {
  return HttpApiBuilder.group(api, "images", (handlers) =>
    handlers
      .handleRaw(
        "list",
        projectRoute(async ({ project }) => ({ images: await catalogue.list(project) })),
      )
      .handleRaw(
        "inspect",
        projectRoute(async ({ project }, { path: { name } }) => {
          const image = await catalogue.find(project, name);
          if (image === undefined) throw noSuchImage(name);
          return image;
        }),
      )
      .handleRaw(
        "put",
        projectRoute(async ({ project, request }, { path }) =>
          catalogue.put(project, path.name, await readJson(request, ImageRequest)),
        ),
      )
      .handleRaw(
        "remove",
        route(({ caller }, { path }) =>
          catalogue.remove(caller.project, ownImageName(caller, path.name)),
        ),
      )
      .handleRaw(
        "check",
        projectRoute(({ project }, { path }) => catalogue.check(project, path.name)),
      )
      .handleRaw(
        "addDisk",
        projectRoute(({ project, request }) => contents.addDisk(project, bodyOf(request))),
      )
      .handleRaw(
        "addLayer",
        projectRoute(({ project, request }) => contents.addLayer(project, bodyOf(request))),
      )
      .handleRaw(
        "inspectLayer",
        projectRoute(async ({ project }, { path: { digest } }) => {
          const layer = await contents.findLayer(project, digest);
          if (layer === undefined) throw problem("not-found", `there is no layer ${digest}`);
          return layer;
        }),
      ),
  );
}
