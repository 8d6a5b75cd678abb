/** The gateway answers for envd, the agent that E2B runs inside each sandbox. */
import type { IncomingMessage, ServerResponse } from "node:http";
import { problem, quoted } from "../../../problem.ts";
import { sendJson } from "../../http/answers.ts";
import { nameRoute } from "../../monitor/meter.ts";
import type { Services } from "../../services.ts";
import { goneProblem, stateOf, withBlame } from "../descriptions.ts";
import { countOf, queryOf, sendFailure, unimplemented } from "../wire.ts";
import { answerRpc, type Method } from "./connect.ts";
import { download, upload } from "./files.ts";
import { filesystemMethods } from "./filesystem.ts";
import { processMethods } from "./process.ts";
import { Visit } from "./visit.ts";

type Ends = readonly [IncomingMessage, ServerResponse];

const envdPort = "49983";
const statuses = { ended: 502, unsupported: 501, "sandbox-full": 507, conflict: 400 };
const methods = new Map<string, Method>([
  ...Object.entries(processMethods).map(([name, it]) => [`/process.Process/${name}`, it] as const),
  ...Object.entries(filesystemMethods).map(
    ([name, it]) => [`/filesystem.Filesystem/${name}`, it] as const,
  ),
]);

export function isEnvd({ headers }: IncomingMessage, path: string): boolean {
  const isOwnPath = path === "/files" || path === "/health" || methods.has(path);
  return isOwnPath || ("e2b-sandbox-id" in headers && !("x-api-key" in headers));
}

function tokenOf({ headers }: IncomingMessage): string {
  const token = headers["x-access-token"];
  if (typeof token === "string") return token;
  throw problem("unauthorized", "send the sandbox's token as X-Access-Token");
}

function userOf({ headers }: IncomingMessage): string | null {
  const written = /^Basic +(.+)$/i.exec(headers.authorization ?? "")?.[1] ?? "";
  // What follows the last colon is a password, which is empty.
  return (
    Buffer.from(written, "base64")
      .toString()
      .replace(/:[^:]*$/, "") || null
  );
}

async function answerFiles(services: Services, [request, response]: Ends): Promise<void> {
  const query = queryOf(request, ["path", "username", "signature", "signature_expiration"]);
  const { path, username = "", signature, signature_expiration: expiry } = query;
  const isRead = request.method === "GET";
  if (countOf("signature_expiration", expiry, Infinity) * 1000 < Date.now()) {
    throw problem("unauthorized", "signature is already expired");
  }
  const around = [
    `${path ?? ""}:${isRead ? "read" : "write"}:${username}:`,
    expiry === undefined ? "" : `:${expiry}`,
  ] as const;
  const token =
    signature === undefined
      ? tokenOf(request)
      : await services.e2b.visitors.findSigner({ signature, around });
  const visit = await Visit.open(services, [request, response], token, username || null);
  await visit.wake();
  if (isRead) await download(visit, response, path);
  else sendJson(response, 200, await upload(visit, request, path));
}

async function answer(services: Services, ends: Ends, path: string): Promise<void> {
  const [request, response] = ends;
  const { method, headers } = request;
  if ((headers["e2b-sandbox-port"] ?? envdPort) !== envdPort) {
    throw unimplemented("E2b-Sandbox-Port", "other ports; see /v1/sandboxes/ID/ports");
  }
  const open = async (): Promise<Visit> =>
    Visit.open(services, ends, tokenOf(request), userOf(request));
  const rpc = method === "POST" ? methods.get(path) : undefined;
  if (rpc !== undefined) {
    nameRoute(request, `e2b.${path.replace(/^.*\./, "").replace("/", ".")}`);
    const awake = (): Promise<Visit> => open().then((visit) => visit.wake().then(() => visit));
    return answerRpc(rpc, ends, awake, services.warn);
  }
  if (path === "/files" && (method === "GET" || method === "POST")) {
    nameRoute(request, "e2b.files");
    return answerFiles(services, ends);
  }
  if (path !== "/health") throw problem("unsupported", `dsec does not implement ${quoted(path)}`);
  nameRoute(request, "e2b.health");
  const { info } = await open();
  if (stateOf(info) === "paused") throw goneProblem(info.id, "it is paused");
  response.writeHead(204).end();
}

export function answerEnvd(
  services: Services,
  request: IncomingMessage,
  response: ServerResponse,
  path: string,
): Promise<void> {
  return answer(services, [request, response], path).catch((error: unknown) =>
    sendFailure(response, path === "/files" ? withBlame(error) : error, services.warn, statuses),
  );
}
