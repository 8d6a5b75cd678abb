/// <reference lib="esnext.disposable" preserve="true" />
import type { AuditEntry } from "./api/audit.ts";
import type { Explanation, WaitingCreate, WaitingList } from "./api/explanations.ts";
import type { JobInfo, JobList } from "./api/jobs.ts";
import type { Overview } from "./api/overview.ts";
import type { Removed, SandboxInfo, SandboxList } from "./api/sandboxes.ts";
import { callFunction, type CallOptions } from "./call.ts";
import type { Images } from "./catalogue.ts";
import { clusterOf } from "./clusters/ids.ts";
import { imagesOfAll } from "./clusters/images.ts";
import { inAll, mergeJobs, SpreadJob } from "./clusters/job.ts";
import type { Clusters } from "./clusters/spill.ts";
import { asDisposable, type CreateOptions, createSandboxes } from "./create.ts";
import { invalid } from "./error.ts";
import { explainIn } from "./explain.ts";
import type { Job } from "./job.ts";
import { type Nodes, nodesOf } from "./nodes.ts";
import { type Query, refuseUnknown, withQuery } from "./options.ts";
import { type Policy, policyOf } from "./policy.ts";
import type { ReplayOptions, ReplayReport, ReplaySource } from "./replay/types.ts";
import type { CommandResult } from "./result.ts";
import { type CreatedSandbox, RemoteSandbox, type Sandbox } from "./sandbox.ts";
import { type DsecOptions, settingsOfAll } from "./settings.ts";
import * as Tenants from "./tenants.ts";
import { type Call, Transport } from "./transport.ts";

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

export interface ExplainOptions {
  /** Another than the key's own, for a key with the permission `monitor`. */
  readonly project?: string | undefined;
}

/** Strict, as a part that was dropped would select more sandboxes to remove. */
export function queryOf({ labels = {}, job, ...rest }: Selector): Query {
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

async function listIn(cluster: Transport, query: Query): Promise<SandboxInfo[]> {
  const found: SandboxInfo[] = [];
  let after: string | undefined;
  do {
    const path = withQuery("/sandboxes", { ...query, after });
    const page = await cluster.json<SandboxList>({ method: "GET", path });
    found.push(...page.sandboxes);
    after = page.next ?? undefined;
  } while (after !== undefined);
  return found;
}

/** A client of one cluster, or of several. Share one: it keeps its connections for reuse. */
export class Dsec implements AsyncDisposable {
  readonly nodes: Nodes;
  readonly images: Images;
  readonly keys: Tenants.Keys;
  readonly projects: Tenants.Projects;
  readonly joinTokens: Tenants.JoinTokens;
  readonly policy: Policy;
  readonly #clusters: Clusters;
  /** The first cluster, for what is not spread over all. */
  readonly #transport: Transport;

  constructor(options: DsecOptions = {}) {
    const [first, ...rest] = settingsOfAll(options);
    this.#transport = new Transport(first);
    this.#clusters = [this.#transport, ...rest.map((it) => new Transport(it))];
    this.images = imagesOfAll(this.#clusters);
    this.nodes = nodesOf(this.#transport);
    this.keys = Tenants.keysOf(this.#transport);
    this.projects = Tenants.projectsOf(this.#transport);
    this.joinTokens = Tenants.joinTokensOf(this.#transport);
    this.policy = policyOf(this.#transport);
  }

  /** Waits in the queue if need be, and resolves when the sandbox is ready. */
  async create(options: CreateOptions): Promise<CreatedSandbox> {
    return (await createSandboxes(this.#clusters, 1, options))[0]!;
  }

  /** All of them or none. Disposing of the array removes them. */
  async createMany(
    count: number,
    options: CreateOptions,
  ): Promise<CreatedSandbox[] & AsyncDisposable> {
    return asDisposable(await createSandboxes(this.#clusters, count, options));
  }

  /** A sandbox that was created before, perhaps by another process. Sends no request. */
  sandbox(id: string): Sandbox {
    return new RemoteSandbox(this.#homeOf(id), id);
  }

  /** The sandboxes and rollouts of this name, whoever made them. Sends no request. */
  job(name: string): Job {
    return new SpreadJob(this.#clusters, name, this);
  }

  /** What `dsec top` shows: the whole cluster if the key may monitor it, or else its project's part. */
  overview(): Promise<Overview> {
    return this.#transport.json({ method: "GET", path: "/overview" });
  }

  async jobs(): Promise<JobInfo[]> {
    const jobs = (await this.#askAll<JobList>({ method: "GET", path: "/jobs" })).flatMap(
      (it) => it.jobs,
    );
    const byName = new Map(jobs.map(({ name }) => [name, [] as JobInfo[]]));
    for (const job of jobs) byName.get(job.name)!.push(job);
    return [...byName.values()].map(mergeJobs);
  }

  async list({ ended, ...selector }: ListOptions = {}): Promise<SandboxInfo[]> {
    const query = { ...queryOf(selector), ended };
    return (await inAll(this.#clusters.map((it) => listIn(it, query)))).flat();
  }

  /** Gives the ids of those removed. An empty selector is refused. */
  async removeMany(which: Selector | { readonly all: true }): Promise<string[]> {
    const { all, ...selector }: Selector & { readonly all?: true } = which;
    const path = withQuery("/sandboxes", { ...queryOf(selector), all });
    const answers = await this.#askAll<Removed>({
      method: "DELETE",
      path,
      endsWorkOf: selector.job,
    });
    return answers.flatMap((it) => it.removed);
  }

  /** Management calls, newest first. */
  audit(options: Tenants.AuditOptions = {}): Promise<AuditEntry[]> {
    return Tenants.readAudit(this.#transport, options);
  }

  /** Takes a sandbox's id, an error's `createId`, or a create's `key`, even while that waits. */
  async explain(id: string, options: ExplainOptions = {}): Promise<Explanation> {
    return explainIn(this.#clusters, id, { ...options });
  }

  /** Up to 100 creates that wait now at any gateway, the oldest first. */
  async waiting(options: ExplainOptions = {}): Promise<WaitingCreate[]> {
    const path = withQuery("/explanations", { ...options });
    return (await this.#askAll<WaitingList>({ method: "GET", path })).flatMap((it) => it.creates);
  }

  /** Runs code in a sandbox of its own, of which nothing is left afterwards. */
  call(options: CallOptions): Promise<CommandResult> {
    return callFunction(this.#clusters, options);
  }

  /** Runs each sandbox's recorded steps in a new one. It checks all entries before it starts. */
  async replay(entries: ReplaySource, options: ReplayOptions = {}): Promise<ReplayReport[]> {
    // Late, as it loads the schemas.
    const { replay } = await import("./replay.ts");
    return replay(this.#transport, entries, options);
  }

  /** Fails the requests under way. Sandboxes live on. A process can exit without this. */
  close(): void {
    for (const cluster of this.#clusters) cluster.close();
  }

  /** Closes, once every aborted create has removed what it made. */
  async [Symbol.asyncDispose](): Promise<void> {
    await Promise.all(this.#clusters.flatMap((it) => [...it.cleanUps]));
    this.close();
  }

  #askAll<T>(call: Call): Promise<T[]> {
    return inAll(this.#clusters.map((it) => it.json<T>(call)));
  }

  #homeOf(id: string): Transport {
    if (this.#transport.settings.cluster === undefined) return this.#transport;
    const names = this.#clusters.map((it) => it.settings.cluster);
    const home = this.#clusters[names.indexOf(clusterOf(id))];
    if (home !== undefined) return home;
    throw invalid("id", `expected one that ends in @ and one of ${names.join(", ")}`);
  }
}
