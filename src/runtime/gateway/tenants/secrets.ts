/** Secrets that we make are random, so a plain hash is enough to store. */
import { hash, randomBytes } from "node:crypto";
import type { KeyInfo } from "../../../sdk/api/keys.ts";
import type { Permission } from "../../../sdk/api/permissions.ts";
import type { Caller, RolloutRef } from "../caller.ts";

export interface Identity extends KeyInfo, Caller {}

export const madeSecrets = /dsec_[\w-]{32}[\w.-]*|e2b_[0-9a-f]{16,}/g;

export function hashOf(secret: string): string {
  return hash("sha256", secret);
}

export function makeSecret(): string {
  return `dsec_${randomBytes(24).toString("base64url")}`;
}

const claimsFormat = 1;
type Claims = [
  ...[format: number, project: string, id: string, job: string, name: string],
  ...[permissions: readonly Permission[], createdAtMs: number, expiresAtMs: number | null],
];

/**
 * A rollout's secret says what it stands for, so that a gateway need keep only its hash. The hash
 * covers those words too, so nobody can change them.
 */
export function makeRolloutSecret(
  { id, job, name }: RolloutRef,
  key: Pick<KeyInfo, "project" | "permissions" | "expiresAtMs">,
): string {
  const claims: Claims = [
    ...([claimsFormat, key.project, id, job, name] as const),
    ...([key.permissions, Date.now(), key.expiresAtMs] as const),
  ];
  return `${makeSecret()}.${Buffer.from(JSON.stringify(claims)).toString("base64url")}`;
}

/** Only for a secret whose hash is that of a rollout's key. Null if it has another format. */
export function readRolloutSecret(secret: string): Identity | null {
  const text = Buffer.from(secret.split(".")[1] ?? "", "base64url").toString();
  if (!text.startsWith(`[${claimsFormat},`)) return null;
  const [, project, id, job, name, permissions, createdAtMs, expiresAtMs] = JSON.parse(
    text,
  ) as Claims;
  return {
    ...{ id, name, project, admin: false, permissions, madeBy: null, createdAtMs, expiresAtMs },
    rollout: { id, name, job },
  };
}
