import { readFileSync } from "node:fs";
import { join } from "node:path";
import { defaultUrl } from "./api/limits.ts";
import { defaultDataFolder } from "./data-folder.ts";
import { invalid } from "./error.ts";
import { refuseUnknown } from "./options.ts";

export interface DsecOptions {
  /** `DSEC_URL` by default. */
  readonly url?: string | undefined;
  /** `DSEC_API_KEY` by default. */
  readonly apiKey?: string | undefined;
  /** How long a request is sent again while the gateway is away or busy. 60 s by default. */
  readonly retryMs?: number | undefined;
}

export interface Settings {
  readonly url: URL;
  readonly apiKey: string | undefined;
  readonly retryMs: number;
}

const defaultRetryMs = 60_000;

function readClientEnv(): Pick<DsecOptions, "url" | "apiKey"> {
  let text: string;
  try {
    text = readFileSync(join(defaultDataFolder(), "client.env"), "utf8");
  } catch {
    // No daemon of this user's has run here. The first request will say what to do.
    return {};
  }
  const valueOf = (name: string): string | undefined => {
    const written = new RegExp(`^export ${name}=(.*)$`, "m").exec(text)?.[1];
    const quoted = /^'(.*)'$/.exec(written ?? "")?.[1];
    return quoted?.replaceAll("'\\''", "'") ?? written;
  };
  return { url: valueOf("DSEC_URL"), apiKey: valueOf("DSEC_API_KEY") };
}

function parseUrl(text: string): URL {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (url?.protocol === "http:" || url?.protocol === "https:") return url;
  throw invalid("url", `expected a URL such as ${defaultUrl}, got ${JSON.stringify(text)}`);
}

export function settingsOf(options: DsecOptions): Settings {
  const { url: givenUrl, apiKey: givenKey, retryMs = defaultRetryMs, ...rest } = options;
  refuseUnknown(rest);
  if (typeof retryMs !== "number" || !(retryMs >= 0)) {
    throw invalid("retryMs", "expected 0 or more milliseconds");
  }
  const named = {
    url: givenUrl ?? (process.env.DSEC_URL || undefined),
    apiKey: givenKey ?? (process.env.DSEC_API_KEY || undefined),
  };
  // Both or neither, so that the local daemon's key is never sent to another address.
  const found = named.url === undefined && named.apiKey === undefined ? readClientEnv() : named;
  const apiKey = found.apiKey?.trim();
  if (apiKey !== undefined && /[^ -~]/.test(apiKey)) {
    throw invalid("apiKey", "expected printable ASCII");
  }
  return { url: parseUrl(found.url ?? defaultUrl), apiKey, retryMs };
}
