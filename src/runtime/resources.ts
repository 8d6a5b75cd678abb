/** Ties what the daemon opens to a Scope, which closes it all in reverse order. */
import * as Effect from "effect/Effect";
import type * as Scope from "effect/Scope";
import { join } from "node:path";
import type { PolicyModule } from "../config/policy-module.ts";
import { attemptInput, type InputError } from "../core/errors.ts";
import type { Machine } from "../core/machine.ts";
import type { LiveConfig } from "./config.ts";
import { messageOf, type Warn } from "./problem.ts";
import { type RecorderOptions, recordMachine } from "./recording/recorder.ts";
import { repeat } from "./time.ts";

export type Opened<A> = Effect.Effect<A, InputError, Scope.Scope>;

/** What a gateway and an edge are both started with. */
export interface Surroundings {
  readonly config: LiveConfig;
  /** What `config.policy.module` names, loaded. */
  readonly policyModule?: PolicyModule | undefined;
  /** The data folder, which exists. */
  readonly folder: string;
  readonly warn: Warn;
}

export function opened<A>(open: () => A | Promise<A>, close: (resource: A) => unknown): Opened<A> {
  return Effect.acquireRelease(
    attemptInput(async () => open()),
    (resource) => Effect.promise(async () => await close(resource)),
  );
}

/** `deed` completes "cannot ...". */
export function every(
  periodMs: number,
  deed: string,
  warn: Warn,
  task: () => Promise<void> | void,
): Opened<unknown> {
  const onError = (error: unknown): void => warn(`cannot ${deed}: ${messageOf(error)}`);
  return opened(
    () => repeat(periodMs, async () => task(), onError),
    (stop) => stop(),
  );
}

export function recorded<Event, Command>(
  machine: Machine<Event, Command>,
  kind: RecorderOptions["kind"],
  { config, policyModule, folder, warn }: Surroundings,
): Opened<Machine<Event, Command>> {
  if (config.recording === 0) return Effect.succeed(machine);
  const place = { folder: join(folder, "recordings", kind), maxBytes: config.recording * 2 ** 20 };
  return opened(
    () =>
      recordMachine(machine, {
        ...place,
        kind,
        policy: config.policy,
        moduleHash: policyModule?.hash,
        warn,
      }),
    (recorder) => recorder.close(),
  );
}
