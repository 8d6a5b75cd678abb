/// <reference lib="esnext.disposable" preserve="true" />
import type { JobInfo, JobList } from "./api/jobs.ts";
import type { Removed, SandboxInfo, SandboxList } from "./api/sandboxes.ts";
import { callFunction, type CallOptions } from "./call.ts";
import { type Images, imagesOf, type Keys, keysOf } from "./catalogue.ts";
import { asDisposable, type CreateOptions, createSandboxes } from "./create.ts";
import { invalid } from "./error.ts";
import { type Job, RemoteJob } from "./job.ts";
import { type Nodes, nodesOf } from "./nodes.ts";
import { type Query, refuseUnknown, withQuery } from "./options.ts";
import type { ReplayOptions, ReplayReport, ReplaySource } from "./replay/types.ts";
import type { CommandResult } from "./result.ts";
import { type CreatedSandbox, RemoteSandbox, type Sandbox } from "./sandbox.ts";
import { type DsecOptions, settingsOf } from "./settings.ts";
import { Transport } from "./transport.ts";

/** A sandbox must match all of it. */
export interface Selector {
  /** `true` stands for any value. */
  readonly labels?: Readonly<Record<string, string | true>> | undefined;
  readonly job?: string | undefined;
}

export interface ListOptions extends Selector {
  /** Include those that have ended. */
  readonly ended?: boolean | undefined;
}

/** Strict, as a part that was dropped would select more sandboxes to remove. */
function queryOf({ labels = {}, job, ...rest }: Selector): Query {
  refuseUnknown(rest);
  if (typeof labels !== "object" || labels === null || Symbol.iterator in labels) {
    throw invalid("labels", "expected an object of values by name");
  }
  const label = Object.entries(labels).map(([name, value]) => {
    if (!/^[^=]+$/.test(name)) throw invalid("labels", `expected names without "="`);
    if (value === true) return name;
    if (typeof value !== "string") throw invalid(`labels.${name}`, "expected text or true");
    return `${name}=${value}`;
  });
  return { label, job };
}

/** A client of one gateway. Share one: it keeps its connections for reuse. */
export class Dsec implements AsyncDisposable {
  readonly nodes: Nodes;
  readonly images: Images;
  readonly keys: Keys;
  readonly #transport: Transport;

  constructor(options: DsecOptions = {}) {
    this.#transport = new Transport(settingsOf(options));
    this.nodes = nodesOf(this.#transport);
    this.images = imagesOf(this.#transport);
    this.keys = keysOf(this.#transport);
  }

  /** Waits in the queue if need be, and resolves when the sandbox is ready. */
  async create(options: CreateOptions): Promise<CreatedSandbox> {
    return (await createSandboxes(this.#transport, 1, options))[0]!;
  }

  /** All of them or none. Disposing of the array removes them. */
  async createMany(
    count: number,
    options: CreateOptions,
  ): Promise<CreatedSandbox[] & AsyncDisposable> {
    return asDisposable(await createSandboxes(this.#transport, count, options));
  }

  /** A sandbox that was created before, perhaps by another process. Sends no request. */
  sandbox(id: string): Sandbox {
    return new RemoteSandbox(this.#transport, id);
  }

  /** The sandboxes and rollouts of this name, whoever made them. Sends no request. */
  job(name: string): Job {
    return new RemoteJob(this.#transport, name, this);
  }

  async jobs(): Promise<JobInfo[]> {
    return [...(await this.#transport.json<JobList>({ method: "GET", path: "/jobs" })).jobs];
  }

  async list({ ended, ...selector }: ListOptions = {}): Promise<SandboxInfo[]> {
    const query = { ...queryOf(selector), ended };
    const found: SandboxInfo[] = [];
    let after: string | undefined;
    do {
      const path = withQuery("/sandboxes", { ...query, after });
      const page = await this.#transport.json<SandboxList>({ method: "GET", path });
      found.push(...page.sandboxes);
      after = page.next ?? undefined;
    } while (after !== undefined);
    return found;
  }

  /** Gives the ids of those removed. An empty selector is refused. */
  async removeMany(which: Selector | { readonly all: true }): Promise<string[]> {
    const { all, ...selector }: Selector & { readonly all?: true } = which;
    const path = withQuery("/sandboxes", { ...queryOf(selector), all });
    return [
      ...(await this.#transport.json<Removed>({ method: "DELETE", path, endsWorkOf: selector.job }))
        .removed,
    ];
  }

  /** Runs code in a sandbox of its own, of which nothing is left afterwards. */
  call(options: CallOptions): Promise<CommandResult> {
    return callFunction(this.#transport, options);
  }

  /** Runs each sandbox's recorded steps in a new one. It checks all entries before it starts. */
  async replay(entries: ReplaySource, options: ReplayOptions = {}): Promise<ReplayReport[]> {
    // Late, as it loads the schemas.
    const { replay } = await import("./replay.ts");
    return replay(this.#transport, entries, options);
  }

  /** Fails the requests under way. Sandboxes live on. A process can exit without this. */
  close(): void {
    this.#transport.close();
  }

  /** Closes, once every aborted create has removed what it made. */
  async [Symbol.asyncDispose](): Promise<void> {
    await Promise.all(this.#transport.cleanUps);
    this.close();
  }
}
