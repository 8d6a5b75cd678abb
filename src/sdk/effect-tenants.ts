/** Keys, projects, join tokens and the audit log, for Effect. */
import type { Dsec } from "./client.ts";
import { request, type Requests } from "./effect-bridge.ts";
import type { JoinTokens, Keys, Projects } from "./tenants.ts";

export interface Tenants extends Requests<Pick<Dsec, "audit">> {
  readonly keys: Requests<Keys>;
  readonly projects: Requests<Projects>;
  readonly joinTokens: Requests<JoinTokens>;
}

export function tenantsOf(plain: Dsec): Tenants {
  const { keys, projects, joinTokens } = plain;
  return {
    audit: (options) => request(() => plain.audit(options)),
    keys: {
      create: (project, options) => request(() => keys.create(project, options)),
      list: () => request(() => keys.list()),
      self: () => request(() => keys.self()),
      revoke: (id, options) => request(() => keys.revoke(id, options)),
    },
    projects: {
      set: (name, quota) => request(() => projects.set(name, quota)),
      list: () => request(() => projects.list()),
      remove: (name) => request(() => projects.remove(name)),
    },
    joinTokens: {
      create: (name) => request(() => joinTokens.create(name)),
      list: () => request(() => joinTokens.list()),
      revoke: (id) => request(() => joinTokens.revoke(id)),
    },
  };
}
