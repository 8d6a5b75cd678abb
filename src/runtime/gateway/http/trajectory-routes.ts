import * as HttpApiBuilder from "@effect/platform/HttpApiBuilder";
import { pipeline } from "node:stream/promises";
import { api } from "../../../sdk/api/routes.ts";
import type { TrajectoryEntry } from "../../../sdk/api/trajectories.ts";
import type { Services } from "../services.ts";
import { answered, type GroupLayer, route } from "./exchange.ts";

type Page = readonly TrajectoryEntry[];

async function* linesOf(
  first: Page,
  read: (fromStep: number) => Promise<Page>,
): AsyncGenerator<string> {
  for (let page = first; page.length > 0; page = await read(page.at(-1)!.step + 1)) {
    yield page.map((entry) => `${JSON.stringify(entry)}\n`).join("");
    if (page.at(-1)!.type === "ended") return;
  }
}

export function trajectoryRoutes({ edges }: Services): GroupLayer<"trajectories"> {
  return HttpApiBuilder.group(api, "trajectories", (handlers) =>
    handlers.handleRaw(
      "read",
      route(async ({ caller, response }, { path, urlParams }) => {
        const { link, target } = edges.route(caller, path.id);
        const read = (fromStep: number): Promise<Page> =>
          link.ask("readTrajectory", { ...target, fromStep });
        const first = await read(urlParams.from ?? 0);
        response.writeHead(200, { "content-type": "application/x-ndjson" });
        await pipeline(linesOf(first, read), response);
        return answered;
      }),
    ),
  );
}
