import * as Data from "effect/Data";

/** A file, flag or value that the user must mend. The message names the place and the cause. */
export class InputError extends Data.TaggedError("InputError")<{ readonly message: string }> {}

/** A checkpoint that this release, or this policy, cannot continue from. */
export class CheckpointError extends Data.TaggedError("CheckpointError")<{
  readonly message: string;
}> {}
