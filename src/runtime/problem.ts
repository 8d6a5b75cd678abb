import { messageOf } from "../archive/errors.ts";
import type { Problem, ProblemCode } from "../sdk/api/problems.ts";
import { StoreFault } from "./layers/types.ts";

export { messageOf };

/** A request that cannot be served, as the client will hear of it. */
export class ProblemError extends Error {
  readonly problem: Problem;

  constructor(problem: Problem) {
    super(problem.message);
    this.problem = problem;
  }
}

export function problem(code: ProblemCode, message: string): ProblemError {
  return new ProblemError({ code, message });
}

export function hasCode(error: unknown, code: ProblemCode): boolean {
  return error instanceof ProblemError && error.problem.code === code;
}

/** For a chore: an outage is told of once elsewhere, and the next round makes up for it. */
export function unlessOutage(error: unknown): void {
  if (!hasCode(error, "unavailable")) throw error;
}

export function fieldProblem(
  field: string,
  cause: string,
  code: ProblemCode = "invalid",
): ProblemError {
  return new ProblemError({ code, field, message: `${field}: ${cause}` });
}

/** What a client hears of an error that nothing foresaw. The operator hears of it too. */
export function surpriseProblem(error: unknown, warn: Warn): Problem {
  const message = messageOf(error);
  if (error instanceof StoreFault) {
    warn(`a request failed: ${message}`, { event: "request-failed" });
    return { code: error.kind === "unreachable" ? "unavailable" : "internal", message };
  }
  const isDiskFull = /^(SQLITE_FULL|SQLITE_IOERR|ENOSPC)/.test(
    String((error as { code?: unknown } | null)?.code),
  );
  warn(`a request failed: ${error instanceof Error && !isDiskFull ? error.stack : message}`, {
    event: "request-failed",
  });
  return { code: isDiskFull ? "unavailable" : "internal", message };
}

/** Users' text inside a message: quoted, escaped and short. */
export function quoted(text: string): string {
  return JSON.stringify(text.length > 200 ? `${text.slice(0, 200)}...` : text);
}

/** What a line of the JSON log has beside its message. */
export interface LogDetail {
  readonly event: string;
  readonly [field: string]: string | number | boolean | null | undefined;
}

/** Where the daemon tells its operator of trouble that no client hears of. */
export type Warn = (message: string, detail?: LogDetail) => void;

/** The same for what is notable, and no trouble. */
export type Inform = (message: string, detail: LogDetail) => void;
