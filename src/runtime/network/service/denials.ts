/** What was denied, each thing once, kept until a daemon has heard of it. */
import type { GuardEvent } from "../../../sdk/api/events.ts";
import type { Denial } from "../protocol.ts";

/** For one sandbox under one set of rules. Of each kind, so that a scan hides no name. */
export const maxDenials = 128;
const maxUnheard = 100_000;

export class Denials {
  readonly #seen = new Map<string, Map<GuardEvent["event"], Set<string>>>();
  readonly #unheard = new Map<number, Denial>();
  readonly #tell: (denial: Denial) => void;
  #lastSerial = 0;

  constructor(tell: (denial: Denial) => void) {
    this.#tell = tell;
  }

  note(sandbox: string, event: GuardEvent): void {
    const kinds = this.#seen.get(sandbox) ?? new Map<GuardEvent["event"], Set<string>>();
    const seen = kinds.get(event.event) ?? new Set();
    const key = JSON.stringify(event);
    if (seen.has(key) || seen.size >= maxDenials) return;
    // Even when the backlog is full, a sandbox's first denial is kept.
    if (this.#unheard.size >= maxUnheard && seen.size > 0) return;
    this.#seen.set(sandbox, kinds.set(event.event, seen.add(key)));
    const denial = { serial: ++this.#lastSerial, sandbox, event };
    this.#unheard.set(denial.serial, denial);
    this.#tell(denial);
  }

  /** What it tries from now on is news again. */
  forget(sandbox: string): void {
    this.#seen.delete(sandbox);
  }

  markHeard(serial: number): void {
    this.#unheard.delete(serial);
  }

  unheard(): Iterable<Denial> {
    return this.#unheard.values();
  }
}
