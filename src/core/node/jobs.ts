/** The node's sandboxes by project and job. */
import type { SandboxSpec } from "../model.ts";
import { emptyTally } from "../quota/amount.ts";
import { find } from "../support/serial-table.ts";
import { noGrowth } from "./growth.ts";
import type { JobRow, NodeState, Sandbox } from "./state.ts";

/** The job's row, or a fresh one that is not listed until a sandbox joins it. */
export function jobOf(
  state: NodeState,
  { project, job }: Pick<SandboxSpec, "project" | "job">,
): JobRow {
  const row = state.projects.get(project) ?? {
    project,
    tally: emptyTally(),
    sent: null,
    jobs: new Map<string, JobRow>(),
  };
  return row.jobs.get(job) ?? { name: job, project: row, size: 0, serials: [], ...noGrowth };
}

/** In order of admission. */
export function membersOf(state: NodeState, job: JobRow): Sandbox[] {
  return job.serials.map((serial) => find(state.sandboxes, serial)).filter((it) => it !== null);
}

export function joinJob(state: NodeState, { job, serial }: Sandbox): void {
  const { project } = job;
  if (job.size++ === 0) {
    if (project.jobs.size === 0) state.projects.set(project.project, project);
    project.jobs.set(job.name, job);
  }
  if (job.serials.push(serial) > 4 * job.size + 64) {
    job.serials = membersOf(state, job).map((sandbox) => sandbox.serial);
  }
}

export function leaveJob(state: NodeState, { job }: Sandbox): void {
  if (--job.size > 0) return;
  const { project } = job;
  project.jobs.delete(job.name);
  if (project.jobs.size === 0) state.projects.delete(project.project);
}
