/** `fetch` to a service inside a sandbox. It follows no redirect and decompresses nothing. */
import type { IncomingMessage } from "node:http";
import { DsecError, invalid } from "./error.ts";
import type { Call, Transport } from "./transport.ts";

const repeatableMethods = ["GET", "HEAD", "OPTIONS"];
const bodilessStatuses = [204, 205, 304];
const readAheadBytes = 64 * 1024;

function bodyOf(response: IncomingMessage, signal?: AbortSignal): ReadableStream<Uint8Array> {
  const chunks = response[Symbol.asyncIterator]() as AsyncIterator<Buffer, undefined>;
  return new ReadableStream<Uint8Array>(
    {
      async pull(controller) {
        const { done, value } = await chunks.next().catch((cause: unknown) => {
          signal?.throwIfAborted();
          // The service can do this at will, so it must not count as the platform's fault.
          throw new DsecError("port-closed", "the service's answer broke off", { cause });
        });
        if (done) controller.close();
        else controller.enqueue(value);
      },
      cancel: () => void response.destroy(),
    },
    { highWaterMark: readAheadBytes, size: (chunk) => chunk.byteLength },
  );
}

function toResponse(response: IncomingMessage, { method, signal }: Call): Response {
  const status = response.statusCode ?? 0;
  if (status < 200 || status > 599) {
    response.destroy();
    throw new DsecError("port-closed", `the service answered with the status ${status}`);
  }
  const headers = Object.entries(response.headersDistinct).flatMap(([name, values = []]) =>
    values.map((value): [string, string] => [name, value]),
  );
  const hasBody = method !== "HEAD" && !bodilessStatuses.includes(status);
  if (!hasBody) response.resume();
  const body = hasBody ? bodyOf(response, signal) : null;
  return new Response(body, { status, statusText: response.statusMessage ?? "", headers });
}

export async function fetchFromPort(
  transport: Transport,
  sandboxPath: string,
  port: number,
  path: string,
  init: RequestInit,
): Promise<Response> {
  if (!Number.isInteger(port) || port < 1 || port > 65_535) {
    throw invalid("port", "expected a whole number from 1 to 65535");
  }
  if (typeof path !== "string" || !path.startsWith("/")) {
    throw invalid("path", "expected a path that starts with /");
  }
  // Resolving `..` here keeps it from climbing out of the port's route.
  const url = new URL(`http://sandbox${path}`);
  const request = new Request(url, { duplex: "half", ...init, signal: null });
  const isStream = Symbol.asyncIterator in Object(init.body);
  const stream = request.body as AsyncIterable<Uint8Array> | null;
  const headers = Object.fromEntries(request.headers);
  delete headers["content-length"];
  delete headers["transfer-encoding"];
  const body = stream && (isStream ? () => stream : new Uint8Array(await request.arrayBuffer()));
  const call: Call = {
    method: request.method,
    path: `${sandboxPath}/ports/${port}${url.pathname}${url.search}`,
    headers,
    body: body ?? undefined,
    isOnce: isStream || !repeatableMethods.includes(request.method),
    isProxied: true,
    signal: init.signal ?? undefined,
  };
  return transport.exchange(call, (response) => toResponse(response, call));
}
