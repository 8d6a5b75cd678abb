/** What one key may do to keys and projects. It can hand on what it has, and never more. */
import { isWithin } from "../../../core/quota/projects.ts";
import type { KeyInfo, KeyRequest } from "../../../sdk/api/keys.ts";
import { type Permission, permissions } from "../../../sdk/api/permissions.ts";
import { fieldProblem } from "../../problem.ts";

/** Of a key that is made with none named, and the most that a rollout's key has. */
export const usualPermissions: readonly Permission[] = ["read", "run", "images"];

const implied: Partial<Record<Permission, readonly Permission[]>> = {
  run: ["read"],
  images: ["read"],
  operate: ["monitor"],
  admin: permissions,
};

function withImplied(named: readonly Permission[]): Permission[] {
  const all = new Set(named.flatMap((it) => [it, ...(implied[it] ?? [])]));
  return permissions.filter((it) => all.has(it));
}

export function usualPermissionsOf(key: KeyInfo): Permission[] {
  return usualPermissions.filter((it) => key.permissions.includes(it));
}

/** Whether the project is the key's own, or below it. */
export function reaches(key: KeyInfo, project: string): boolean {
  return key.admin || isWithin(project, key.project);
}

/** A key has no say over its own project's quota, nor over its peers there. */
export function governs(key: KeyInfo, project: string): boolean {
  return key.admin || (project !== key.project && isWithin(project, key.project));
}

export function outranks(key: KeyInfo, other: KeyInfo): boolean {
  const hasAll = other.permissions.every((it) => key.permissions.includes(it));
  return hasAll && governs(key, other.project);
}

export type Grant = Pick<KeyInfo, "permissions" | "expiresAtMs">;

export function grantOf(maker: KeyInfo, request: KeyRequest, nowMs: number): Grant {
  if (!reaches(maker, request.project)) {
    throw fieldProblem("project", `expected ${maker.project}, or a project below it`, "forbidden");
  }
  const lacking = request.permissions?.find((it) => !maker.permissions.includes(it));
  if (lacking !== undefined) {
    throw fieldProblem("permissions", `this key does not have "${lacking}" itself`, "forbidden");
  }
  const granted = withImplied(request.permissions ?? usualPermissionsOf(maker));
  if (granted.length === 0) {
    throw fieldProblem("permissions", `expected some of ${maker.permissions.join(", ")}`);
  }
  const expiresAtMs = request.ttlMs === undefined ? maker.expiresAtMs : nowMs + request.ttlMs;
  if (maker.expiresAtMs !== null && expiresAtMs! > maker.expiresAtMs) {
    const end = new Date(maker.expiresAtMs).toISOString();
    throw fieldProblem("ttlMs", `it would outlast this key, which expires at ${end}`, "forbidden");
  }
  return { permissions: granted, expiresAtMs };
}
