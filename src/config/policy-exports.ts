/** Checks that what a user's module exports has the shape of policies. */
import { shown } from "../core/policies/faults.ts";
import type { OwnPolicies } from "../core/policies/types.ts";
import { closestName } from "./suggest.ts";
import { refuse } from "./written.ts";

type Fields = Readonly<Record<string, unknown>>;

interface Rule {
  readonly expected: string;
  readonly isOptional?: boolean;
  accepts(value: unknown): boolean;
}
type Shape = Readonly<Record<string, Rule>>;

const maxNameLength = 200;
const kinds = ["placement", "overcommit", "pressure", "queueing"];
const resources = ["cpu", "memory"];

const optional = (rule: Rule): Rule => ({ ...rule, isOptional: true });
const number = (expected: string, accepts: (value: number) => boolean): Rule => ({
  expected,
  accepts: (it) => typeof it === "number" && accepts(it),
});
const method: Rule = { expected: "a function", accepts: (it) => typeof it === "function" };
const toggle = optional({ expected: "true or false", accepts: (it) => typeof it === "boolean" });
const name: Rule = {
  expected: `text of 1 to ${maxNameLength} characters, on one line`,
  accepts: (it) => typeof it === "string" && it.length <= maxNameLength && /^\P{Cc}+$/u.test(it),
};

const shapes = {
  placement: {
    name,
    sampleSize: number(
      "a whole number from 1, or Infinity",
      (it) => it >= 1 && Math.floor(it) === it,
    ),
    readsLayers: toggle,
    initialState: optional(method),
    filter: optional(method),
    score: method,
    picked: optional(method),
  },
  pressure: { name, choose: method },
  queueing: { name, readsShares: toggle, compare: method },
} satisfies Record<string, Shape>;

const overcommitShape: Shape = {
  name,
  ratio: optional(number("a number from 1 to 10000", (it) => it >= 1 && it <= 1e4)),
  percentile: optional(number("a share from 0 to 1, such as 0.99", (it) => it >= 0 && it <= 1)),
  initialState: optional(method),
  predictPeak: optional(method),
};

function fieldsOf(value: unknown, place: string): Fields {
  if (typeof value === "object" && value !== null && !Array.isArray(value)) return value as Fields;
  return refuse(place, `expected an object, got ${shown(value)}`);
}

/** Other names may be the user's own helpers, unless they resemble one that is missing. */
function refuseSlips(fields: Fields, known: readonly string[], prefix: string): void {
  const missing = known.filter((key) => fields[key] === undefined);
  for (const key of Object.keys(fields)) {
    const meant = known.includes(key) ? undefined : closestName(key, missing);
    if (meant !== undefined) refuse(prefix + key, `unknown name; did you mean ${meant}?`);
  }
}

function refuseOthers(fields: Fields, known: readonly string[], prefix: string): void {
  refuseSlips(fields, known, prefix);
  const other = Object.keys(fields).find((key) => !known.includes(key));
  if (other !== undefined) refuse(prefix + other, `unknown name; expected ${known.join(", ")}`);
}

function checkPolicy(value: unknown, shape: Shape, place: string): Fields {
  const fields = fieldsOf(value, place);
  refuseSlips(fields, Object.keys(shape), `${place}.`);
  for (const [key, rule] of Object.entries(shape)) {
    const field = fields[key];
    if (field === undefined ? rule.isOptional : rule.accepts(field)) continue;
    const got = field === undefined ? "but it is missing" : `got ${shown(field)}`;
    refuse(`${place}.${key}`, `expected ${rule.expected}, ${got}`);
  }
  return fields;
}

function checkOvercommit(value: unknown, place: string): void {
  const fields = fieldsOf(value, place);
  refuseOthers(fields, resources, `${place}.`);
  const given = resources.filter((key) => fields[key] !== undefined);
  if (given.length === 0) refuse(place, "expected cpu, memory or both");
  for (const key of given) {
    const policy = checkPolicy(fields[key], overcommitShape, `${place}.${key}`);
    const isFixed = policy.ratio !== undefined && !("predictPeak" in policy);
    const learns = policy.predictPeak !== undefined && !("ratio" in policy);
    if (!isFixed && !learns) refuse(`${place}.${key}`, "expected one of ratio and predictPeak");
  }
}

/** Throws an `InputError` that names the file and the field. */
export function policiesIn(exported: unknown, file: string): OwnPolicies {
  const named = fieldsOf(exported, file);
  const inDefault = named.default === undefined ? {} : fieldsOf(named.default, `${file}: default`);
  // The policy kit reads the invariants.
  refuseOthers(inDefault, [...kinds, "invariants"], `${file}: default.`);
  const policies: Record<string, unknown> = {};
  for (const kind of kinds) {
    const given = new Set([named[kind], inDefault[kind]].filter((it) => it !== undefined));
    if (given.size > 1) refuse(`${file}: ${kind}`, "differs from the one in the default export");
    if (given.size === 1) policies[kind] = [...given][0];
  }
  refuseSlips({ ...named, ...policies }, kinds, `${file}: `);
  const stray = resources.find((key) => named[key] !== undefined);
  if (stray !== undefined && policies.overcommit === undefined) {
    refuse(`${file}: ${stray}`, `unknown name; did you mean overcommit = { ${stray} }?`);
  }
  if (Object.keys(policies).length === 0) {
    refuse(file, `exports no policy; expected any of ${kinds.join(", ")}`);
  }
  for (const [kind, shape] of Object.entries(shapes)) {
    if (kind in policies) checkPolicy(policies[kind], shape, `${file}: ${kind}`);
  }
  if ("overcommit" in policies) checkOvercommit(policies.overcommit, `${file}: overcommit`);
  return policies;
}
