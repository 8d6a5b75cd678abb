/** The log of management calls. A call acts only once the store has its entry. */
import { randomBytes } from "node:crypto";
import type { AuditEntry, AuditPage } from "../../../sdk/api/audit.ts";
import type { KeyInfo } from "../../../sdk/api/keys.ts";
import { limits } from "../../../sdk/api/limits.ts";
import type { AuditQuery } from "../../../sdk/api/routes/projects.ts";
import { fieldProblem, type Warn } from "../../problem.ts";
import { ignore } from "../../promises.ts";
import { nowMs, within } from "../../time.ts";
import type { Store } from "../tables.ts";
import { reaches } from "./authority.ts";
import { inStatements, sharedRun } from "./shared-run.ts";
import { isWithinSql } from "./tables.ts";

/** An entry before it has a result. */
export type Call = Omit<AuditEntry, "result">;

const maxUnstored = 10_000;
const storeWaitMs = 1000;
const refusalWindowMs = 60_000;
const refusalsPerWindow = 100;
const sequenceLimit = 16 ** 6;

interface Refusals {
  count: number;
  /** The last one that was only counted. */
  last: (() => Call) | null;
}

function timePrefix(atMs: number): string {
  return Math.max(0, Math.floor(atMs)).toString(16).padStart(14, "0");
}

function refusalOf(keyId: string | undefined): string {
  return keyId === undefined ? "unauthorized" : "forbidden";
}

export class Audit {
  private readonly sql: Store;
  private readonly warn: Warn;
  private readonly writer = randomBytes(4).toString("hex");
  /** By id. They wait here through an outage. */
  private readonly unstored = new Map<string, AuditEntry>();
  /** By key, in this window. Calls without a valid key count as one key's. */
  private readonly refusals = new Map<string | undefined, Refusals>();
  private readonly store = sharedRun(() => this.write());
  private windowAtMs = nowMs();
  private sequence = 0;
  private dropped = 0;

  constructor(sql: Store, warn: Warn) {
    this.sql = sql;
    this.warn = warn;
  }

  stamp(): Pick<AuditEntry, "id" | "atMs"> {
    const atMs = Date.now();
    const sequence = (this.sequence++ % sequenceLimit).toString(16).padStart(6, "0");
    return { id: timePrefix(atMs) + sequence + this.writer, atMs };
  }

  /** If this fails, the call must not go on. */
  async begin(call: Call): Promise<void> {
    this.unstored.set(call.id, { ...call, result: "unknown" });
    await this.store();
  }

  /** It never fails: the call has had its effect, and its client must hear of that. */
  async end(call: Call, result: string): Promise<void> {
    this.unstored.set(call.id, { ...call, result });
    if (this.unstored.size > maxUnstored) {
      this.unstored.delete(call.id);
      this.dropped++;
    }
    await within(storeWaitMs, this.store().catch(ignore));
  }

  /** For a call that its key may not make. Past a rate these are only counted, as anyone can send them. */
  async refuse(keyId: string | undefined, describe: () => Call): Promise<void> {
    const refusals = this.refusals.get(keyId) ?? { count: 0, last: null };
    this.refusals.set(keyId, refusals);
    if (++refusals.count <= refusalsPerWindow) await this.end(describe(), refusalOf(keyId));
    else refusals.last = describe;
  }

  /** About every second. */
  async keepUp(): Promise<void> {
    if (nowMs() - this.windowAtMs >= refusalWindowMs) this.closeWindow();
    if (this.unstored.size > 0) await this.store().catch(ignore);
  }

  async list(viewer: KeyInfo, query: AuditQuery): Promise<AuditPage> {
    const { key, sinceMs, after, limit = limits.auditEntriesPerPage } = query;
    const { project = viewer.admin ? undefined : viewer.project } = query;
    if (project !== undefined && !reaches(viewer, project)) {
      throw fieldProblem(
        "project",
        `expected ${viewer.project}, or a project below it`,
        "forbidden",
      );
    }
    let found = this.sql.selectFrom("audit").select("entry").orderBy("id", "desc").limit(limit);
    if (project !== undefined) found = found.where(isWithinSql("project", project));
    if (key !== undefined) found = found.where("key_id", "=", key);
    if (sinceMs !== undefined) found = found.where("id", ">=", timePrefix(sinceMs));
    if (after !== undefined) found = found.where("id", "<", after);
    const entries = (await found.execute()).map(({ entry }) => JSON.parse(entry) as AuditEntry);
    return { entries, next: entries[limit - 1]?.id ?? null };
  }

  async forgetOld(beforeMs: number): Promise<void> {
    await this.sql.deleteFrom("audit").where("id", "<", timePrefix(beforeMs)).execute();
  }

  private closeWindow(): void {
    for (const [keyId, { count, last }] of this.refusals) {
      if (last === null) continue;
      const detail = JSON.stringify({ refusalsNotListed: count - refusalsPerWindow });
      const call = last();
      this.unstored.set(call.id, { ...call, detail, result: refusalOf(keyId) });
    }
    this.refusals.clear();
    this.windowAtMs = nowMs();
    if (this.dropped > 0)
      this.warn(`the audit log has lost ${this.dropped} entries, as the store was down`);
    this.dropped = 0;
  }

  private async write(): Promise<void> {
    for (const entries of inStatements([...this.unstored.values()])) {
      const rows = entries.map((it) => ({
        ...{ id: it.id, project: it.project ?? "", key_id: it.key?.id ?? null },
        entry: JSON.stringify(it),
      }));
      await this.sql
        .insertInto("audit")
        .values(rows)
        .onConflict((it) =>
          it.column("id").doUpdateSet((of) => ({
            project: of.ref("excluded.project"),
            entry: of.ref("excluded.entry"),
          })),
        )
        .execute();
      for (const it of entries) if (this.unstored.get(it.id) === it) this.unstored.delete(it.id);
    }
  }
}
