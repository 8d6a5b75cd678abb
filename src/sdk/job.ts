import type { JobChange, JobInfo, RolloutList, RolloutSummary } from "./api/jobs.ts";
import type { TrajectoryEntry } from "./api/trajectories.ts";
import type { Dsec } from "./client.ts";
import type { Program } from "./launch.ts";
import { type Lease, type LeaseOptions, takeLease } from "./lease.ts";
import { type Abortable, segment, withQuery } from "./options.ts";
import { RemoteRollout, type Rollout, type RolloutOptions } from "./rollout.ts";
import type { Transport } from "./transport.ts";

/** The sandboxes that were created with this `job`, and its hosted rollouts. */
export interface Job {
  readonly name: string;
  /** Takes the job over from any other trainer, and resumes it. */
  lease(options?: LeaseOptions): Promise<Lease>;
  /** Resolves when all are paused. `unchanged` names those that could not be. */
  pause(): Promise<JobChange>;
  resume(): Promise<JobChange>;
  inspect(): Promise<JobInfo>;
  /** Ends its lease, and removes its sandboxes. Results and trajectories stay. */
  remove(): Promise<JobInfo>;
  /** Runs `command` in a worker sandbox. A repeat with the same name starts nothing. */
  startRollout(name: string, command: Program, options: RolloutOptions): Promise<Rollout>;
  /** One that was started before, perhaps by another trainer. Sends no request. */
  rollout(name: string): Rollout;
  rollouts(): Promise<RolloutSummary[]>;
  /** Those of all its sandboxes, live or ended, one after the other. */
  trajectories(options?: Abortable): AsyncIterable<TrajectoryEntry>;
}

export class RemoteJob implements Job {
  readonly name: string;
  readonly #transport: Transport;
  readonly #client: Pick<Dsec, "list" | "sandbox">;
  readonly #path: string;

  constructor(transport: Transport, name: string, client: Pick<Dsec, "list" | "sandbox">) {
    this.name = name;
    this.#transport = transport;
    this.#client = client;
    this.#path = `/jobs/${segment("job", name)}`;
  }

  lease(options: LeaseOptions = {}): Promise<Lease> {
    return takeLease(this.#transport, this.name, options);
  }

  pause(): Promise<JobChange> {
    return this.#ask("POST", "/pause", this.name);
  }

  resume(): Promise<JobChange> {
    return this.#ask("POST", "/resume");
  }

  inspect(): Promise<JobInfo> {
    return this.#ask("GET", "");
  }

  remove(): Promise<JobInfo> {
    return this.#ask("DELETE", "", this.name);
  }

  async startRollout(name: string, command: Program, options: RolloutOptions): Promise<Rollout> {
    const rollout = this.rollout(name);
    await rollout.start(command, options);
    return rollout;
  }

  rollout(name: string): RemoteRollout {
    return new RemoteRollout([this.#transport], this.name, name);
  }

  async rollouts(): Promise<RolloutSummary[]> {
    const found: RolloutSummary[] = [];
    let after: string | undefined;
    do {
      const page = await this.#ask<RolloutList>("GET", withQuery("/rollouts", { after }));
      found.push(...page.rollouts);
      after = page.next ?? undefined;
    } while (after !== undefined);
    return found;
  }

  async *trajectories(options: Abortable = {}): AsyncIterable<TrajectoryEntry> {
    for (const { id } of await this.#client.list({ job: this.name, ended: true })) {
      yield* this.#client.sandbox(id).trajectory(options);
    }
  }

  #ask<T>(method: string, route: string, endsWorkOf?: string): Promise<T> {
    return this.#transport.json({ method, path: this.#path + route, endsWorkOf });
  }
}
