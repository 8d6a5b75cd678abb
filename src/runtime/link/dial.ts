/** Opens a link to a gateway, on the port of its HTTP API. */
import type { IncomingMessage } from "node:http";
import type { Socket } from "node:net";
import { text } from "node:stream/consumers";
import { WebSocket } from "ws";
import { refuse } from "../../archive/errors.ts";
import { type Problem, statusByCode } from "../../sdk/api/problems.ts";
import { problem, ProblemError, quoted } from "../problem.ts";
import { linkVersion } from "./messages.ts";
import { socketOptions, SocketTransport } from "./socket.ts";
import type { Trust } from "./tls.ts";

export type LinkRole = "edge" | "gateway";

export interface Dialling {
  readonly role: LinkRole;
  readonly secret: string;
  readonly trust: Trust;
}

const handshakeTimeout = 5000;

export function linkPath(role: LinkRole): string {
  return `/link/${linkVersion}/${role}`;
}

/** Gives it without a slash at its end. `flag` is where the user wrote it. */
export function checkGatewayUrl(flag: string, written: string): string {
  const url = URL.canParse(written) ? new URL(written) : undefined;
  if (url?.username || url?.password) refuse(`${flag}: a gateway's URL takes no credentials`);
  if (url === undefined || !/^https?:$/.test(url.protocol) || url.search || url.hash) {
    refuse(`${flag} ${quoted(written)}: expected a URL such as https://gateway.example:7420`);
  }
  return url.href.replace(/\/+$/, "");
}

export function hostOf(url: string): string {
  return new URL(url).hostname.replace(/^\[|\]$/g, "");
}

async function refusalIn(response: IncomingMessage): Promise<ProblemError> {
  if (response.headers["x-dsec-problem"] !== undefined) {
    const told = JSON.parse(await text(response)) as Problem;
    if (told.code in statusByCode) return new ProblemError(told);
  }
  return problem("unavailable", `it answers ${response.statusCode}, and may be no gateway`);
}

/** Rejects with a `ProblemError` if a gateway refuses. */
export function dial(url: string, { role, secret, trust }: Dialling): Promise<SocketTransport> {
  const headers = { authorization: `Bearer ${secret}` };
  // Its types are wrong about `checkServerIdentity`, which it hands to Node.
  const options = { ...socketOptions, ...(trust as object), headers, handshakeTimeout };
  return new Promise((resolve, reject) => {
    const socket = new WebSocket(url + linkPath(role), options);
    let stream: Socket;
    socket.on("error", reject);
    socket.once("upgrade", (response) => (stream = response.socket));
    socket.once("open", () => resolve(new SocketTransport(socket, stream)));
    socket.once("unexpected-response", (_, response) => {
      void refusalIn(response)
        .then(reject, reject)
        .finally(() => socket.terminate());
    });
  });
}
