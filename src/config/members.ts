/** Picks the member of a union of structs that a written map means, so that only it is judged. */
import * as Either from "effect/Either";
import type { Override } from "./overrides.ts";
import { listOf } from "./problems.ts";
import { matchName, unknownName } from "./scalars.ts";
import { fieldOf, type MapForm, tagsOf } from "./shape.ts";
import { foldName } from "./suggest.ts";
import { isNull, type Origin, type Written, type WrittenMap } from "./written.ts";

export interface Member {
  readonly form: MapForm;
  /** The name to fill in, if the user gave none and the place's default has one. */
  readonly defaultTag?: { readonly key: string; readonly value: string };
}

export interface NoMember {
  readonly key: string;
  readonly origin: Origin;
  readonly cause: string;
}

/** `name`, or else a key such as `kind` for which every member has literals of its own. */
function tagKeyOf(forms: readonly MapForm[]): string | undefined {
  if (forms.some((it) => tagsOf(it, "name").length > 0)) return "name";
  if (forms.length < 2) return undefined;
  return forms[0]?.fields.find(({ name }) => {
    const tags = forms.map((it) => tagsOf(it, name));
    return tags.every((it) => it.length > 0) && new Set(tags.flat()).size === tags.flat().length;
  })?.name;
}

function writtenTag(
  key: string,
  map: WrittenMap,
  overrides: readonly Override[],
): Written | undefined {
  const isKey = (text = ""): boolean => foldName(text) === foldName(key);
  const tag =
    overrides.findLast((it) => it.steps.length === 1 && isKey(it.steps[0]))?.value ??
    map.entries.find((it) => isKey(it.key))?.value;
  return tag === undefined || isNull(tag) ? undefined : tag;
}

/** The form with the fewest unknown keys, then with the fewest missing ones; the first on a tie. */
function bestFit(
  forms: readonly MapForm[],
  keys: readonly string[],
  tagKey?: string,
): MapForm | undefined {
  if (forms.length < 2) return forms[0];
  const misfits = forms.map((form) => {
    const given = keys.map((key) => fieldOf(form, key));
    const unknown = form.record ? 0 : given.filter((it) => it === undefined).length;
    const missing = form.fields.filter(
      (it) => it.isRequired && it.name !== tagKey && !given.includes(it),
    ).length;
    return unknown + missing / (missing + 1);
  });
  return forms[misfits.indexOf(Math.min(...misfits))];
}

export function pickMember(
  forms: readonly [MapForm, ...MapForm[]],
  map: WrittenMap,
  overrides: readonly Override[],
  writtenDefault: unknown,
): Either.Either<Member, NoMember> {
  const keys = [
    ...map.entries.filter((it) => it.value.origin.kind !== "default").map((it) => it.key),
    ...overrides.map((it) => it.steps[0] ?? ""),
  ];
  const key = tagKeyOf(forms);
  if (key === undefined) return Either.right({ form: bestFit(forms, keys) ?? forms[0] });
  const tags = forms.flatMap((it) => tagsOf(it, key));
  const tagged = (tag: string): MapForm[] => forms.filter((it) => tagsOf(it, key).includes(tag));
  const untagged = forms.filter((it) => tagsOf(it, key).length === 0);

  const tag = writtenTag(key, map, overrides);
  if (tag !== undefined && tag.origin.kind !== "default") {
    const known = tag.kind === "scalar" ? matchName(tag.text, tags) : undefined;
    const open = untagged.filter((it) => fieldOf(it, key) !== undefined || it.record !== undefined);
    const form = bestFit(known === undefined ? open : tagged(known), keys);
    if (form !== undefined) return Either.right({ form });
    return Either.left({ key, origin: tag.origin, cause: unknownName(tag, tags) });
  }

  const fallback = tag?.kind === "scalar" ? tag.text : tagInDefault(writtenDefault, key);
  const byDefault = fallback === undefined ? [] : tagged(fallback);
  const needNoTag = forms.filter((it) => !fieldOf(it, key)?.isRequired);
  const form = bestFit([...byDefault, ...needNoTag], keys, key);
  if (form === undefined) {
    const cause = `missing; expected ${listOf(tags, "or")}`;
    return Either.left({ key, origin: map.origin, cause });
  }
  const takesDefault = fallback !== undefined && byDefault.includes(form);
  return Either.right(takesDefault ? { form, defaultTag: { key, value: fallback } } : { form });
}

function tagInDefault(writtenDefault: unknown, key: string): string | undefined {
  const tag = (writtenDefault as Record<string, unknown> | null | undefined)?.[key];
  return typeof tag === "string" ? tag : undefined;
}
