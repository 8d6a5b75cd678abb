/** Compares plain data, and says where it first differs. */
import { shown } from "../../core/policies/faults.ts";

export interface Difference {
  /** Such as `.spec.cpuMilli`. */
  readonly path: string;
  readonly left: string;
  readonly right: string;
}

type Fields = Readonly<Record<string, unknown>>;

const isObject = (value: unknown): value is Fields => typeof value === "object" && value !== null;

export function differenceOf(left: unknown, right: unknown): Difference | undefined {
  if (left === right || Object.is(left, right)) return undefined;
  if (!isObject(left) || !isObject(right)) {
    return { path: "", left: shown(left), right: shown(right) };
  }
  if (left instanceof Set && right instanceof Set) return differenceOf([...left], [...right]);
  for (const key in left) {
    const inner = differenceOf(left[key], right[key]);
    if (inner !== undefined) return { ...inner, path: `.${key}${inner.path}` };
  }
  for (const key in right) {
    if (key in left || right[key] === undefined) continue;
    return { path: `.${key}`, left: "undefined", right: shown(right[key]) };
  }
  return undefined;
}
