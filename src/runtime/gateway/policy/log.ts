/** Reads and appends to the policy's tables. Appending needs the turn that `Revisions` gives. */
import type {
  ModuleFiles,
  PolicyBlock,
  PolicyChange,
  PolicyVersion,
  Trial,
} from "../../../sdk/api/policy.ts";
import { problem } from "../../problem.ts";
import type { Store, Tables } from "../tables.ts";

const changesPerPage = 100;

export interface Standing {
  readonly version: number;
  readonly trial: Trial | null;
  /** The versions that rollbacks would go to, the next one last. */
  readonly undo: readonly number[];
  /** The fingerprint of the last `policy:` block to come from a gateway's configuration. */
  readonly configured: string;
}

export type Entry = PolicyChange & Standing;
export type Candidate = Pick<PolicyVersion, "policy" | "module">;

export interface Signature {
  readonly author: string;
  readonly note?: string | undefined;
  readonly key?: string | undefined;
}

function entryOf(row: Tables["policy_changes"]): Entry {
  const { revision, at_ms: atMs, author, note } = row;
  const action = row.action as PolicyChange["action"];
  return { revision, atMs, author, note, action, ...(JSON.parse(row.standing) as Standing) };
}

export function changeOf(entry: Entry): PolicyChange {
  const { revision, atMs, author, note, action, version, trial } = entry;
  return { revision, atMs, author, note, action, version, trial };
}

export class PolicyLog {
  private readonly sql: Store;

  constructor(sql: Store) {
    this.sql = sql;
  }

  /** Newest first. */
  async entries(before = 2 ** 31 - 1, limit = changesPerPage): Promise<Entry[]> {
    const older = this.sql.selectFrom("policy_changes").selectAll().where("revision", "<", before);
    return (await older.orderBy("revision", "desc").limit(limit).execute()).map(entryOf);
  }

  async last(before?: number): Promise<Entry | undefined> {
    return (await this.entries(before, 1))[0];
  }

  async madeWith(key: string): Promise<Entry | undefined> {
    const own = this.sql.selectFrom("policy_changes").selectAll().where("key", "=", key);
    const row = await own.executeTakeFirst();
    return row && entryOf(row);
  }

  async version(version: number): Promise<PolicyVersion> {
    const own = this.sql.selectFrom("policy_versions").selectAll().where("version", "=", version);
    const row = await own.executeTakeFirst();
    if (row === undefined) throw problem("not-found", `there is no policy version ${version}`);
    return {
      ...{ version, atMs: row.at_ms, author: row.author, note: row.note },
      policy: JSON.parse(row.policy) as PolicyBlock,
      module: JSON.parse(row.module ?? "null") as ModuleFiles | null,
    };
  }

  async addVersion({ policy, module }: Candidate, { author, note }: Signature): Promise<number> {
    const versions = this.sql.selectFrom("policy_versions").select("version");
    const newest = await versions.orderBy("version", "desc").limit(1).executeTakeFirst();
    const version = (newest?.version ?? 0) + 1;
    const content = { policy: JSON.stringify(policy), module: module && JSON.stringify(module) };
    await this.sql
      .insertInto("policy_versions")
      .values({ version, at_ms: Date.now(), author, note: note ?? null, ...content })
      .execute();
    return version;
  }

  async append(
    last: Entry | undefined,
    action: PolicyChange["action"],
    { version, trial, undo, configured }: Standing,
    { author, note, key }: Signature,
  ): Promise<Entry> {
    const row = {
      revision: (last?.revision ?? 0) + 1,
      // Edges go by this, which rises even past a database that was restored from a backup.
      at_ms: Math.max(Date.now(), (last?.atMs ?? 0) + 1),
      ...{ author, note: note ?? null, action, key: key ?? null },
      standing: JSON.stringify({ version, trial, undo, configured }),
    };
    await this.sql.insertInto("policy_changes").values(row).execute();
    return entryOf(row);
  }
}
