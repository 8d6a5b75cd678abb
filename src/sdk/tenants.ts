/** Keys, projects, join tokens and the audit log. */
import type { AuditEntry, AuditPage } from "./api/audit.ts";
import type * as Api from "./api/keys.ts";
import { limits } from "./api/limits.ts";
import type { ProjectInfo, ProjectList, QuotaChange } from "./api/projects.ts";
import { invalid } from "./error.ts";
import { refuseUnknown, segment, withQuery } from "./options.ts";
import type { Transport } from "./transport.ts";

export type KeyOptions = Omit<Api.KeyRequest, "project">;

export interface RevokeOptions {
  /** Keep the keys that it made, as if this client's key had made them. */
  readonly adopt?: boolean | undefined;
}

/** All but `self` need the permission `delegate`. */
export interface Keys {
  /** For this key's project or one below it. The secret is given this once. */
  create(project: string, options?: KeyOptions): Promise<Api.NewKey>;
  list(): Promise<Api.KeyInfo[]>;
  /** This client's own key. */
  self(): Promise<Api.KeyInfo>;
  /** Also revokes the keys that it made, and theirs. */
  revoke(id: string, options?: RevokeOptions): Promise<void>;
}

export interface Projects {
  /** Makes a project below this key's, or changes its quota. `"none"` lifts a limit. */
  set(name: string, quota?: QuotaChange): Promise<ProjectInfo>;
  list(): Promise<ProjectInfo[]>;
  /** Only one that has no keys, no sandboxes and no projects below it. */
  remove(name: string): Promise<void>;
}

/** These need the permission `operate`. */
export interface JoinTokens {
  /** The secret is given this once. */
  create(name?: string): Promise<Api.NewJoinToken>;
  list(): Promise<Api.JoinTokenInfo[]>;
  revoke(id: string): Promise<void>;
}

export interface AuditOptions {
  /** With those below it. */
  readonly project?: string | undefined;
  /** The id of the key that called. */
  readonly key?: string | undefined;
  readonly sinceMs?: number | undefined;
  /** 100 by default. It may be Infinity. */
  readonly limit?: number | undefined;
}

export function keysOf(transport: Transport): Keys {
  return {
    // A repeat would make a second key, whose secret nobody has.
    create: async (project, options) =>
      transport.json({
        method: "POST",
        path: "/keys",
        json: { ...options, project },
        isOnce: true,
      }),
    list: async () => [
      ...(await transport.json<Api.KeyList>({ method: "GET", path: "/keys" })).keys,
    ],
    self: () => transport.json({ method: "GET", path: "/keys/self" }),
    revoke: async (id, options) =>
      transport.delete(withQuery(`/keys/${segment("id", id)}`, { ...options })),
  };
}

export function projectsOf(transport: Transport): Projects {
  const pathOf = (name: string): string => `/projects/${segment("name", name)}`;
  return {
    async set(name, quota = {}) {
      // Each would be sent as null, which leaves the limit as it is.
      for (const [field, value] of Object.entries<unknown>(quota)) {
        if (value === null || (typeof value === "number" && !Number.isFinite(value))) {
          throw invalid(field, `expected a finite number, or "none"`);
        }
      }
      return transport.json({ method: "PATCH", path: pathOf(name), json: quota });
    },
    list: async () => [
      ...(await transport.json<ProjectList>({ method: "GET", path: "/projects" })).projects,
    ],
    remove: async (name) => transport.delete(pathOf(name)),
  };
}

export function joinTokensOf(transport: Transport): JoinTokens {
  const path = "/join-tokens";
  return {
    create: (name) => transport.json({ method: "POST", path, json: { name }, isOnce: true }),
    list: async () => [
      ...(await transport.json<Api.JoinTokenList>({ method: "GET", path })).tokens,
    ],
    revoke: async (id) => transport.delete(`${path}/${segment("id", id)}`),
  };
}

export async function readAudit(
  transport: Transport,
  options: AuditOptions,
): Promise<AuditEntry[]> {
  const { project, key, sinceMs, limit: wanted = 100, ...rest } = options;
  refuseUnknown(rest);
  if (!(wanted >= 1)) throw invalid("limit", "expected 1 or more");
  const found: AuditEntry[] = [];
  let after: string | undefined;
  do {
    const limit = Math.min(wanted - found.length, limits.auditEntriesPerPage);
    const path = withQuery("/audit", { project, key, sinceMs, limit, after });
    const page = await transport.json<AuditPage>({ method: "GET", path });
    found.push(...page.entries);
    after = page.next ?? undefined;
  } while (after !== undefined && found.length < wanted);
  return found;
}
