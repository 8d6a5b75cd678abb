/** Calls one user's policy, and turns whatever goes wrong in it into a fault. */
import { stringify } from "devalue";
import { InputError } from "../errors.ts";

export interface PolicyFault {
  /** Such as `overcommit.cpu policy "mine": predictPeak`. There are few of these. */
  readonly subject: string;
  /** Completes the subject: `returned NaN, not a number`. */
  readonly cause: string;
  /** What the core does about it. */
  readonly remedy: string;
}

/** Hears of a fault before the core falls back. It must not call into a machine. */
export type OnFault = (fault: PolicyFault) => void;

/** A user's state, as a machine holds it. `cause` says why there is none. */
export interface Kept {
  value: unknown;
  cause: string | null;
}

export const faulted = Symbol("faulted");
type Faulted = typeof faulted;

const maxCauseLength = 500;

/** An answer that the core cannot use. The message completes "returned ...". */
export class Nonsense extends Error {}

/** A rejection that nobody handles would end the process. */
export function refusePromise(answer: unknown): void {
  if (!(answer instanceof Promise)) return;
  answer.catch(() => undefined);
  throw new Nonsense("a promise, but a policy must answer at once");
}

export function refuseAnswer(answer: unknown, expected: string): never {
  refusePromise(answer);
  throw new Nonsense(`${shown(answer)}, not ${expected}`);
}

export function asNumber(answer: unknown): number {
  if (typeof answer === "number" && !Number.isNaN(answer)) return answer;
  return refuseAnswer(answer, "a number");
}

export function shown(value: unknown): string {
  if (typeof value === "string") return JSON.stringify(value.slice(0, 40));
  if (typeof value === "function") return "a function";
  if (typeof value === "bigint") return `${value}n`;
  if (typeof value !== "object" || value === null) return String(value);
  return Array.isArray(value) ? "an array" : "an object";
}

/** Anything can be thrown, even a value that throws when it is read. */
function causeOf(error: unknown): string {
  try {
    if (error instanceof Nonsense) return `returned ${error.message}`;
    if (!(error instanceof Error)) return `threw ${shown(error)}`;
    const place = /^\s+at (?:.*? \()?(.+:\d+):\d+\)?$/m.exec(error.stack ?? "")?.[1];
    return `threw ${String(error).slice(0, maxCauseLength)}${place ? ` (at ${place})` : ""}`;
  } catch {
    return "threw";
  }
}

function whyNotPlain(state: unknown): string | null {
  try {
    stringify(state);
    return null;
  } catch (error) {
    const path = error instanceof Error && "path" in error ? String(error.path) : "";
    return `state that no checkpoint can hold: state${path.slice(0, 100)} is not plain data`;
  }
}

export class Watch {
  private readonly policy: string;
  private readonly remedy: string;
  private readonly onFault: OnFault | undefined;
  private changes = 0;
  private nextCheck = 1;

  /** Without `onFault`, a fault is an `InputError`. */
  constructor(kind: string, name: string, remedy: string, onFault: OnFault | undefined) {
    this.policy = `${kind} policy ${JSON.stringify(name)}`;
    this.remedy = remedy;
    this.onFault = onFault;
  }

  call<Answer>(method: string, call: () => Answer, remedy = this.remedy): Answer | Faulted {
    try {
      return call();
    } catch (error) {
      return this.report(method, causeOf(error), remedy);
    }
  }

  /** A policy whose state could not be made is never asked. */
  callWith<Answer>(
    kept: Kept,
    method: string,
    call: () => Answer,
    remedy = this.remedy,
  ): Answer | Faulted {
    if (kept.cause !== null) return this.report("initialState", kept.cause, this.remedy);
    return this.call(method, call, remedy);
  }

  start(policy: { initialState?(): unknown }): Kept {
    let cause;
    try {
      const value = policy.initialState?.();
      refusePromise(value);
      const why = whyNotPlain(value);
      if (why === null) return { value, cause: null };
      cause = `returned ${why}`;
    } catch (error) {
      cause = causeOf(error);
    }
    this.report("initialState", cause, this.remedy);
    return { value: undefined, cause };
  }

  /** Starts the state anew if a checkpoint could not hold it, and then returns false. */
  keepsPlain(kept: Kept, method: string, policy: { initialState?(): unknown }): boolean {
    if (typeof kept.value !== "object") return true;
    // Where a fault ends the run no decision hangs on when it is found, so checks may thin out.
    if (this.onFault === undefined) {
      if (++this.changes < this.nextCheck) return true;
      this.nextCheck = Math.ceil(1.1 * this.changes);
    }
    const why = whyNotPlain(kept.value);
    if (why === null) return true;
    this.report(method, `left ${why}`, "its state starts anew");
    Object.assign(kept, this.start(policy));
    return false;
  }

  private report(method: string, cause: string, remedy: string): Faulted {
    const subject = `${this.policy}: ${method}`;
    if (this.onFault === undefined) throw new InputError({ message: `${subject} ${cause}` });
    this.onFault({ subject, cause, remedy });
    return faulted;
  }
}
