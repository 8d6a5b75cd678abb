/** Puts a gateway's or an edge's core under the version that it is told, or says why it cannot. */
import { mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { loadPolicyModule, type PolicyModule } from "../../config/policy-module.ts";
import type { Following, ModuleFiles } from "../../sdk/api/policy.ts";
import type { OrderedPolicy } from "../link/membership.ts";
import type { LiveCore } from "../live-core.ts";
import { messageOf } from "../problem.ts";
import { ignore, Turns } from "../promises.ts";
import type { Surroundings } from "../resources.ts";
import { within } from "../time.ts";
import { settingsOf } from "./block.ts";
import { hashOfModule, offerOwnPackage, packModule, unpackModule } from "./module-files.ts";
import { loadLimitMs } from "./probe.ts";

const retryMs = 30_000;

/** Not by the number alone, which a database that was restored from a backup gives out again. */
function isSame(a: OrderedPolicy, b: OrderedPolicy | null): boolean {
  return isDeepStrictEqual([a.version, a.policy, a.module], [b?.version, b?.policy, b?.module]);
}

export class PolicyFollower {
  status: Following = { version: null, tried: 0, failure: null, fault: null };
  onStatus: (status: Following) => void = ignore;
  /** It holds each module that has run, as recordings name them. */
  readonly folder: string;
  private readonly around: Surroundings;
  private readonly role: "gateway" | "edge";
  private readonly live: LiveCore;
  private readonly turns = new Turns();
  private wanted: OrderedPolicy | null = null;
  private taken: OrderedPolicy | null = null;
  private loaded: { readonly hash: string; readonly module: PolicyModule } | null = null;
  private retry: NodeJS.Timeout | undefined;

  constructor(around: Surroundings, role: "gateway" | "edge", live: LiveCore) {
    this.around = around;
    this.role = role;
    this.live = live;
    this.folder = join(around.folder, role, "policies");
    live.onFault = (fault) => this.report({ fault });
  }

  /** It never fails. One that cannot be taken leaves the last in force, and is tried again. */
  follow(wanted: OrderedPolicy): Promise<void> {
    this.wanted = wanted;
    return this.turns.take(async () => {
      if (this.wanted !== wanted) return;
      clearTimeout(this.retry);
      const { version } = wanted;
      try {
        if (!isSame(wanted, this.taken)) {
          await this.take(wanted);
          if (this.status.tried !== 0) {
            this.around.inform?.(`policy version ${version} is in force on this ${this.role}`, {
              event: "policy-changed",
              version,
            });
          }
        }
        this.report({ tried: version, failure: null });
      } catch (error) {
        await this.fallBack(wanted, messageOf(error).replaceAll(/\S*\/policies\/\w{16}\//g, ""));
      }
    });
  }

  stop(): void {
    this.wanted = null;
    clearTimeout(this.retry);
  }

  private async take(ordered: OrderedPolicy): Promise<void> {
    const settings = settingsOf(ordered.policy);
    const module = ordered.module === null ? undefined : await this.load(ordered.module);
    if (this.wanted === null) return;
    this.status = { ...this.status, fault: null };
    this.live.setPolicy({
      settings: module === undefined ? settings : { ...settings, module: module.path },
      ...{ module, version: ordered.version },
    });
    this.taken = ordered;
    this.remember(ordered);
  }

  private async fallBack(wanted: OrderedPolicy, failure: string): Promise<void> {
    const { live, status } = this;
    // A daemon that is starting has sandboxes to adopt, under whatever it can run.
    if (status.tried === 0) {
      await (async () => this.take(this.recall()))().catch(() => this.takeWithoutModule(wanted));
    }
    if (status.tried !== wanted.version || status.failure !== failure) {
      const { version = null } = live.policy;
      const kept = version === null ? "built-in policies" : `version ${version}`;
      this.around.warn(
        `cannot take policy version ${wanted.version}, so runs ${kept}: ${failure}`,
        { event: "policy-refused", version: wanted.version },
      );
    }
    this.report({ tried: wanted.version, failure });
    if (this.wanted === wanted) this.retry = setTimeout(() => void this.follow(wanted), retryMs);
  }

  private takeWithoutModule({ policy }: OrderedPolicy): void {
    try {
      this.live.setPolicy({ settings: settingsOf({ ...policy, module: undefined }) });
    } catch {
      // They are of a newer release, so its own configuration stands.
    }
  }

  private async load(files: ModuleFiles): Promise<PolicyModule> {
    const hash = hashOfModule(files);
    if (this.loaded?.hash === hash) return this.loaded.module;
    const loadCopy = async (): Promise<PolicyModule> => {
      offerOwnPackage(this.folder);
      const loading = loadPolicyModule(unpackModule(files, join(this.folder, hash)));
      const module = await within(loadLimitMs, loading);
      if (module === undefined)
        throw new Error(`its module took over ${loadLimitMs / 1000} s to load`);
      return module;
    };
    const module = await loadCopy().catch((error: unknown) => {
      // The one that this daemon's own configuration names may need the packages beside it.
      const own = this.around.policyModule;
      if (own !== undefined && hashOfModule(packModule(own)) === hash) return own;
      throw error;
    });
    this.loaded = { hash, module };
    return module;
  }

  private report(news: Partial<Following>): void {
    this.status = { ...this.status, ...news, version: this.live.policy.version ?? null };
    this.onStatus(this.status);
  }

  private remember(ordered: OrderedPolicy): void {
    const file = join(this.folder, "last.json");
    try {
      mkdirSync(this.folder, { recursive: true });
      writeFileSync(`${file}.new`, JSON.stringify({ format: 1, ordered }));
      renameSync(`${file}.new`, file);
    } catch {
      // It matters only to a start that cannot take what it is told.
    }
  }

  private recall(): OrderedPolicy {
    const text = readFileSync(join(this.folder, "last.json"), "utf8");
    const { format, ordered } = JSON.parse(text) as { format: number; ordered: OrderedPolicy };
    if (format !== 1) throw new Error(`it has format ${format}`);
    return ordered;
  }
}
