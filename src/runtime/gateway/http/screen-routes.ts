import * as HttpApiBuilder from "@effect/platform/HttpApiBuilder";
import { api } from "../../../sdk/api/routes.ts";
import { InputRequest } from "../../../sdk/api/screen.ts";
import type { Services } from "../services.ts";
import { answered, type GroupLayer, route } from "./exchange.ts";
import { readJson } from "./input.ts";

export function screenRoutes({ edges }: Services): GroupLayer<"screens"> {
  return HttpApiBuilder.group(api, "screens", (handlers) =>
    handlers
      .handleRaw(
        "capture",
        route(async ({ caller, response }, { path }) => {
          const { link, target } = edges.route(caller, path.id);
          const png = await link.ask("captureScreen", target);
          response.writeHead(200, { "content-type": "image/png", "content-length": png.length });
          response.end(png);
          return answered;
        }),
      )
      .handleRaw(
        "send",
        route(async ({ caller, request }, { path }) => {
          const { link, target } = edges.route(caller, path.id);
          return link.ask("sendInput", { ...target, ...(await readJson(request, InputRequest)) });
        }),
      ),
  );
}
