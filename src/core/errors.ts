import * as Data from "effect/Data";
import * as Effect from "effect/Effect";

/** A file, flag or value that the user must mend. The message names the place and the cause. */
export class InputError extends Data.TaggedError("InputError")<{ readonly message: string }> {}

/** A checkpoint that this release, or this policy, cannot continue from. */
export class CheckpointError extends Data.TaggedError("CheckpointError")<{
  readonly message: string;
}> {}

/** Bad input is a failure; anything else that is thrown is a bug. */
export function attemptInput<A>(
  task: (signal: AbortSignal) => A | Promise<A>,
): Effect.Effect<A, InputError> {
  return Effect.promise(async (signal) => task(signal)).pipe(
    Effect.catchAllDefect((error) =>
      error instanceof InputError ? Effect.fail(error) : Effect.die(error),
    ),
  );
}
