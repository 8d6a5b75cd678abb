/** One try of a create that has waited or been refused, and how it is looked up. */
import { createHash } from "node:crypto";
import type { Wait } from "../../../sdk/api/explanations.ts";

export interface WaitRecord extends Wait {
  /** Tells it from the create's other tries. */
  readonly attempt: string;
  readonly id: string;
  readonly project: string;
  /** The id of the rollout whose key reaches it. */
  readonly rollout: string | null;
  /** As it is bound, so with any rollout's id before it. */
  readonly key: string;
  readonly sandboxes: readonly string[];
}

export interface Whose {
  readonly project: string;
  readonly rollout: string | null;
}

export interface WaitQuery extends Whose {
  /** The id of a create, or of one of its sandboxes. */
  readonly name: string;
}

/** The same for every try at every gateway, and worked out only when someone needs it. */
export function createIdOf({ project, key }: Pick<WaitRecord, "project" | "key">): string {
  return `cr-${createHash("sha256").update(`${project}\n${key}`).digest("hex").slice(0, 20)}`;
}

export function shownKey(key: string): string {
  return key.slice(key.indexOf(" ") + 1);
}

export function belongsTo({ project, rollout }: Whose, owner: Whose): boolean {
  return owner.project === project && (rollout === null || rollout === owner.rollout);
}

export function answers(query: WaitQuery, record: WaitRecord): boolean {
  const { name } = query;
  return belongsTo(query, record) && (record.id === name || record.sandboxes.includes(name));
}
