/** What is known of a sandbox, in memory and in the journal alike. */
import { isPlatformFault, type SandboxId, type SandboxSpec } from "../../core/model.ts";
import type { Adopt } from "../../core/protocol.ts";
import type { NotedCause } from "../../sdk/api/explanations.ts";
import type { NetworkRules } from "../../sdk/api/network.ts";
import type { DriverName, SandboxInfo } from "../../sdk/api/sandboxes.ts";
import type { Blueprint, Ending } from "../backends/driver.ts";
import { formatId } from "../link/ids.ts";
import { imageSeparator, type Selector, type Setup } from "../link/messages.ts";
import type { Past } from "../link/past.ts";
import { hasLabels } from "../link/selectors.ts";
import { ProblemError } from "../problem.ts";
import { nowMs } from "../time.ts";
import { stepsOf } from "./use-curve.ts";
import type { KeptUse } from "./use-log.ts";

export interface SandboxRecord {
  readonly id: SandboxId;
  readonly spec: SandboxSpec;
  readonly setup: Setup;
  readonly driver: DriverName;
  readonly createdAtMs: number;
  readyAtMs: number | null;
  /** The first cause to be known stands. */
  end: (Ending & { readonly atMs: number }) | null;
  /** Of its commands' results in the journal, and once it has ended of its trajectory too. */
  outputBytes: number;
  /** From the start of a pause to the end of its resume. */
  pausedAtMs: number | null;
  /**
   * Why it is paused, or is about to be. Absent for a pause that the platform chose, and
   * `lack-of-room` from the request for a resume until that is done.
   */
  pausedBy?: "request" | "ttl" | "lack-of-room" | undefined;
  /** The core's latest, once it is no longer that of the create. */
  ttlMs?: number | undefined;
  /** In pauses that are over. */
  stalledMs: number;
  /** When its start or its last resume began, and so took the devices of its layers. */
  launchedAtMs: number;
  /** The rules in force. */
  network: NetworkRules | null;
  /** The core's reasons for the last few things that it did to it. */
  causes?: readonly NotedCause[] | undefined;
  /** From its first sample on. */
  use?: KeptUse | undefined;
}

export function isWorker({ setup }: SandboxRecord): boolean {
  return setup.rollout?.isWorker ?? false;
}

/** A rollout's key reaches what its worker made, and not the worker. */
export function isReachedBy({ setup }: SandboxRecord, rollout: string | undefined): boolean {
  return rollout === undefined || (setup.rollout?.id === rollout && !setup.rollout.isWorker);
}

export function blueprintOf({ id, spec, setup }: SandboxRecord): Blueprint {
  const { backend, project, image, cpuMilli, memoryMiB, diskMiB, qos } = spec;
  const { root, pids, isPrivileged, protect } = setup;
  const sizes = { cpuMilli, memoryMiB, diskMiB, pids };
  return { id: formatId(id), backend, project, image, root, ...sizes, isPrivileged, qos, protect };
}

/** Nobody could reach it while the edge was down, so its idle time starts again. */
export function adoptionOf(
  { id, spec, readyAtMs, stalledMs, pausedAtMs, ttlMs = spec.ttlMs }: SandboxRecord,
  residualMiB: number,
): Adopt {
  const times = { ageMs: Math.max(0, nowMs() - readyAtMs!), idleForMs: 1, stalledMs };
  const pause = pausedAtMs !== null && { paused: { forMs: nowMs() - pausedAtMs, residualMiB } };
  return { _tag: "Adopt", serial: id.serial, spec: { ...spec, ttlMs }, ...times, ...pause };
}

export function matches(record: SandboxRecord, selector: Selector): boolean {
  const { labels, job, rollout, onlyWorkers = false } = selector;
  const { spec, setup } = record;
  return (
    isReachedBy(record, rollout) &&
    (!onlyWorkers || isWorker(record)) &&
    (job === null || spec.job === job) &&
    hasLabels(setup.labels, labels)
  );
}

function expiresAtMs(record: SandboxRecord): number | null {
  const { end, readyAtMs, pausedAtMs, stalledMs, ttlMs = record.spec.ttlMs } = record;
  if (end !== null || readyAtMs === null || ttlMs === 0) return null;
  return Math.round(
    readyAtMs + stalledMs + ttlMs + (pausedAtMs === null ? 0 : nowMs() - pausedAtMs),
  );
}

function pauserOf({ pausedBy }: SandboxRecord): SandboxInfo["pausedBy"] {
  return pausedBy === "request" || pausedBy === "ttl" ? pausedBy : "platform";
}

export function infoOf(
  record: SandboxRecord,
  state: SandboxInfo["state"],
  usage: SandboxInfo["usage"] = null,
  pause: SandboxInfo["pause"] = null,
): SandboxInfo {
  const { id, spec, setup, driver, createdAtMs, end, network } = record;
  const [image = "", ...layers] = spec.image.split(imageSeparator);
  return {
    id: formatId(id),
    state,
    outcome: end?.outcome ?? null,
    reason: end?.reason ?? null,
    platformFault: end !== null && isPlatformFault(end.outcome),
    node: id.node,
    project: spec.project,
    job: spec.job,
    backend: spec.backend,
    driver,
    image,
    layers,
    labels: setup.labels,
    cpu: spec.cpuMilli / 1000,
    memoryMiB: spec.memoryMiB,
    diskMiB: spec.diskMiB,
    pids: setup.pids,
    setuid: setup.allowsSetuid ?? false,
    tracing: setup.allowsTracing ?? false,
    privileged: setup.isPrivileged ?? false,
    priority: spec.priority,
    qos: spec.qos,
    network,
    protect: setup.protect ?? [],
    rollout: setup.rollout?.name ?? null,
    ttlMs: spec.ttlMs,
    onTtl: spec.ttlAfterPauseMs === undefined ? "end" : "pause",
    idleTtlMs: spec.idleTtlMs,
    createdAtMs,
    expiresAtMs: expiresAtMs(record),
    endedAtMs: end?.atMs ?? null,
    usage,
    pausedBy: state === "paused" || state === "pausing" ? pauserOf(record) : null,
    pause,
  };
}

/** Since it was ready, less its pauses. */
export function runningMsOf(record: SandboxRecord, atMs: number): number {
  return Math.max(0, (record.pausedAtMs ?? atMs) - record.readyAtMs! - record.stalledMs);
}

export function pastOf(record: SandboxRecord): Past {
  const { spec, setup, createdAtMs, readyAtMs, end, use } = record;
  const origin = setup.origin ?? { requestedAtMs: createdAtMs };
  if (end === null) return origin;
  const imageMiB = spec.layers.reduce((sum, it) => sum + it.diskMiB, 0);
  return {
    ...origin,
    durationMs: readyAtMs === null ? null : runningMsOf(record, end.atMs),
    ...(imageMiB > 0 && { imageMiB }),
    ...(use !== undefined && use.spans.length > 0 && { use: stepsOf(use.spans) }),
  };
}

export function endedProblem({ id, end }: SandboxRecord): ProblemError {
  const message = `sandbox ${formatId(id)} has ended (${end?.outcome}): ${end?.reason}`;
  return new ProblemError({ code: "ended", message, outcome: end?.outcome });
}
