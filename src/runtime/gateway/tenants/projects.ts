/** Projects' quotas in the store, and this gateway's core kept under them. */
import { isDeepStrictEqual } from "node:util";
import type { ProjectUsage } from "../../../core/protocol.ts";
import * as Delegation from "../../../core/quota/delegation.ts";
import { emptyTally } from "../../../core/quota/amount.ts";
import { isWithin, lineage } from "../../../core/quota/projects.ts";
import type { KeyInfo } from "../../../sdk/api/keys.ts";
import { limits } from "../../../sdk/api/limits.ts";
import type { ProjectInfo, QuotaChange } from "../../../sdk/api/projects.ts";
import type { LiveCore } from "../../live-core.ts";
import { fieldProblem, problem } from "../../problem.ts";
import type { Revisions } from "../cluster/revisions.ts";
import { validKeys } from "../keys.ts";
import type { Store } from "../tables.ts";
import { governs, reaches } from "./authority.ts";
import { sharedRun } from "./shared-run.ts";
import { isWithinSql } from "./tables.ts";

type Limits = Delegation.Limits;
type Stored = ReadonlyMap<string, Limits>;

const subject = "projects";
const fieldOf = { cpu: "cpu", memory: "memoryMiB", sandboxes: "sandboxes" } as const;

export interface ProjectParts {
  readonly sql: Store;
  readonly revisions: Revisions;
  readonly live: LiveCore;
  /** What is live in the whole cluster. */
  readonly usage: () => readonly ProjectUsage[];
}

async function readAll(sql: Store): Promise<Stored> {
  const rows = await sql.selectFrom("projects").selectAll().orderBy("name").execute();
  return new Map(
    rows.map(({ name, cpu_milli, memory_mib, sandboxes }) => [
      name,
      {
        cpu: cpu_milli ?? undefined,
        memory: memory_mib ?? undefined,
        sandboxes: sandboxes ?? undefined,
      },
    ]),
  );
}

function quotaOf({ cpu, memory, sandboxes }: Limits): ProjectInfo["quota"] {
  return {
    cpu: cpu === undefined ? null : cpu / 1000,
    memoryMiB: memory ?? null,
    sandboxes: sandboxes ?? null,
  };
}

/** The limits that a change names. Those that it lifts are there, and undefined. */
function limitsIn(change: QuotaChange): Limits {
  const named = Delegation.resources.flatMap((resource) => {
    const value = change[fieldOf[resource]];
    if (value === undefined) return [];
    const scale = resource === "cpu" ? 1000 : 1;
    return [[resource, value === "none" ? undefined : Math.round(value * scale)] as const];
  });
  return Object.fromEntries(named);
}

function checkGoverns(actor: KeyInfo, project: string): void {
  if (governs(actor, project)) return;
  const cause = `expected a project below ${actor.project}: a key has no say over its own`;
  throw fieldProblem("project", cause, "forbidden");
}

export class Projects {
  /** Puts the core under the quotas that the store has now. */
  readonly refresh = sharedRun(() => this.read());
  private readonly parts: ProjectParts;
  private stored: Stored = new Map();

  constructor(parts: ProjectParts) {
    this.parts = parts;
  }

  load(): Promise<void> {
    return this.parts.revisions.watch(subject, this.refresh);
  }

  /** Those that have been set, are in the policy, or have a key or a sandbox, and all above them. */
  async list(viewer: KeyInfo): Promise<ProjectInfo[]> {
    const { sql, live, usage } = this.parts;
    await this.refresh();
    const ofKeys = await validKeys(sql).select("project").distinct().execute();
    const known = [
      ...[...this.stored.keys(), ...Object.keys(live.policy.settings.projects)],
      ...[viewer, ...ofKeys, ...usage()].map(({ project }) => project),
    ];
    const isSeen = (project: string): boolean =>
      viewer.permissions.includes("monitor") ||
      (viewer.permissions.includes("delegate")
        ? reaches(viewer, project)
        : project === viewer.project);
    return this.describe([...new Set(known.flatMap(lineage))].filter(isSeen).sort());
  }

  async set(actor: KeyInfo, project: string, change: QuotaChange): Promise<ProjectInfo> {
    const { revisions, live } = this.parts;
    checkGoverns(actor, project);
    const named = limitsIn(change);
    await revisions.change(subject, async (sql) => {
      const stored = await readAll(sql);
      const bound = Delegation.limitsAbove(
        Delegation.withLimits(live.policy.settings, stored),
        project,
      );
      const excess = Delegation.firstExcess(named, bound);
      if (excess !== undefined) {
        const field = fieldOf[excess];
        const cause = `expected at most ${quotaOf(bound)[field]}, which is all that its parent has`;
        throw fieldProblem(field, cause, "forbidden");
      }
      const [top = project] = lineage(project);
      const count = [...stored.keys()].filter((it) => isWithin(it, top)).length;
      if (!stored.has(project) && count >= limits.projectsPerTree) {
        throw fieldProblem(
          "project",
          `${top} holds ${count} projects, which is the limit`,
          "conflict",
        );
      }
      const { cpu = null, memory = null, sandboxes = null } = { ...stored.get(project), ...named };
      await sql.deleteFrom("projects").where("name", "=", project).execute();
      await sql
        .insertInto("projects")
        .values({ name: project, cpu_milli: cpu, memory_mib: memory, sandboxes })
        .execute();
    });
    return this.describe([project])[0]!;
  }

  /** Only one that is not in use, since its keys and sandboxes would go on without its quota. */
  async remove(actor: KeyInfo, project: string): Promise<void> {
    const { revisions, usage } = this.parts;
    checkGoverns(actor, project);
    await revisions.change(subject, async (sql) => {
      const stored = [...(await readAll(sql)).keys()];
      if (!stored.includes(project))
        throw problem("not-found", `the project ${project} has not been set`);
      const below = stored.find((it) => it !== project && isWithin(it, project));
      const key = await validKeys(sql)
        .where(isWithinSql("project", project))
        .select("id")
        .limit(1)
        .executeTakeFirst();
      const isRunning = usage().some((it) => isWithin(it.project, project));
      const user = below
        ? `the project ${below}`
        : key
          ? `the key ${key.id}`
          : isRunning && "sandboxes";
      if (user) throw problem("conflict", `${project} still has ${user}`);
      await sql.deleteFrom("projects").where("name", "=", project).execute();
    });
  }

  private describe(names: readonly string[]): ProjectInfo[] {
    const { live, usage } = this.parts;
    const used = Delegation.usageWithin(usage());
    return names.map((name) => {
      const { cpuMilli, memoryMiB, sandboxes } = used.get(name) ?? emptyTally();
      return {
        name,
        quota: quotaOf(this.stored.get(name) ?? {}),
        effective: quotaOf(Delegation.limitsOver(live.core.settings, name)),
        used: { cpu: cpuMilli / 1000, memoryMiB, sandboxes },
      };
    });
  }

  private async read(): Promise<void> {
    const stored = await readAll(this.parts.sql);
    if (isDeepStrictEqual(stored, this.stored)) return;
    this.stored = stored;
    this.parts.live.setProjects(stored);
  }
}
