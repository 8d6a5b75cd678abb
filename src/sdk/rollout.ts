import type { RolloutInfo, RolloutRequest } from "./api/jobs.ts";
import { type Clusters, findHome, startSomewhere } from "./clusters/spill.ts";
import { pollMs } from "./command.ts";
import { invalid } from "./error.ts";
import { type Program, programFields } from "./launch.ts";
import { type Abortable, refuseUnknown, segment, toBytes } from "./options.ts";
import { type CommandResult, resultOf } from "./result.ts";
import type { Transport } from "./transport.ts";

/** The worker's sandbox, as for a create, and its command's input and limits. */
export interface RolloutOptions extends Omit<RolloutRequest, "argv" | "command" | "stdin"> {
  /** The task, for example. */
  readonly stdin?: string | Uint8Array | undefined;
}

/** That of the worker's command. Its `id` is the worker's. */
export interface RolloutResult extends CommandResult {
  /** The ids of the sandboxes that the worker made, oldest first. */
  readonly sandboxes: readonly string[];
}

/** An agent loop that runs on the platform, and so outlives its trainer. */
export interface Rollout {
  readonly name: string;
  /** It wakes nothing. Aborting `signal` ends the wait, and not the rollout. */
  wait(options?: Abortable): Promise<RolloutResult>;
  /** Removes its worker and its sandboxes. Its outcome is then `stopped`, unless it had ended. */
  cancel(): Promise<void>;
}

export class RemoteRollout implements Rollout {
  readonly name: string;
  readonly #clusters: Clusters;
  #home: Transport | undefined;
  readonly #job: string;
  readonly #path: string;

  constructor(clusters: Clusters, job: string, name: string) {
    this.name = name;
    this.#clusters = clusters;
    if (clusters.length === 1) this.#home = clusters[0];
    this.#job = job;
    this.#path = `/jobs/${segment("job", job)}/rollouts/${segment("name", name)}`;
  }

  async start(program: Program, options: RolloutOptions): Promise<void> {
    if (typeof options !== "object") throw invalid("image", "expected options such as { image }");
    const { stdin, ...rest } = options;
    const base64 = stdin === undefined ? undefined : toBytes("stdin", stdin).toString("base64");
    const json = { ...rest, ...programFields(program), stdin: base64 };
    [, this.#home] = await startSomewhere(this.#clusters, {
      ...{ method: "PUT", path: this.#path, json },
      ...{ lookUpPath: () => `${this.#path}?waitMs=0`, isTwinHarmless: false },
    });
  }

  async wait({ signal, ...rest }: Abortable = {}): Promise<RolloutResult> {
    refuseUnknown(rest);
    const call = { method: "GET", path: `${this.#path}?waitMs=${pollMs}`, signal };
    for (;;) {
      const { worker, end, stdout, stderr, sandboxes } = await (
        await this.#findHome()
      ).json<RolloutInfo>(call);
      if (end !== null) {
        return Object.assign(resultOf(worker!, end, stdout!, stderr!), { sandboxes: sandboxes! });
      }
    }
  }

  async cancel(): Promise<void> {
    await (await this.#findHome()).delete(this.#path, this.#job);
  }

  /** If no cluster has it, the first will say so. */
  async #findHome(): Promise<Transport> {
    this.#home ??= await findHome(this.#clusters, `${this.#path}?waitMs=0`);
    return this.#home ?? this.#clusters[0];
  }
}
