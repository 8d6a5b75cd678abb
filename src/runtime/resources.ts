/** Ties what the daemon opens to a Scope, which closes it all in reverse order. */
import * as Effect from "effect/Effect";
import type * as Scope from "effect/Scope";
import { chmodSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import type { PolicyModule } from "../config/policy-module.ts";
import { attemptInput, InputError } from "../core/errors.ts";
import type { LiveConfig } from "./config.ts";
import { type Inform, messageOf, type Warn } from "./problem.ts";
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
  readonly inform?: Inform | undefined;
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
  // A fault that lasts is told once.
  let said: string | null = null;
  const onError = (error: unknown): void => {
    if (said !== messageOf(error)) warn(`cannot ${deed}: ${(said = messageOf(error))}`);
  };
  const attempt = async (): Promise<void> => {
    await task();
    said = null;
  };
  return opened(
    () => repeat(periodMs, attempt, onError),
    (stop) => stop(),
  );
}

/** Each part is private, since the data folder itself may be one that the user shares. */
export function makePrivateFolder(folder: string, name: string): string {
  const path = join(folder, name);
  try {
    mkdirSync(path, { recursive: true });
    chmodSync(path, 0o700);
    return path;
  } catch (error) {
    throw new InputError({ message: `cannot use the data folder ${folder}: ${messageOf(error)}` });
  }
}
