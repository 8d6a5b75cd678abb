import type { Sandbox } from "./state.ts";

/** No user's name. A node can inherit several users from a time without user isolation. */
export const severalOwners = "\0several users";

export function ownerWith(owner: string | null, { spec }: Sandbox): string {
  return owner === null || owner === spec.user ? spec.user : severalOwners;
}

export function ownerOf(sandboxes: readonly Sandbox[]): string | null {
  return sandboxes.reduce<string | null>(ownerWith, null);
}
