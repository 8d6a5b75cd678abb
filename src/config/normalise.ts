/**
 * Walks a written tree and its schema together, and makes the clean value that the schema decodes.
 * Overrides and includes apply on the way down, because what they mean depends on the schema.
 */
import * as Either from "effect/Either";
import * as AST from "effect/SchemaAST";
import { InputError } from "../core/errors.ts";
import { type Failure, runChecks } from "./checks.ts";
import { locate, readConfigFile } from "./file.ts";
import { unknownKey } from "./keys.ts";
import { pickMember } from "./members.ts";
import type { Origins } from "./origins.ts";
import type { Override } from "./overrides.ts";
import { formatPath, listOf, type Problems, quote } from "./problems.ts";
import { describeForms, fitScalar, matchName, mismatch } from "./scalars.ts";
import { type Field, fieldOf, type Form, formsOf, itemAst, shorthandNames } from "./shape.ts";
import type { ListForm, MapForm } from "./shape.ts";
import { closestName } from "./suggest.ts";
import { emptyMap, fromObject, isNull, type Origin, type Path } from "./written.ts";
import type { Written, WrittenList, WrittenMap, WrittenScalar } from "./written.ts";
import { parseYaml } from "./yaml.ts";

/** All that was said about one place. */
export interface Slot {
  /** Undefined if only overrides further down mention the place. */
  written: Written | undefined;
  /** Paths are relative to the place, and never empty. */
  overrides: Override[];
  origin: Origin;
}

interface Place {
  readonly path: Path;
  readonly forms: readonly Form[];
  readonly writtenDefault: unknown;
}

// Keys for editors, and homes for anchors as Compose and GitLab have them.
const ignoredKey = /^(x-|\.|\$schema$)/i;
const index = /^\d+$/;

const unknownRecord = new AST.IndexSignature(AST.stringKeyword, AST.unknownKeyword, true);
const unknownTuple = new AST.TupleType([], [new AST.Type(AST.unknownKeyword)], true);

function slotOf(written: Written): Slot {
  return { written, overrides: [], origin: written.origin };
}

/** Overrides apply in order: a whole value replaces all that came before it. */
function overridden(slot: Slot | undefined, { steps, value }: Override): Slot {
  if (steps.length === 1) return slotOf(value);
  const target = slot ?? { written: undefined, overrides: [], origin: value.origin };
  target.overrides.push({ steps: steps.slice(1), value });
  return target;
}

function isScalarForm({ kind }: Form): boolean {
  return kind !== "map" && kind !== "list";
}

function acceptsNull(ast: AST.AST): boolean {
  return formsOf(ast).some(
    (it) => it.kind === "any" || (it.kind === "literal" && it.literal === null),
  );
}

function isBlank({ written, overrides }: Slot, ast: AST.AST): boolean {
  return written !== undefined && isNull(written) && overrides.length === 0 && !acceptsNull(ast);
}

/** Where the schema takes anything, a map or a list holds anything too. */
function widened(forms: readonly Form[]): Form[] {
  return forms
    .filter((it) => it.kind === "any")
    .flatMap((it): Form[] => [
      { ...it, kind: "map", fields: [], record: unknownRecord },
      { ...it, kind: "list", tuple: unknownTuple },
    ]);
}

export class Normaliser {
  private readonly root: AST.AST;
  private readonly includes: ReadonlySet<string>;
  private readonly origins: Origins;
  private readonly problems: Problems;

  constructor(root: AST.AST, includes: readonly string[], origins: Origins, problems: Problems) {
    this.root = root;
    this.includes = new Set(includes);
    this.origins = origins;
    this.problems = problems;
  }

  /** The result means nothing if any problem was added. */
  normalise(slot: Slot, ast: AST.AST, path: Path, writtenDefault?: unknown): unknown {
    const forms = formsOf(ast);
    const place = { path, forms, writtenDefault };
    this.origins.set(path, slot.origin);
    const written = this.expand(slot, place);
    if (written === undefined) return undefined;
    const containers = [...forms, ...widened(forms)];
    const [map, ...maps] = containers.filter((it) => it.kind === "map");
    const lists = containers.filter((it) => it.kind === "list");
    if (written.kind === "map" && map !== undefined) {
      return this.map(written, slot.overrides, [map, ...maps], place);
    }
    if (written.kind === "list" && lists.length > 0) {
      return this.list(written, slot.overrides, lists, path);
    }
    const [override] = slot.overrides;
    if (override !== undefined && map === undefined && lists.length === 0) {
      const cause = `takes a single value, so it has no key ${quote(override.steps[0] ?? "")}`;
      return this.problems.add(override.value.origin, path, cause);
    }
    if (written.kind === "scalar") {
      const fit = fitScalar(forms, written);
      return Either.isRight(fit) ? fit.right : this.problems.add(written.origin, path, fit.left);
    }
    if (written.kind === "opaque" && override === undefined) {
      const takes = (it: Form): boolean => runChecks(it.checks, written.value).length === 0;
      if (forms.some((it) => it.kind === "any" && takes(it))) return written.value;
    }
    return this.problems.add(written.origin, path, mismatch(forms, written));
  }

