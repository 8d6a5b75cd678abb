/**
 * Serves the routes that carry each step of a rollout, on which the router would spend a quarter of
 * the daemon's time. A request that is in any way unusual or wrong is left to the router.
 */
import * as HttpApi from "@effect/platform/HttpApi";
import * as Option from "effect/Option";
import * as Schema from "effect/Schema";
import { api } from "../../../sdk/api/routes.ts";
import { nameRoute } from "../monitor/meter.ts";
import type { Services } from "../services.ts";
import { sendJson } from "./answers.ts";
import { runCommand } from "./command-routes.ts";
import { type Exchange, mayDo } from "./exchange.ts";
import { type Rule, rules } from "./rules.ts";
import { callFunction } from "./sandbox-routes.ts";

/** The router has the same function, and checks its types against the route's. */
type Handler = (exchange: Exchange, input: never) => Promise<object>;
/** Undefined if it has not taken the request. */
export type Shortcut = (exchange: Exchange) => Promise<void> | undefined;

// Nothing here needs unescaping.
const plainPart = "[\\w-]{1,100}";
const plainQuery = "[a-zA-Z]+=\\w+";

/** Its decoder gives undefined for what is wrong or unknown. */
function decoderOf<A>(
  schema: Option.Option<Schema.Schema<A, unknown>>,
): (given: object) => unknown {
  if (Option.isNone(schema)) return (given) => (Object.keys(given).length === 0 ? {} : undefined);
  const decode = Schema.decodeUnknownOption(schema.value, { onExcessProperty: "error" });
  return (given) => Option.getOrUndefined(decode(given));
}

function shortcutOf(
  { action, method, path: template, needs }: Rule,
  schemas: Record<"pathSchema" | "urlParamsSchema", Option.Option<Schema.Schema<never, unknown>>>,
  handle: Handler,
): Shortcut {
  const plainPath = template.replace(/:(\w+)/g, `(?<$1>${plainPart})`);
  const pattern = new RegExp(`^${plainPath}(?:\\?${plainQuery})?$`);
  const decodePath = decoderOf(schemas.pathSchema);
  const decodeQuery = decoderOf(schemas.urlParamsSchema);
  // A client sends the same one each time.
  let last = { query: "", urlParams: decodeQuery({}) };
  return (exchange) => {
    const { request, response } = exchange;
    const match = request.method === method ? pattern.exec(request.url!) : null;
    if (match === null || !mayDo(exchange, needs)) return undefined;
    const [, query = ""] = match[0].split("?");
    if (query !== last.query) {
      last = { query, urlParams: decodeQuery(Object.fromEntries(new URLSearchParams(query))) };
    }
    const input = { path: decodePath({ ...match.groups }), urlParams: last.urlParams };
    if (input.path === undefined || input.urlParams === undefined) return undefined;
    nameRoute(request, action);
    return handle(exchange, input as never).then((answer) => sendJson(response, 200, answer));
  };
}

export function makeShortcuts(services: Services): Shortcut {
  const handlers = new Map<string, Handler>([
    ["commands.run", (exchange, input) => runCommand(services, exchange, input)],
    ["sandboxes.call", (exchange) => callFunction(services, exchange)],
  ]);
  const shortcuts: Shortcut[] = [];
  HttpApi.reflect(api, {
    onGroup: () => undefined,
    onEndpoint: ({ group, endpoint }) => {
      const rule = rules.find((it) => it.action === `${group.identifier}.${endpoint.name}`)!;
      const handle = handlers.get(rule.action);
      // Only the router writes to the audit log.
      if (handle && rule.audits !== "all") shortcuts.push(shortcutOf(rule, endpoint, handle));
    },
  });
  return (exchange) =>
    shortcuts.reduce<ReturnType<Shortcut>>((taken, it) => taken ?? it(exchange), undefined);
}
