/** A sandbox as E2B's clients see it. What they set beyond a native create is kept in labels. */
import { isPlatformFault, type Outcome } from "../../../core/model.ts";
import type { SandboxInfo } from "../../../sdk/api/sandboxes.ts";
import { problem, ProblemError } from "../../problem.ts";
import { timeOf } from "./wire.ts";

/** SDKs switch features on by this. It is that of envd, the agent in E2B's own sandboxes. */
const envdVersion = "0.6.4";
const never = "9999-01-01T00:00:00Z";

export const ownLabelPrefix = "e2b/";
export const ownLabels = {
  template: "e2b/template",
  autoResume: "e2b/auto-resume",
  /** Its image names no working folder, so commands start at their user's home. */
  startsAtHome: "e2b/starts-at-home",
  /** Names what its snapshots inherit, as its template may be gone or rebuilt by then. */
  heritage: "e2b/heritage",
  build: "e2b/build",
} as const;

export function hasLabel({ labels }: SandboxInfo, name: keyof typeof ownLabels): boolean {
  return Object.hasOwn(labels, ownLabels[name]);
}

export function templateOf({ labels, image }: SandboxInfo): string {
  return labels[ownLabels.template] ?? image;
}

/** One that the platform has paused resumes at its next use, so its client need not know. */
export function stateOf({ pausedBy }: SandboxInfo): "running" | "paused" {
  return pausedBy === "request" || pausedBy === "ttl" ? "paused" : "running";
}

/** E2B forgets a sandbox when it ends. SDKs look for these words. */
export function goneProblem(id: string, cause: string, outcome?: Outcome): ProblemError {
  const message = `sandbox ${id} was not found: ${cause}`;
  return new ProblemError({ code: "ended", message, outcome });
}

/** SDKs report a sandbox that is gone or away as a timeout, which a harness would score. */
export function withBlame(error: unknown): unknown {
  if (!(error instanceof ProblemError)) return error;
  const { code, outcome, message } = error.problem;
  const isOurs = code === "unavailable" || (outcome !== undefined && isPlatformFault(outcome));
  return isOurs ? problem("internal", `the platform failed the request: ${message}`) : error;
}

export function unlessEnded(info: SandboxInfo): SandboxInfo {
  const { id, outcome, reason, platformFault } = info;
  if (outcome === null) return info;
  const blame = platformFault ? ", which is the platform's fault" : "";
  throw goneProblem(id, `it has ended (${outcome}${blame}): ${reason}`, outcome);
}

export function briefOf(info: SandboxInfo): object {
  const sizes = { cpuCount: Math.ceil(info.cpu), memoryMB: info.memoryMiB };
  const names = { templateID: templateOf(info), alias: templateOf(info), sandboxID: info.id };
  return { ...names, clientID: `${info.node}`, envdVersion, ...sizes };
}

export function detailOf(info: SandboxInfo): object {
  const { labels, network, expiresAtMs } = info;
  const metadata = Object.entries(labels).filter(([name]) => !name.startsWith(ownLabelPrefix));
  const onTimeout = info.onTtl === "pause" ? "pause" : "kill";
  return {
    ...briefOf(info),
    state: stateOf(info),
    startedAt: timeOf(info.createdAtMs),
    endAt: expiresAtMs === null ? never : timeOf(expiresAtMs),
    diskSizeMB: info.diskMiB,
    metadata: Object.fromEntries(metadata),
    lifecycle: { onTimeout, autoResume: hasLabel(info, "autoResume") },
    ...(network === null && { allowInternetAccess: false }),
    ...{ pausedRetentionSeconds: null, expiresAt: null },
  };
}
