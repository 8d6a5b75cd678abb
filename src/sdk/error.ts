import type { Outcome } from "../core/model.ts";
import type { ProblemCode } from "./api/problems.ts";

export type DsecErrorCode = ProblemCode | "unreachable";

interface Details {
  readonly field?: string | undefined;
  readonly outcome?: Outcome | undefined;
  readonly createId?: string | undefined;
  readonly retryAfterMs?: number | undefined;
  readonly cause?: unknown;
}

// The core's `isPlatformFault` would load Effect. A test holds the two together.
const platformOutcomes: readonly Outcome[] = ["failed", "evicted", "lost"];
const platformCodes: readonly DsecErrorCode[] = ["busy", "internal", "unavailable", "unreachable"];

/** A request that failed. A command that fails is a result, and not one of these. */
export class DsecError extends Error {
  readonly _tag = "DsecError";
  override readonly name = "DsecError";
  readonly code: DsecErrorCode;
  /** The option at fault, if one is. */
  readonly field: string | undefined;
  /** How the sandbox ended, if the code is `ended`. */
  readonly outcome: Outcome | undefined;
  /** Of a create that the scheduler has refused. `explain` takes it. */
  readonly createId: string | undefined;
  /** True if the platform failed the task. Run the episode again; do not score it. */
  readonly platformFault: boolean;
  readonly retryAfterMs: number | undefined;

  constructor(code: DsecErrorCode, message: string, details: Details = {}) {
    super(message, details.cause === undefined ? undefined : { cause: details.cause });
    this.code = code;
    this.field = details.field;
    this.outcome = details.outcome;
    this.createId = details.createId;
    this.retryAfterMs = details.retryAfterMs;
    this.platformFault =
      details.outcome === undefined
        ? platformCodes.includes(code)
        : platformOutcomes.includes(details.outcome);
  }
}

export function hasCode(error: unknown, ...codes: DsecErrorCode[]): error is DsecError {
  return error instanceof DsecError && codes.includes(error.code);
}

export function invalid(field: string, expected: string): DsecError {
  return new DsecError("invalid", `${field}: ${expected}`, { field });
}

/** For a fault of a local file or an image's source. Bugs and aborts pass unchanged. */
export function asInvalid(field: string, error: unknown): unknown {
  if (!(error instanceof Error) || error instanceof DsecError) return error;
  const isInput = "syscall" in error || ("_tag" in error && error._tag === "InputError");
  return isInput ? new DsecError("invalid", error.message, { field, cause: error }) : error;
}
