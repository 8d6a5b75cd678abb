import * as Endpoint from "@effect/platform/HttpApiEndpoint";
import * as Group from "@effect/platform/HttpApiGroup";
import { Description } from "@effect/platform/OpenApi";
import * as Schema from "effect/Schema";
import { Explanation, WaitingList } from "../explanations.ts";
import { Key, ProjectName } from "../fields.ts";
import { Needs } from "../permissions.ts";
import { param } from "./parts.ts";

const Whose = Schema.Struct({
  project: param(ProjectName, "Needs the permission `monitor`. The key's own needs `read`."),
});

export const explanations = Group.make("explanations")
  .annotate(Needs, "any")
  .add(
    Endpoint.get("listWaiting", "/explanations")
      .setUrlParams(Whose)
      .addSuccess(WaitingList)
      .annotate(Description, "Up to 100 creates that wait now, the oldest first."),
  )
  .add(
    Endpoint.get("explain", "/explanations/:id")
      .setPath(Schema.Struct({ id: Key }))
      .setUrlParams(Whose)
      .addSuccess(Explanation)
      .annotate(Description, "By a sandbox's id, a refusal's `createId` or a create's `key`."),
  );
