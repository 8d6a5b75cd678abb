/** Takes the requests of E2B's SDKs, which share a port with the native API and no path. */
import type { IncomingMessage, ServerResponse } from "node:http";
import { fromE2bKey } from "../../../sdk/api/e2b.ts";
import { hasCode, problem, quoted } from "../../problem.ts";
import { ignore } from "../../promises.ts";
import { problemOf, sendJson } from "../http/answers.ts";
import { callOf, withDetail } from "../http/auditing.ts";
import { admit, demand, type Exchange } from "../http/exchange.ts";
import type { Rule } from "../http/rules.ts";
import { nameRoute } from "../monitor/meter.ts";
import type { Services } from "../services.ts";
import { uploadPath } from "./builds/uploads.ts";
import { answerEnvd, isEnvd } from "./envd/door.ts";
import type { Answer, ControlRoute } from "./routes.ts";
import { sandboxRoutes } from "./sandbox-routes.ts";
import { snapshotRoutes } from "./snapshot-routes.ts";
import { templateRoutes } from "./template-routes.ts";
import { sendFailure, unescaped } from "./wire.ts";

const routes = [...sandboxRoutes, ...snapshotRoutes, ...templateRoutes];
const controlPaths = /^\/(v[23]\/)?(sandboxes|templates|snapshots|volume(s|content)|secrets)\b/;
const statuses = { ended: 404, unsupported: 400, "sandbox-full": 400 };

export function isE2b(request: IncomingMessage, path: string): boolean {
  if (path.startsWith("/v1/")) return false;
  const isOurs = controlPaths.test(path) || path.startsWith(uploadPath);
  return isOurs || isEnvd(request, path) || "x-api-key" in request.headers;
}

/** As on the native API: changes to images, and attempts at them. */
function ruleOf({ action, method, needs }: ControlRoute): Rule {
  const audits = needs !== "images" ? "none" : method === "GET" ? "refused" : "all";
  return { action, method, path: "", needs, isWithinProject: true, audits };
}

async function identify(
  { keys }: Services,
  request: IncomingMessage,
  response: ServerResponse,
): Promise<Exchange & { readonly apiKey: string }> {
  const given = request.headers["x-api-key"]?.toString();
  if (given === undefined) throw problem("unauthorized", "send an API key as X-API-Key");
  // An operator may have chosen a key of that very form.
  const apiKey = keys.isValid(given) ? given : fromE2bKey(given);
  return { ...(await admit(keys, apiKey, request, response)), apiKey };
}

async function control(
  services: Services,
  route: ControlRoute,
  path: string,
  [request, response]: readonly [IncomingMessage, ServerResponse],
): Promise<Answer> {
  const { audit } = services;
  const rule = ruleOf(route);
  let exchange: Awaited<ReturnType<typeof identify>> | undefined;
  try {
    exchange = await identify(services, request, response);
    demand(exchange, route.needs);
  } catch (error) {
    const key = exchange?.key ?? null;
    const isRefusal = hasCode(error, "unauthorized") || hasCode(error, "forbidden");
    if (isRefusal && rule.audits !== "none") {
      await audit.refuse(key?.id, () => callOf(services, rule, request, key));
    }
    throw error;
  }
  const [, ...parts] = route.pattern.exec(path)!;
  const call = { ...exchange, services, names: parts.map((it) => unescaped("path", it)) };
  if (rule.audits !== "all") return route.answer(call);
  const entry = callOf(services, rule, request, exchange.key);
  let result = "ok";
  await audit.begin(entry);
  try {
    return await route.answer(call);
  } catch (error) {
    result = problemOf(error, ignore).code;
    throw error;
  } finally {
    await audit.end(withDetail(services, rule, request, entry), result);
  }
}

export async function answerE2b(
  services: Services,
  request: IncomingMessage,
  response: ServerResponse,
  path: string,
): Promise<void> {
  if (isEnvd(request, path)) return answerEnvd(services, request, response, path);
  const { method } = request;
  const route = routes.find((it) => it.method === method && it.pattern.test(path));
  const isUpload = method === "PUT" && path.startsWith(uploadPath);
  nameRoute(request, route?.action ?? (isUpload ? "e2b.upload" : "none"));
  try {
    if (isUpload) {
      await services.e2b.uploads.receive(request, response);
      return void response.writeHead(200).end();
    }
    if (route === undefined) {
      const lack = problem("unsupported", `dsec does not implement ${method} ${quoted(path)}`);
      return sendFailure(response, lack, services.warn, { unsupported: 501 });
    }
    const [status, body] = await control(services, route, path, [request, response]);
    if (body === undefined) response.writeHead(status).end();
    else sendJson(response, status, body);
  } catch (error) {
    sendFailure(response, error, services.warn, statuses);
  }
}
