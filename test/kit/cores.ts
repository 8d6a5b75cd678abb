/** Cores that are broken on purpose, each by a wrapper around the real machines. */

import * as Effect from "effect/Effect";

const restorers = { node: "restoreNode", placer: "restorePlacer", ledger: "restoreLedger" };

/** `handlerFor(real)` gives the machine's new `handle`. */
export const wrapped = (kind, handlerFor) => (core) => {
  const wrap = (real) => ({
    handle: handlerFor(real),
    wakeAtMs: () => real.wakeAtMs(),
    checkpoint: () => real.checkpoint(),
  });
  return {
    ...core,
    [kind]: (options) => wrap(core[kind](options)),
    [restorers[kind]]: (text) => Effect.map(core[restorers[kind]](text), wrap),
  };
};

/** `change` maps each command to those that are given out. */
export const ordering = (kind, change) =>
  wrapped(
    kind,
    (real) => (event, nowMs, emit) =>
      real.handle(event, nowMs, (command) => change(command, event).forEach((it) => emit(it))),
  );

export const hearing = (kind, change) =>
  wrapped(kind, (real) => (event, nowMs, emit) => real.handle(change(event), nowMs, emit));

export const believing = (change) => (core) => ({
  ...core,
  node: (options) => core.node({ ...options, spec: { ...options.spec, ...change(options.spec) } }),
});

/** Refuses its third offer, but keeps the room that it had reserved. */
const leakOnRefusal = wrapped("node", (real) => (event, nowMs, emit) => {
  let refuses = false;
  real.handle(event, nowMs, (command) => {
    if (command._tag === "Admit" && command.sandbox.serial === 3) refuses = true;
    else emit(command);
  });
  // An offer for another epoch is always refused.
  if (refuses) real.handle({ ...event, epoch: 0 }, nowMs, emit);
});

/** With the invariant that is meant for each, and any settings that it needs. */
export const brokenCores = {
  "overcommits past its ratio": [
    "node-limits",
    believing((spec) => ({ memoryMiB: 2 * spec.memoryMiB })),
    ["policy.overcommit=none"],
  ],
  "ignores its sandbox limit": ["node-limits", believing(() => ({ maxSandboxes: 1e6 }))],
  "leaks on a refusal": ["no-leaks", leakOnRefusal],
  "starts twice": [
    "starts-once",
    ordering("node", (it) => (it._tag === "Start" ? [it, it] : [it])),
  ],
  "grants any lease": [
    "quotas",
    ordering("ledger", (it, ask) => [it._tag === "Grant" ? { ...it, granted: ask.want } : it]),
  ],
  "sees pressure where there is none": [
    "eviction-needs-pressure",
    hearing("node", (it) => (it._tag === "Sample" ? { ...it, memoryMiB: 2 * it.memoryMiB } : it)),
  ],
  "never ends a sandbox": [
    "everything-ends",
    hearing("node", (it) => (it.action === "stop" ? { _tag: "Tick" } : it)),
  ],
  "never starts a sandbox": [
    "everything-ends",
    ordering("node", (it) => (it._tag === "Start" ? [] : [it])),
  ],
  "never rejects": [
    "everything-ends",
    ordering("placer", (it) => (it._tag === "Reject" ? [] : [it])),
  ],
  "seeds itself by chance": [
    "deterministic",
    (core) => ({ ...core, placer: (options) => core.placer({ ...options, seed: nextSeed++ }) }),
  ],
  "loses state in a checkpoint": [
    "restorable",
    (core) => ({ ...core, restoreLedger: () => Effect.succeed(core.ledger()) }),
  ],
  throws: ["returns", hearing("node", (it) => (it._tag === "Commit" ? it.missing.field : it))],
};
let nextSeed = 1;
