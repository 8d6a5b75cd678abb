/** How a driver asks its machines for reasons. Witnesses stay with a machine through a `takeOver`. */
import type { LedgerMachine, NodeMachine, PlacerMachine } from "../core.ts";
import type { Context, Machine, RunningMachine } from "../machine.ts";
import { laneNameOf } from "../placer/queue.ts";
import type { RejectReason } from "../protocol.ts";
import type { LedgerState } from "../quota/ledger.ts";
import { causeOf, whyNotResumed } from "./node.ts";
import { type LineLook, lookAtQueue, whyRejected } from "./queue.ts";
import type { Cause, Holdup } from "./reasons.ts";

export interface Rejection {
  readonly request: number;
  readonly reason: RejectReason;
  /** As in a `LineLook`. */
  readonly line: string;
  /** Only while the listener runs. It takes a census, so a flood of rejections may share one. */
  explain(): Holdup;
}

function contextOf<State, Command>(
  machine: Machine<never, Command>,
  nowMs = 0,
): Context<State, Command> {
  return (machine as RunningMachine<State, never, Command>).contextAt(nowMs);
}

function booksOf(ledger: LedgerMachine): LedgerState {
  return contextOf<LedgerState, unknown>(ledger).state;
}

/** `listen` must not call into the machine. */
export function witnessRejections(
  machine: PlacerMachine,
  ledger: () => LedgerMachine,
  listen: (rejection: Rejection) => void,
): void {
  contextOf(machine).witness.rejects = (placer, request, reason) => {
    const { key: line } = laneNameOf(placer, request.members[0]!.spec);
    const explain = (): Holdup => whyRejected(placer, booksOf(ledger()), request, reason);
    listen({ request: request.id, reason, line, explain });
  };
}

export function explainQueue(
  placer: PlacerMachine,
  ledger: LedgerMachine,
  nowMs: number,
  isKnown: (request: number) => boolean,
): LineLook[] {
  return lookAtQueue(contextOf(placer, nowMs), booksOf(ledger), isKnown);
}

/** `listen` must not call into the machine. It hears of a cause before the order that follows. */
export function witnessCauses(
  machine: NodeMachine,
  listen: (serial: number, cause: Cause) => void,
): void {
  contextOf(machine).witness.notes = (node, sandbox, deed) => {
    const cause = causeOf(node, sandbox, deed);
    if (cause !== null) listen(sandbox.serial, cause);
  };
}

export function explainResume(machine: NodeMachine, serial: number, nowMs: number): Cause | null {
  return whyNotResumed(contextOf(machine, nowMs), serial);
}
