/** E2B's clients against a gateway. Every address is loopback, or they would turn to their vendor. */
import { asE2bKey } from "../../src/sdk/api/e2b.ts";

export function variablesFor(url, key) {
  const addresses = { E2B_API_URL: url, E2B_SANDBOX_URL: url, E2B_DOMAIN: "localhost" };
  return { ...addresses, E2B_API_KEY: asE2bKey(key), E2B_DEBUG: "" };
}

/** The JavaScript SDKs read these at each call. */
export function pointAt(url, key) {
  Object.assign(process.env, variablesFor(url, key));
}

async function answerOf(response) {
  const text = await response.text();
  const isJson = response.headers.get("content-type") === "application/json";
  return { status: response.status, body: isJson ? JSON.parse(text) : text };
}

/** For what no SDK would send. */
export function controlOf(url, key) {
  return (method, path, json) => {
    const body = typeof json === "string" ? json : JSON.stringify(json);
    return fetch(url + path, { method, headers: { "x-api-key": key }, body }).then(answerOf);
  };
}

/** `box` is the answer to a create. */
export function envdOf(url, box) {
  return (path, body, more = {}) => {
    const pass = { "e2b-sandbox-id": box.sandboxID, "x-access-token": box.envdAccessToken };
    const headers = { ...pass, "content-type": "application/json", ...more };
    const isRaw = body === undefined || typeof body === "string" || Buffer.isBuffer(body);
    const method = body === undefined ? "GET" : "POST";
    return fetch(url + path, { method, headers, body: isRaw ? body : JSON.stringify(body) }).then(
      answerOf,
    );
  };
}
