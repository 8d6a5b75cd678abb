/** Fits one written scalar to the forms that its place allows. */
import * as Either from "effect/Either";
import { runChecks } from "./checks.ts";
import { describeWritten, listOf } from "./problems.ts";
import { type Form, shorthandNames } from "./shape.ts";
import { closestName, foldName } from "./suggest.ts";
import type { Written, WrittenScalar } from "./written.ts";

const booleanByWord = new Map([
  ...["true", "yes", "y", "on", "1"].map((word) => [word, true] as const),
  ...["false", "no", "n", "off", "0"].map((word) => [word, false] as const),
]);

const decimal = /^[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i;

function booleanOf(text: string): boolean | undefined {
  return booleanByWord.get(text.trim().toLowerCase());
}

function numberOf({ value, text }: WrittenScalar): number | undefined {
  if (typeof value === "number") return Number.isNaN(value) ? undefined : value;
  return decimal.test(text.trim()) ? Number(text) : undefined;
}

/** The one of `names` that the text spells, in any letter case or style. */
export function matchName(text: string, names: readonly string[]): string | undefined {
  const folded = foldName(text);
  return names.find((it) => it === text) ?? names.find((it) => foldName(it) === folded);
}

function isLiteral(written: WrittenScalar, literal: unknown): boolean {
  if (typeof literal === "number") return numberOf(written) === literal;
  if (typeof literal === "boolean") return booleanOf(written.text) === literal;
  if (typeof literal !== "string") return false;
  // A YAML 1.1 tool that saves the file again turns `off` into `false`.
  if (typeof written.value === "boolean" && booleanOf(literal) === written.value) return true;
  return foldName(written.text) === foldName(literal);
}

/** Undefined if the scalar cannot be read in this form. */
function readAs(form: Form, written: WrittenScalar): unknown {
  if (form.kind === "any") return written.value;
  if (written.value === null) {
    return form.kind === "literal" && form.literal === null ? null : undefined;
  }
  if (form.kind === "literal") return isLiteral(written, form.literal) ? form.literal : undefined;
  if (form.kind === "boolean") return booleanOf(written.text);
  if (form.kind === "number") return numberOf(written);
  return form.kind === "string" ? written.text : undefined;
}

/** Lower is tried first: a name, then the type that YAML saw, then the conversions. */
function rank(form: Form, { value }: WrittenScalar): number {
  if (form.kind === "literal") return form.literal === value ? 0 : 1;
  if (form.kind === "boolean" && typeof value === "string" && !decimal.test(value)) return 2;
  if (form.kind === typeof value) return 3;
  return form.kind === "boolean" ? 5 : 4;
}

function namesOf(forms: readonly Form[]): string[] {
  const literals = forms.filter((it) => it.kind === "literal").map((it) => it.expected);
  return [...literals, ...shorthandNames(forms)];
}

export function unknownName(written: Written, names: readonly string[]): string {
  const near = written.kind === "scalar" ? closestName(written.text, names) : undefined;
  return near === undefined
    ? `expected ${listOf(names, "or")}, got ${describeWritten(written)}`
    : `unknown value ${describeWritten(written)}; did you mean ${near}?`;
}

export function describeForms(forms: readonly Form[]): string {
  const others = forms.filter((it) => it.kind !== "literal").map((it) => it.expected);
  return listOf([...namesOf(forms), ...others], "or") || "nothing";
}

/** Why no form takes this kind of value. */
export function mismatch(forms: readonly Form[], written: Written): string {
  const cause = `expected ${describeForms(forms)}, got ${describeWritten(written)}`;
  if (written.kind !== "scalar" || written.value === null) return cause;
  const names = namesOf(forms);
  if (closestName(written.text, names) !== undefined) return unknownName(written, names);
  if (forms.some((it) => it.kind === "map") && /^[\w-]+(:\S|\s*=)/.test(written.text)) {
    return `${cause}; write "key: value", with a space after the colon`;
  }
  return forms.every((it) => it.kind === "list") ? `${cause}; write [a, b]` : cause;
}

/** The value to decode, or the cause of refusal. */
export function fitScalar(
  forms: readonly Form[],
  written: WrittenScalar,
): Either.Either<unknown, string> {
  let cause: string | undefined;
  for (const form of forms.toSorted((a, b) => rank(a, written) - rank(b, written))) {
    const value = readAs(form, written);
    if (value === undefined) continue;
    const [failure] = runChecks(form.checks, value);
    if (failure === undefined) return Either.right(value);
    if (form.kind !== "any" || forms.length === 1) cause ??= failure.cause;
  }
  const names = namesOf(forms);
  if (cause === undefined || closestName(written.text, names) !== undefined) {
    return Either.left(mismatch(forms, written));
  }
  return Either.left(names.length > 0 ? `${cause}; or write ${listOf(names, "or")}` : cause);
}
