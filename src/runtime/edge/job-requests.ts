/** Asks the core to pause or resume sandboxes, one or a job's, and tells how that went. */
import { formatId } from "../link/ids.ts";
import type { Handlers } from "../link/link.ts";
import type { edgeCalls } from "../link/messages.ts";
import { messageOf, problem } from "../problem.ts";
import { nowMs, within } from "../time.ts";
import { askCore, find, liveOf, visit } from "./finding.ts";
import type { LiveNode } from "./node.ts";
import { isWorker } from "./record.ts";
import type { Sandbox } from "./sandbox.ts";

type Calls = "pause" | "resume" | "steerJob" | "countJobs";

// Thousands may take minutes, so only a standstill ends the wait.
const standstillMs = { pause: 120_000, resume: 15_000 };
// Far longer than any order is on its way.
const revisionKeptMs = 3_600_000;
const stillWaiting = { pause: "its pause is still under way", resume: "it still waits for room" };

function checkCanPause({ record: { driver, spec }, inside }: Sandbox): void {
  if (inside!.instance.pause !== undefined) return;
  throw problem("unsupported", `the ${driver} driver cannot pause a ${spec.backend}`);
}

async function pause(node: LiveNode, sandbox: Sandbox): Promise<void> {
  askCore(node, sandbox, "pause");
  await sandbox.pauses.untilPaused().catch(async (error: unknown) => {
    await sandbox.failIfDead();
    throw error;
  });
}

/** Waits out a start and a snapshot, unless the job is told otherwise meanwhile. */
async function pauseMember(
  node: LiveNode,
  sandbox: Sandbox,
  isOutdated: () => boolean,
): Promise<void> {
  await liveOf({ record: sandbox.record, live: sandbox });
  checkCanPause(sandbox);
  while (sandbox.chores.count > 0) await sandbox.chores.take(() => Promise.resolve());
  if (isOutdated()) throw problem("conflict", "the job was steered anew meanwhile");
  await pause(node, sandbox);
}

async function resumeMember(node: LiveNode, sandbox: Sandbox): Promise<void> {
  askCore(node, sandbox, "resume");
  await sandbox.pauses.untilRunning();
}

export function jobRequests(node: LiveNode): Pick<Handlers<typeof edgeCalls>, Calls> {
  /** The highest of each job, the least recently heard first. */
  const revisions = new Map<string, { revision: number; heardAtMs: number }>();
  /** Gives a test of whether a later order has come. */
  const hear = (name: string, given: number): (() => boolean) => {
    const revision = Math.max(given, revisions.get(name)?.revision ?? 0);
    revisions.delete(name);
    revisions.set(name, { revision, heardAtMs: nowMs() });
    for (const [other, { heardAtMs }] of revisions) {
      if (heardAtMs > nowMs() - revisionKeptMs) break;
      revisions.delete(other);
    }
    return () => given < (revisions.get(name)?.revision ?? 0);
  };
  const livingIn = (project: string): Sandbox[] =>
    [...node.sandboxes.values()].filter(
      ({ record }) => record.spec.project === project && record.end === null,
    );
  return {
    async pause(target) {
      const sandbox = await liveOf(await find(node, target));
      checkCanPause(sandbox);
      if (sandbox.chores.count > 0) {
        throw problem("conflict", "a snapshot or a screen request is under way, so it runs on");
      }
      const wasPaused = sandbox.pauses.state === "paused";
      sandbox.pauses.notePausedBy("request");
      await pause(node, sandbox);
      // Here the write is all that the request does, so it fails if that does.
      if (wasPaused) await node.journal.save(sandbox.record);
      return sandbox.info;
    },
    async resume(target) {
      const sandbox = await liveOf(await visit(node, target));
      await sandbox.pauses.untilRunning();
      return sandbox.info;
    },
    async steerJob({ project, job, action, workers, revision }) {
      const isOutdated = hear(JSON.stringify([project, job]), revision);
      if (isOutdated()) return [];
      // A worker's command lasts as long as its rollout, and no trainer is there to serve it.
      const isUnattended = (it: Sandbox): boolean =>
        it.pauses.state === "running" && (workers || !it.isBusy);
      const members = livingIn(project)
        .filter(({ record }) => record.spec.job === job)
        .filter(({ record }) => isWorker(record) === workers)
        .filter((it) => action !== "pause-idle" || isUnattended(it));
      const deed = action === "resume" ? "resume" : "pause";
      const reasons = new Map(members.map((it) => [it, stillWaiting[deed]]));
      let answers = 0;
      const steer = (sandbox: Sandbox): Promise<unknown> =>
        (deed === "resume" ? resumeMember(node, sandbox) : pauseMember(node, sandbox, isOutdated))
          .then(() => reasons.delete(sandbox))
          .catch((error: unknown) => reasons.set(sandbox, messageOf(error)))
          .finally(() => answers++);
      const all = Promise.all(members.map(steer));
      for (let before = -1; answers > before && answers < members.length;) {
        before = answers;
        await within(standstillMs[deed], all);
      }
      return [...reasons]
        .filter(([{ record }]) => record.end === null)
        .map(([{ record }, reason]) => ({ sandbox: formatId(record.id), reason }));
    },
    countJobs({ project }) {
      const counts = new Map<string, { job: string; running: number; paused: number }>();
      for (const { record } of livingIn(project)) {
        const { job } = record.spec;
        if (!counts.has(job)) counts.set(job, { job, running: 0, paused: 0 });
        counts.get(job)![record.pausedAtMs === null ? "running" : "paused"]++;
      }
      counts.delete("");
      return Promise.resolve([...counts.values()]);
    },
  };
}