  /** Resolves shorthand and includes, and finds a map or a list for overrides to work on. */
  private expand({ written, overrides, origin }: Slot, place: Place): Written | undefined {
    const { forms, writtenDefault } = place;
    const [override] = overrides;
    let value = written ?? fromObject(null, origin);
    if (override !== undefined && isNull(value)) {
      value = { ...fromObject(writtenDefault, { ...origin, kind: "default" }), origin };
    }
    if (value.kind !== "scalar") return value;
    if (value.value !== null) {
      const names = shorthandNames(forms);
      const isName = matchName(value.text, names) !== undefined;
      if (!isName && this.includes.has(formatPath(place.path))) return this.include(value, place);
      if (isName || (names.length > 0 && takesOtherNames(forms))) return named(value);
      if (!forms.some(isScalarForm)) return value;
    }
    if (override === undefined) return value;
    const wantsList = index.test(override.steps[0] ?? "") || !forms.some((it) => it.kind === "map");
    return wantsList && forms.some((it) => it.kind === "list")
      ? { kind: "list", origin: override.value.origin, items: [] }
      : emptyMap(override.value.origin);
  }

  private include(name: WrittenScalar, { path, forms }: Place): Written | undefined {
    const names = shorthandNames(forms);
    let file;
    try {
      file = readConfigFile(locate(name.text, name.origin.folder));
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      const near = /[./\\]/.test(name.text) ? undefined : closestName(name.text, names);
      const hint = near
        ? `did you mean ${near}?`
        : `expected ${listOf([...names, "a file"], "or")}`;
      this.problems.add(name.origin, path, `${error.message}; ${hint}`);
      return undefined;
    }
    const content = parseYaml(file.text, file.origin);
    if (content === undefined || isNull(content)) {
      // A failed `dsec calibrate > costs.yaml` leaves one, and the defaults would pass for measured.
      this.problems.add(name.origin, path, `${file.origin.label}: the file is empty`);
      return undefined;
    }
    return content.kind === "scalar" && matchName(content.text, names) ? named(content) : content;
  }

  private map(
    written: WrittenMap,
    overrides: readonly Override[],
    forms: readonly [MapForm, ...MapForm[]],
    place: Place,
  ): unknown {
    const { path } = place;
    const member = pickMember(forms, written, overrides, place.writtenDefault);
    if (Either.isLeft(member)) {
      return this.problems.add(member.left.origin, [...path, member.left.key], member.left.cause);
    }
    const { form, defaultTag } = member.right;
    const problemsBefore = this.problems.count;
    const values = new Map<string, unknown>();
    const misspelt = new Set<string | undefined>();
    for (const [key, slot] of this.slotsByKey(written, overrides, form, path)) {
      const field = fieldOf(form, key);
      if (field !== undefined) {
        if (isBlank(slot, field.ast)) continue;
        values.set(key, this.normalise(slot, field.ast, [...path, key], field.writtenDefault));
      } else if (form.record !== undefined) {
        // `--set labels.gpu=null` is the only way for a flag to take an entry away.
        if (isBlank(slot, form.record.type) && slot.origin.kind === "flag") continue;
        values.set(key, this.recordEntry(key, slot, form.record, path));
      } else if (!ignoredKey.test(key) && slot.origin.kind !== "default") {
        const cause = unknownKey({ key, path, form, forms, root: this.root });
        this.problems.add(slot.origin, [...path, key], cause);
        misspelt.add(closestName(key, form.fields.map(nameOf)));
      }
    }
    if (defaultTag !== undefined) values.set(defaultTag.key, defaultTag.value);
    for (const { name, ast, isRequired } of form.fields) {
      if (!isRequired || values.has(name) || misspelt.has(name)) continue;
      const cause = `missing; expected ${describeForms(formsOf(ast))}`;
      this.problems.add(written.origin, [...path, name], cause);
    }
    return this.checked(Object.fromEntries(values), form, path, problemsBefore);
  }

