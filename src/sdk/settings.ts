import { readFileSync } from "node:fs";
import { join } from "node:path";
import { defaultUrl } from "./api/limits.ts";
import { defaultDataFolder } from "./data-folder.ts";
import { invalid } from "./error.ts";
import { refuseUnknown } from "./options.ts";

export interface ClusterOptions {
  /** One gateway, or several of one cluster. `DSEC_URL` by default, with commas between them. */
  readonly url?: string | readonly string[] | undefined;
  /** `DSEC_API_KEY` by default. */
  readonly apiKey?: string | undefined;
  /** The authorities to trust for HTTPS, in PEM. The file `DSEC_CA_FILE`, or the usual ones. */
  readonly ca?: string | undefined;
}

export interface DsecOptions extends ClusterOptions {
  /** How long a request is sent again while the gateway is away or busy. 60 s by default. */
  readonly retryMs?: number | undefined;
  /** In place of `url`: by name, in the order in which creates try them. Each needs a `url`. */
  readonly clusters?: Readonly<Record<string, ClusterOptions>> | undefined;
  /** How long a create first waits in one cluster's queue before it tries the next. 1 s by default. */
  readonly spillAfterMs?: number | undefined;
}

export interface Settings {
  readonly urls: readonly URL[];
  readonly apiKey: string | undefined;
  readonly ca: string | undefined;
  readonly retryMs: number;
  readonly spillAfterMs: number;
  /** Given only for one of several. */
  readonly cluster?: string;
}

const defaultRetryMs = 60_000;
const defaultSpillAfterMs = 1000;

function readClientEnv(): Pick<ClusterOptions, "url" | "apiKey"> {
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

function parseUrls(written: string | readonly string[]): URL[] {
  const texts = [written].flat().flatMap((it) => String(it).split(","));
  const urls = texts.filter((it) => it.trim() !== "").map((it) => parseUrl(it.trim()));
  if (urls.length > 0) return urls;
  throw invalid("url", "expected at least one");
}

function readAuthorities(given: string | undefined): string | undefined {
  const file = process.env.DSEC_CA_FILE;
  let text = given;
  try {
    if (text === undefined && file) text = readFileSync(file, "utf8");
  } catch (error) {
    throw invalid("ca", `cannot read DSEC_CA_FILE: ${(error as Error).message}`);
  }
  if (text === undefined || String(text).includes("BEGIN CERTIFICATE")) {
    return text?.toString().replace(/^\uFEFF/, "");
  }
  throw invalid("ca", `expected certificates in PEM${given === undefined ? ` in ${file}` : ""}`);
}

export function settingsOf(options: Omit<DsecOptions, "clusters">): Settings {
  const { url: givenUrl, apiKey: givenKey, ca, ...times } = options;
  const { retryMs = defaultRetryMs, spillAfterMs = defaultSpillAfterMs, ...rest } = times;
  refuseUnknown(rest);
  if (typeof retryMs !== "number" || !(retryMs >= 0)) {
    throw invalid("retryMs", "expected 0 or more milliseconds");
  }
  if (!Number.isInteger(spillAfterMs) || spillAfterMs < 0) {
    throw invalid("spillAfterMs", "expected 0 or more whole milliseconds");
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
  const urls = parseUrls(found.url ?? defaultUrl);
  return { urls, apiKey, ca: readAuthorities(ca), retryMs, spillAfterMs };
}

/** One for each cluster. `apiKey` and `ca` stand in for those that a cluster does not give. */
export function settingsOfAll({ clusters, ...shared }: DsecOptions): [Settings, ...Settings[]] {
  if (clusters === undefined) return [settingsOf(shared)];
  if (shared.url !== undefined) throw invalid("url", "give either url or clusters");
  const [first, ...rest] = Object.entries(clusters ?? {}).map(([cluster, own]) => {
    // JavaScript would put names that are numbers first.
    if (!/^[a-z][\w.-]{0,62}$/i.test(cluster)) {
      throw invalid("clusters", "expected options by name, of letters, digits, dots and dashes");
    }
    if (own?.url === undefined) throw invalid(`clusters.${cluster}.url`, "is missing");
    return { ...settingsOf({ ...shared, ...own }), cluster };
  });
  if (first === undefined) throw invalid("clusters", "expected at least one");
  return [first, ...rest];
}
