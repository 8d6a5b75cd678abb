/** A job whose sandboxes may be in any of several clusters, each of which has a job of that name. */
import type { JobChange, JobInfo, RolloutSummary } from "../api/jobs.ts";
import type { TrajectoryEntry } from "../api/trajectories.ts";
import type { Dsec } from "../client.ts";
import { type Job, RemoteJob } from "../job.ts";
import type { Program } from "../launch.ts";
import type { Lease, LeaseOptions } from "../lease.ts";
import type { Abortable } from "../options.ts";
import { RemoteRollout, type Rollout, type RolloutOptions } from "../rollout.ts";
import { type Clusters, unlessNotFound } from "./spill.ts";

/** Of one job. Its state and lease are those of the first cluster that has it. */
export function mergeJobs<Info extends JobInfo>(parts: readonly Info[]): Info {
  const sum = (count: keyof JobInfo["sandboxes"]): number =>
    parts.reduce((total, it) => total + it.sandboxes[count], 0);
  return { ...parts[0]!, sandboxes: { running: sum("running"), paused: sum("paused") } };
}

/** Waits for all, so that one cluster's outage keeps nothing from the others. */
export async function inAll<A>(asked: readonly Promise<A>[]): Promise<A[]> {
  const answers = await Promise.allSettled(asked);
  const errors = answers.flatMap((it) => (it.status === "rejected" ? [it.reason as Error] : []));
  errors.forEach(unlessNotFound);
  if (errors.length === answers.length) throw errors[0]!;
  return answers.flatMap((it) => (it.status === "fulfilled" ? [it.value] : []));
}

export class SpreadJob implements Job {
  readonly name: string;
  readonly #clusters: Clusters;
  readonly #parts: readonly RemoteJob[];

  constructor(clusters: Clusters, name: string, client: Pick<Dsec, "list" | "sandbox">) {
    this.name = name;
    this.#clusters = clusters;
    this.#parts = clusters.map((it) => new RemoteJob(it, name, client));
  }

  async lease(options?: LeaseOptions): Promise<Lease> {
    const held: Lease[] = [];
    const release = (): void => held.forEach((it) => it.release());
    const taking = this.#parts.map(async (it) => held.push(await it.lease(options)));
    await inAll(taking).catch((error: unknown) => {
      release();
      throw error;
    });
    const signal = AbortSignal.any(held.map((it) => it.signal));
    return { signal, release, [Symbol.dispose]: release };
  }

  pause(): Promise<JobChange> {
    return this.#change("pause");
  }

  resume(): Promise<JobChange> {
    return this.#change("resume");
  }

  async inspect(): Promise<JobInfo> {
    return mergeJobs(await inAll(this.#parts.map((it) => it.inspect())));
  }

  async remove(): Promise<JobInfo> {
    return mergeJobs(await inAll(this.#parts.map((it) => it.remove())));
  }

  async startRollout(name: string, command: Program, options: RolloutOptions): Promise<Rollout> {
    const rollout = this.rollout(name);
    await rollout.start(command, options);
    return rollout;
  }

  rollout(name: string): RemoteRollout {
    return new RemoteRollout(this.#clusters, this.name, name);
  }

  async rollouts(): Promise<RolloutSummary[]> {
    return (await inAll(this.#parts.map((it) => it.rollouts()))).flat();
  }

  /** It goes by the client's list, which has all clusters. */
  trajectories(options?: Abortable): AsyncIterable<TrajectoryEntry> {
    return this.#parts[0]!.trajectories(options);
  }

  async #change(action: "pause" | "resume"): Promise<JobChange> {
    const changes = await inAll(this.#parts.map((it) => it[action]()));
    return { ...mergeJobs(changes), unchanged: changes.flatMap((it) => it.unchanged) };
  }
}
