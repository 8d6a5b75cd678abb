/**
 * The HTTP API, from which the gateway's router and its OpenAPI document are both made. A request
 * carries its key as `Authorization: Bearer KEY`. Repeating any request is safe if it has a `key`.
 */
import * as HttpApi from "@effect/platform/HttpApi";
import { commands, trajectories } from "./routes/commands.ts";
import { explanations } from "./routes/explanations.ts";
import { files, screens } from "./routes/files.ts";
import { images } from "./routes/images.ts";
import { jobs } from "./routes/jobs.ts";
import { nodes, overview } from "./routes/nodes.ts";
import { joinTokens, keys } from "./routes/keys.ts";
import { audit, projects } from "./routes/projects.ts";
import { policy } from "./routes/policy.ts";
import { sandboxes } from "./routes/sandboxes.ts";

export const api = HttpApi.make("dsec")
  .add(sandboxes)
  .add(commands)
  .add(files)
  .add(screens)
  .add(trajectories)
  .add(jobs)
  .add(explanations)
  .add(policy)
  .add(images)
  .add(nodes)
  .add(overview)
  .add(keys)
  .add(projects)
  .add(audit)
  .add(joinTokens)
  .prefix("/v1");
