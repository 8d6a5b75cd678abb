import type { Outcome } from "../../core/model.ts";

/** Every way that a request can fail, with its HTTP status. */
export const statusByCode = {
  /** A field is wrong. `field` names it. */
  invalid: 400,
  unauthorized: 401,
  /** The key may not do this, or the sandbox's user may not touch that file. */
  forbidden: 403,
  "not-found": 404,
  /** The key was used for another request, or the thing is in the wrong state. */
  conflict: 409,
  /** The sandbox has ended. `outcome` says how. */
  ended: 410,
  "too-large": 413,
  /** No node has the backend, or could ever hold the sandbox. */
  unsupported: 422,
  /** The sandbox is at its own limit on disk, processes or commands. */
  "sandbox-full": 422,
  /** No room within the queue's limits, or no quota. Comes with Retry-After. */
  busy: 429,
  internal: 500,
  /** Nothing in the sandbox answers on that port. */
  "port-closed": 502,
  /** Send it again with the same key. */
  unavailable: 503,
} as const;

export type ProblemCode = keyof typeof statusByCode;

/** The body of every answer that is not a success. */
export interface Problem {
  readonly code: ProblemCode;
  readonly message: string;
  readonly field?: string | undefined;
  readonly outcome?: Outcome | undefined;
  /** Of a create that the scheduler has refused, for `/explanations`. */
  readonly createId?: string | undefined;
}