  /** Keyed by the schema's spelling, or by the user's where the schema has none. */
  private slotsByKey(
    written: WrittenMap,
    overrides: readonly Override[],
    form: MapForm,
    path: Path,
  ): Map<string, Slot> {
    const slots = new Map<string, Slot>();
    const canonical = (key: string): string => fieldOf(form, key)?.name ?? key;
    for (const { key, value, merged } of written.entries) {
      const name = canonical(key);
      const first = slots.get(name);
      if (first === undefined) slots.set(name, slotOf(value));
      else if (!merged) {
        const cause = `given twice, here as ${quote(key)} and also at ${first.origin.label}`;
        this.problems.add(value.origin, [...path, name], cause);
      }
    }
    for (const override of overrides) {
      const name = canonical(override.steps[0] ?? "");
      slots.set(name, overridden(slots.get(name), override));
    }
    return slots;
  }

  private recordEntry(key: string, slot: Slot, record: AST.IndexSignature, above: Path): unknown {
    const path = [...above, key];
    // Effect copies a record by assignment, which would make this entry the prototype.
    if (key === "__proto__") return this.problems.add(slot.origin, path, "this name is reserved");
    const [failure] = runChecks([record.parameter], key);
    if (failure !== undefined) {
      return this.problems.add(slot.origin, path, `not a valid key: ${failure.cause}`);
    }
    const isBareName = isBlank(slot, record.type) && !formsOf(record.type).some(isScalarForm);
    const takesMap = formsOf(record.type).some((it) => it.kind === "map");
    const filled = isBareName && takesMap ? slotOf(emptyMap(slot.origin)) : slot;
    return this.normalise(filled, record.type, path);
  }

  private list(
    written: WrittenList,
    overrides: readonly Override[],
    forms: readonly ListForm[],
    path: Path,
  ): unknown {
    const problemsBefore = this.problems.count;
    const slots = written.items.map(slotOf);
    for (const override of overrides) {
      const step = override.steps[0] ?? "";
      if (index.test(step) && Number(step) <= slots.length) {
        slots[Number(step)] = overridden(slots[Number(step)], override);
      } else {
        const cause = `this list takes an index from 0 to ${slots.length}, got ${quote(step)}`;
        this.problems.add(override.value.origin, path, cause);
      }
    }
    const form = forms.find((it) => lengthFault(it.tuple, slots.length) === undefined);
    if (form === undefined) {
      const lengths = forms.map((it) => lengthFault(it.tuple, slots.length) ?? "");
      const cause = `expected a list of ${listOf(lengths, "or")}, got ${slots.length}`;
      return this.problems.add(written.origin, path, cause);
    }
    const values = slots.map((slot, at) =>
      this.normalise(slot, itemAst(form.tuple, at, slots.length), [...path, at]),
    );
    return this.checked(values, form, path, problemsBefore);
  }

  /** A filter over a map or a list runs only once all of its parts are sound. */
  private checked(value: unknown, form: Form, path: Path, problemsBefore: number): unknown {
    if (this.problems.count === problemsBefore) this.report(runChecks(form.checks, value), path);
    return value;
  }

  report(failures: readonly Failure[], above: Path): void {
    for (const failure of failures) {
      const path = [...above, ...failure.path];
      this.problems.add(this.origins.get(path), path, failure.cause);
    }
  }
}

function nameOf(field: Field): string {
  return field.name;
}

function named(name: WrittenScalar): WrittenMap {
  return { kind: "map", origin: name.origin, entries: [{ key: "name", value: name }] };
}

/** True if, beside the built-in names, a member takes a name of the user's choosing. */
function takesOtherNames(forms: readonly Form[]): boolean {
  return forms.some((form) => {
    const field = form.kind === "map" ? fieldOf(form, "name") : undefined;
    return field !== undefined && formsOf(field.ast).some((it) => it.kind === "string");
  });
}

/** The length that was wanted instead, if `length` will not do. */
function lengthFault({ elements, rest }: AST.TupleType, length: number): string | undefined {
  const min = elements.filter((it) => !it.isOptional).length + Math.max(0, rest.length - 1);
  const max = rest.length > 0 ? Infinity : elements.length;
  if (length >= min && length <= max) return undefined;
  const count = min === max ? `${min}` : length < min ? `at least ${min}` : `at most ${max}`;
  return `${count} ${(length < min ? min : max) === 1 ? "item" : "items"}`;
}
