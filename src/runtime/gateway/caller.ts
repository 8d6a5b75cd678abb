/** Who asks: a project's key, or the key of one hosted rollout in it. */
import { limits } from "../../sdk/api/limits.ts";
import { fieldProblem } from "../problem.ts";

export interface RolloutRef {
  readonly id: string;
  readonly name: string;
  readonly job: string;
}

export interface Caller {
  readonly project: string;
  readonly rollout?: RolloutRef | undefined;
}

const rolloutImage = /^(ro-[0-9a-f]{16})\//;

/** A rollout's snapshots have its id before their names, so that it can replace no other image. */
export function ownImageName({ rollout }: Caller, name: string): string {
  if (rollout === undefined || name.startsWith(`${rollout.id}/`)) return name;
  const own = `${rollout.id}/${name}`;
  if (own.length <= limits.nameLength) return own;
  throw fieldProblem(
    "name",
    `expected at most ${limits.nameLength - rollout.id.length - 1} characters`,
  );
}

export function isOtherRolloutsImage({ rollout }: Caller, name: string): boolean {
  return rollout !== undefined && (rolloutImage.exec(name)?.[1] ?? rollout.id) !== rollout.id;
}
