/** Refuses a user's invariant that would be listed as checked and yet could not fail. */
import { closestName } from "../../config/suggest.ts";
import { refuse } from "../../config/written.ts";
import type { Invariant, WatchedRun, Watcher } from "./invariant.ts";

type Fields = Readonly<Record<string, unknown>>;

const methods = ["started", "ended", "rejected", "finished"];

export function asInvariants(value: unknown, place: string): readonly Invariant[] {
  const isInvariant = (it: Partial<Invariant> | null | undefined): boolean =>
    typeof it?.name === "string" && it.name !== "" && typeof it.watch === "function";
  if (Array.isArray(value) && value.every(isInvariant)) return value as Invariant[];
  return refuse(place, "expected an array of objects, each with a name and a watch function");
}

/** For exports that `policiesIn` has accepted. */
export function invariantsIn(exported: unknown, file: string): readonly Invariant[] {
  const named = exported as Fields;
  const inDefault = (named.default as Fields | undefined)?.invariants;
  const given = named.invariants ?? inDefault;
  if (inDefault !== undefined && inDefault !== given) {
    refuse(`${file}: invariants`, "differs from the one in the default export");
  }
  if (given !== undefined) return asInvariants(given, `${file}: invariants`);
  // A function of such a name is a helper that asserts.
  const slip = Object.keys(named).find(
    (key) => typeof named[key] === "object" && closestName(key, ["invariants"]) !== undefined,
  );
  if (slip !== undefined) refuse(`${file}: ${slip}`, "unknown name; did you mean invariants?");
  return [];
}

function refusePromise(answer: unknown, method: string, place: string): void {
  if (typeof (answer as Partial<PromiseLike<unknown>> | null)?.then !== "function") return;
  // Or else its rejection would end the process before the refusal is shown.
  Promise.resolve(answer).catch(() => undefined);
  refuse(place, `${method} must not be async or return a promise; only finished may`);
}

/** With those of its class. */
function methodNamesOf(watcher: Fields): string[] {
  const names = [];
  for (let it: unknown = watcher; it && it !== Object.prototype; it = Object.getPrototypeOf(it)) {
    const members = Object.entries(Object.getOwnPropertyDescriptors(it));
    names.push(...members.filter(([, { value }]) => typeof value === "function"));
  }
  return names.map(([name]) => name);
}

function checkMethods(watcher: Fields, place: string): void {
  const missing = methods.filter((name) => watcher[name] === undefined);
  for (const name of methodNamesOf(watcher).filter((it) => !methods.includes(it))) {
    const meant = closestName(name.replace(/^on/, ""), missing);
    if (meant !== undefined) refuse(place, `unknown method ${name}; did you mean ${meant}?`);
  }
  if (missing.length === methods.length) {
    refuse(place, `watch must return an object with any of ${methods.join(", ")}`);
  }
  const other = methods.find((it) => !missing.includes(it) && typeof watcher[it] !== "function");
  if (other !== undefined) refuse(place, `${other} must be a function`);
}

/** It, and the watcher's methods, throw an `InputError` for a slip. */
export function watcherOf(invariant: Invariant, run: WatchedRun): Watcher {
  const place = `invariant ${invariant.name}`;
  const own = invariant.watch(run);
  refusePromise(own, "watch", place);
  checkMethods(Object(own) as Fields, place);
  return {
    started: (...args) => refusePromise(own.started?.(...args), "started", place),
    ended: (...args) => refusePromise(own.ended?.(...args), "ended", place),
    rejected: (...args) => refusePromise(own.rejected?.(...args), "rejected", place),
    finished: (result) => own.finished?.(result),
  };
}
