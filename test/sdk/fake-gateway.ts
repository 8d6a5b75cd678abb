/** A loopback server that answers each request as its script says, to break connections at will. */
import { once } from "node:events";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { onTestFinished } from "vitest";
import { Dsec } from "../../src/sdk/index.ts";

export const base64 = (data) => Buffer.from(data).toString("base64");
export const end = {
  outcome: "exited",
  exitCode: 0,
  signal: null,
  platformFault: false,
  durationMs: 1,
};
export const output = (data, omittedBytes = 0, omittedAt = 0) => ({
  base64: base64(data),
  totalBytes: Buffer.byteLength(data) + omittedBytes,
  omittedBytes,
  omittedAt,
});

export const reply =
  (body, status = 200, headers = {}) =>
  (response) =>
    response.writeHead(status, headers).end(JSON.stringify(body));
export const problem = (status, code, headers = {}) =>
  reply({ code, message: code }, status, headers);
export const drop = (response) => response.destroy();
export const dropAfter = (text) => (response) => response.write(text, () => response.destroy());
export const running = reply({ id: "c", end: null, stdout: null, stderr: null });
export const finished = (stdout = output("")) =>
  reply({ id: "c", end, stdout, stderr: output("") });

/** The last step of the script answers all later requests too. */
export async function fakeGateway(script, options = {}) {
  const requests = [];
  const server = createServer(async (request, response) => {
    const body = await buffer(request).catch(() => null);
    if (body === null) return;
    const { method, url, headers } = request;
    const json = headers["content-type"] === "application/json" ? JSON.parse(body) : undefined;
    const seen = { method, url, headers, body, json };
    script[Math.min(requests.push(seen), script.length) - 1](response, seen);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = server.address();
  const url = `http://127.0.0.1:${port}`;
  const dsec = new Dsec({ url, apiKey: "secret", retryMs: 10_000, ...options });
  const stop = () => new Promise((resolve) => server.close(resolve).closeAllConnections());
  onTestFinished(async () => {
    dsec.close();
    await stop();
  });
  const restart = () => server.listen(port, "127.0.0.1");
  return { dsec, box: dsec.sandbox("box"), url, requests, stop, restart };
}
