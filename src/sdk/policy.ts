/** The cluster's policy. Reading needs the permission `monitor`, and changing it `operate`. */
import { randomUUID } from "node:crypto";
import type * as Api from "./api/policy.ts";
import { withQuery } from "./options.ts";
import type { Transport } from "./transport.ts";

export interface Policy {
  status(): Promise<Api.PolicyStatus>;
  version(version: number): Promise<Api.PolicyVersion>;
  /** Newest first. */
  history(): Promise<Api.PolicyChange[]>;
  apply(request: Api.ApplyRequest): Promise<Api.PolicyChanged>;
  promote(request?: Api.PromoteRequest): Promise<Api.PolicyChanged>;
  rollback(request?: Api.RollbackRequest): Promise<Api.PolicyChanged>;
}

export function policyOf(transport: Transport): Policy {
  const get = <T>(path: string): Promise<T> => transport.json<T>({ method: "GET", path });
  // Without a key, a rollback that was sent twice would go back twice.
  const change = (
    path: string,
    { key = randomUUID(), ...rest }: { readonly key?: string | undefined } = {},
  ): Promise<Api.PolicyChanged> => transport.json({ method: "POST", path, json: { ...rest, key } });
  return {
    status: () => get("/policy"),
    version: (version) => get(`/policy/versions/${encodeURIComponent(version)}`),
    async history() {
      const all: Api.PolicyChange[] = [];
      while (all.at(-1)?.revision !== 1) {
        const path = withQuery("/policy/changes", { before: all.at(-1)?.revision });
        const { changes } = await get<Api.PolicyHistory>(path);
        if (changes.length === 0) break;
        all.push(...changes);
      }
      return all;
    },
    apply: (request) => change("/policy/apply", request),
    promote: (request) => change("/policy/promote", request),
    rollback: (request) => change("/policy/rollback", request),
  };
}
