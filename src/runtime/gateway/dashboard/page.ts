/** Serves the dashboard. These files hold no data, so they need no key: the page asks for one. */
import { readFile } from "node:fs/promises";
import type { IncomingMessage, ServerResponse } from "node:http";
import { problem } from "../../problem.ts";
import { nameRoute } from "../monitor/meter.ts";
import { style } from "./style.ts";

/** The modules beside this one that run in the browser, as they were compiled. */
const scripts = ["main.js", "view.js", "dom.js", "words.js"];

const policy = [
  ...["default-src 'none'", "script-src 'self'", "style-src 'self'", "img-src 'self'"],
  ...["connect-src 'self'", "base-uri 'none'", "form-action 'none'", "frame-ancestors 'none'"],
  ...["require-trusted-types-for 'script'", "trusted-types 'none'"],
];

const headers = {
  "content-security-policy": policy.join("; "),
  "x-content-type-options": "nosniff",
  "referrer-policy": "no-referrer",
  "cross-origin-opener-policy": "same-origin",
  "cache-control": "no-cache",
};

const icon = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 16 16" fill="#3d7fd9">
<path d="M1 9h4v6H1zM6 2h4v13H6zM11 6h4v9h-4z"/></svg>`;

// The key's field has no name, so no form could ever put it in a URL.
const page = `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>dsec</title>
<link rel="icon" href="icon.svg">
<link rel="stylesheet" href="style.css">
<script type="module" src="main.js"></script>
<header>
<h1>dsec</h1>
<p id="scope"></p>
<p id="updated" class="muted"></p>
<button id="sign-out" hidden>Sign out</button>
</header>
<noscript><p class="notice">The dashboard needs JavaScript. dsec top shows the same.</p></noscript>
<form id="sign-in" class="card" hidden>
<label for="key">API key</label>
<p class="muted">A key that may monitor shows the cluster, and a project's key its own jobs.
It stays in this tab.</p>
<input id="key" type="password" autocomplete="off" required>
<p id="refusal" class="bad" role="alert"></p>
<button>Show</button>
</form>
<p id="trouble" class="notice" role="alert"></p>
<main id="overview"></main>
</html>
`;

const files = new Map([
  ["", { type: "text/html", text: page }],
  ["style.css", { type: "text/css", text: style }],
  ["icon.svg", { type: "image/svg+xml", text: icon }],
]);

export function isDashboard(path: string): boolean {
  return path === "/dashboard" || path.startsWith("/dashboard/");
}

export async function sendDashboard(
  request: IncomingMessage,
  response: ServerResponse,
  path: string,
): Promise<void> {
  const { method } = request;
  nameRoute(request, "dashboard");
  // All its addresses are relative, so that a proxy may serve it under a prefix.
  if (path === "/dashboard") return void response.writeHead(307, { location: "dashboard/" }).end();
  const name = path.slice("/dashboard/".length);
  const file = scripts.includes(name)
    ? { type: "text/javascript", text: await readFile(new URL(name, import.meta.url), "utf8") }
    : files.get(name);
  if (file === undefined || (method !== "GET" && method !== "HEAD")) {
    throw problem("not-found", "the dashboard is at GET /dashboard/");
  }
  response.writeHead(200, { ...headers, "content-type": `${file.type}; charset=utf-8` });
  response.end(file.text);
}
