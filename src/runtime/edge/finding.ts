/** Finds the sandbox that a request names, live or ended. */
import type { SandboxInfo } from "../../sdk/api/sandboxes.ts";
import { formatId, noSuchSandbox } from "../link/ids.ts";
import type { Target } from "../link/messages.ts";
import type { LiveNode } from "./node.ts";
import { endedProblem, infoOf, isReachedBy, type SandboxRecord } from "./record.ts";
import type { Inside } from "./inside.ts";
import type { Sandbox } from "./sandbox.ts";

export interface Found {
  readonly record: SandboxRecord;
  /** Null once nothing of it is left. */
  readonly live: Sandbox | null;
}

export async function find(node: LiveNode, target: Target): Promise<Found> {
  const { project, rollout, sandbox: id } = target;
  const live = node.sandboxes.get(id.serial) ?? null;
  const record = live?.record ?? (await node.journal.find(id.serial));
  if (
    record?.spec.project !== project ||
    record.id.epoch !== id.epoch ||
    !isReachedBy(record, rollout)
  )
    throw noSuchSandbox(formatId(id));
  return { record, live };
}

export function askCore(
  node: LiveNode,
  sandbox: Sandbox,
  action: "use" | "pause" | "resume",
): void {
  sandbox.pauses.noteWish(action === "pause" ? "pause" : "run");
  node.send({ _tag: "Ask", serial: sandbox.record.id.serial, action });
}

/** Any request but a look at its state counts as use: it renews its idle TTL, and ends a pause. */
export async function visit(node: LiveNode, target: Target, resumes = true): Promise<Found> {
  const found = await find(node, target);
  const { live } = found;
  if (live === null) return found;
  live.noteActivity();
  if (resumes) askCore(node, live, "use");
  await (resumes ? live.pauses.unlessResumeFails(live.ready) : live.ready);
  return found;
}

/** As `visit`, for a request that needs the sandbox to run. It fails if the resume does. */
export async function wake(node: LiveNode, target: Target): Promise<Found> {
  const found = await visit(node, target);
  await found.live?.pauses.untilAwake();
  return found;
}

export function use<A>({ record, live }: Found, task: (inside: Inside) => Promise<A>): Promise<A> {
  return live === null ? Promise.reject(endedProblem(record)) : live.use(task);
}

/** Once it has started. Fails if it has ended. */
export async function liveOf({ record, live }: Found): Promise<Sandbox> {
  if (record.readyAtMs === null) await live?.ready;
  if (live === null || record.end !== null) throw endedProblem(record);
  return live;
}

export function infoOfFound({ record, live }: Found): SandboxInfo {
  return live?.info ?? infoOf(record, "ended");
}
