import * as Effect from "effect/Effect";
import * as Schema from "effect/Schema";
import assert from "node:assert/strict";
import * as Protocol from "../../../src/core/protocol.ts";

/** Messages cross processes and are recorded as JSON, which loses Infinity, NaN and undefined. */
function validator(schema) {
  const validate = Schema.validateSync(schema, { onExcessProperty: "error" });
  return (message) => {
    validate(message);
    assert.deepEqual(JSON.parse(JSON.stringify(message)), message);
  };
}

const kinds = Object.fromEntries(
  ["Placer", "Node", "Ledger"].map((kind) => [
    kind,
    { event: validator(Protocol[`${kind}Event`]), command: validator(Protocol[`${kind}Command`]) },
  ]),
);

/** Messages are shared, not copied, so a machine that changes one afterwards must throw. */
function freeze(value) {
  if (typeof value !== "object" || value === null || Object.isFrozen(value)) return value;
  Object.values(value).forEach(freeze);
  return Object.freeze(value);
}

/** Drives one machine: validates what goes in and out, and wakes it when it asks. */
export class Host {
  alive = true;
  validates = true;
  /** Says whether to swap the machine for one restored from its checkpoint. */
  restoresNow = () => false;
  tickAtMs = Infinity;
  idleTicks = 0;

  constructor({ core, clock }, kind, machine, carryOut) {
    Object.assign(this, { core, clock, kind, machine, carryOut });
  }

  hear(event) {
    if (!this.alive) return;
    if (this.restoresNow()) {
      this.machine = Effect.runSync(this.core[`restore${this.kind}`](this.machine.checkpoint()));
    }
    if (this.validates) kinds[this.kind].event(event);
    const commands = [];
    this.machine.handle(freeze(event), this.clock.nowMs, (it) => commands.push(freeze(it)));
    this.arm(event._tag === "Tick" && commands.length === 0);
    for (const command of commands) {
      if (this.validates) kinds[this.kind].command(command);
      this.carryOut(command);
    }
  }

  arm(wasIdleTick) {
    const wakeAtMs = this.machine.wakeAtMs();
    assert(!Number.isNaN(wakeAtMs), "wakeAtMs is not a number");
    this.idleTicks = wasIdleTick && wakeAtMs <= this.clock.nowMs ? this.idleTicks + 1 : 0;
    assert(this.idleTicks < 2, `the ${this.kind} asks for a busy loop`);
    if (wakeAtMs >= this.tickAtMs) return;
    this.tickAtMs = wakeAtMs;
    this.clock.at(wakeAtMs, () => {
      if (this.tickAtMs !== wakeAtMs) return;
      this.tickAtMs = Infinity;
      this.hear({ _tag: "Tick" });
    });
  }
}
