/** A configuration as it was written: no key is checked yet, and each value knows its origin. */
import { InputError } from "../core/errors.ts";
import { maxNestingDepth, maxValueCount } from "./limits.ts";

export type Path = readonly (string | number)[];

export interface Origin {
  readonly kind: "file" | "flag" | "object" | "default";
  /** Starts a message: `day.yaml:12`, `--set seed=2`. */
  readonly label: string;
  /** File names written here are relative to this folder. */
  readonly folder: string;
}

export interface WrittenScalar {
  readonly kind: "scalar";
  readonly origin: Origin;
  readonly value: string | number | boolean | null;
  /** Without quotes, but otherwise as written: `1.10` stays `1.10`. */
  readonly text: string;
}

export interface WrittenList {
  readonly kind: "list";
  readonly origin: Origin;
  readonly items: readonly Written[];
}

export interface Entry {
  readonly key: string;
  readonly value: Written;
  /** From a `<<` key. Such entries come last, and yield to any earlier spelling of their key. */
  readonly merged?: boolean;
}

export interface WrittenMap {
  readonly kind: "map";
  readonly origin: Origin;
  readonly entries: readonly Entry[];
}

/** What only a program can supply, such as a function or an instance of a class. */
export interface WrittenOpaque {
  readonly kind: "opaque";
  readonly origin: Origin;
  readonly value: unknown;
}

export type Written = WrittenScalar | WrittenList | WrittenMap | WrittenOpaque;

export const tooDeep = `maps and lists are nested more than ${maxNestingDepth} deep`;
export const tooManyValues = `more than ${maxValueCount} values`;

export function refuse(label: string, cause: string): never {
  throw new InputError({ message: `${label}: ${cause}` });
}

export function emptyMap(origin: Origin): WrittenMap {
  return { kind: "map", origin, entries: [] };
}

export function isNull(written: Written): boolean {
  return written.kind === "scalar" && written.value === null;
}

function isPlainObject(value: unknown): value is Record<string, unknown> {
  if (typeof value !== "object" || value === null) return false;
  const prototype: unknown = Object.getPrototypeOf(value);
  return prototype === null || Object.getPrototypeOf(prototype) === null;
}

export function fromObject(root: unknown, origin: Origin): Written {
  let valueCount = 0;
  const convert = (value: unknown, depth: number): Written => {
    if (++valueCount > maxValueCount) refuse(origin.label, tooManyValues);
    if (value === null || value === undefined) {
      return { kind: "scalar", origin, value: null, text: "" };
    }
    if (typeof value === "string" || typeof value === "number" || typeof value === "boolean") {
      return { kind: "scalar", origin, value, text: String(value) };
    }
    if (!Array.isArray(value) && !isPlainObject(value)) return { kind: "opaque", origin, value };
    if (depth > maxNestingDepth) refuse(origin.label, `${tooDeep}, or contain themselves`);
    if (Array.isArray(value)) {
      return { kind: "list", origin, items: Array.from(value, (it) => convert(it, depth + 1)) };
    }
    const entries = Object.entries(value)
      .filter(([, it]) => it !== undefined)
      .map(([key, it]) => ({ key, value: convert(it, depth + 1) }));
    return { kind: "map", origin, entries };
  };
  return convert(root, 1);
}
