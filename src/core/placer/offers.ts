/** Sends a request's members to nodes, and takes them back. */
import type { SandboxId } from "../model.ts";
import type { RejectReason } from "../protocol.ts";
import { insert, nextSerial, remove } from "../support/serial-table.ts";
import { accountOf, coversOrAsks, refund, spend } from "./leases.ts";
import { pickNode } from "./pick.ts";
import type { Member, Phase, Placer, Request, View } from "./state.ts";
import { addPick, dropPick } from "./views.ts";

export function dropTicket(placer: Placer, member: Member): void {
  if (member.serial !== 0) remove(placer.state.tickets, member.serial);
  member.serial = 0;
}

export function awaitAnswer(placer: Placer, member: Member, phase: Phase): void {
  const { tickets, due } = placer.state;
  if (member.serial === 0) {
    member.serial = nextSerial(tickets);
    insert(tickets, member);
  }
  member.resends = member.phase === phase ? member.resends + 1 : 0;
  member.phase = phase;
  member.answerDueMs = placer.nowMs + placer.settings.protocol.replyTimeout;
  if (member.answerDueMs < due.answersMs) due.answersMs = member.answerDueMs;
}

export function sendOffer(placer: Placer, member: Member, view: View): void {
  member.view = view;
  awaitAnswer(placer, member, "offered");
  placer.emit({
    _tag: "Offer",
    node: view.id,
    epoch: view.report.epoch,
    placer: placer.state.id,
    ticket: member.serial,
    spec: member.spec,
    lease: member.lease === null ? null : member.lease.ref,
  });
}

export function sendCommit(placer: Placer, member: Member): void {
  awaitAnswer(placer, member, "committing");
  const { node, epoch, serial } = member.sandbox!;
  const ticket = member.serial;
  placer.emit({ _tag: "Commit", node, epoch, placer: placer.state.id, ticket, serial });
}

export function sendAbort(placer: Placer, member: Member): void {
  // A late answer to the commit must not pass for the answer to the abort.
  if (member.phase !== "aborting") dropTicket(placer, member);
  awaitAnswer(placer, member, "aborting");
  const { node, epoch, serial } = member.sandbox!;
  const ticket = member.serial;
  placer.emit({ _tag: "Abort", node, epoch, placer: placer.state.id, ticket, serial });
}

export function sendRelease(placer: Placer, { node, epoch, serial }: SandboxId): void {
  placer.emit({ _tag: "Release", node, epoch, placer: placer.state.id, serial });
}

/** Leaves the member unplaced, with its quota still paid. */
export function unplace(placer: Placer, member: Member): void {
  dropTicket(placer, member);
  if (member.view !== null) dropPick(member.view, member.spec);
  if (member.phase === "admitted" || member.phase === "binding") {
    sendRelease(placer, member.sandbox!);
  }
  member.view = null;
  member.sandbox = null;
  member.phase = "unplaced";
}

export type Attempt = "offered" | "no-room" | "no-quota";

/** Offers every unplaced member to a node, or none of them. */
export function tryOffer(placer: Placer, request: Request): Attempt {
  const { members, notBeforeMs } = request;
  if (placer.nowMs < notBeforeMs) {
    placer.state.due.retryMs = Math.min(placer.state.due.retryMs, notBeforeMs);
    return "no-room";
  }
  const account = accountOf(placer, members[0]!.spec.project);
  if (account !== null && !coversOrAsks(placer, account, request)) return "no-quota";
  for (const member of members) {
    if (member.phase !== "unplaced") continue;
    member.view = pickNode(placer, member.spec);
    if (member.view === null) {
      withdraw(placer, request);
      return "no-room";
    }
    addPick(placer, member.view, member.spec);
  }
  for (const member of members) {
    if (member.view === null) continue;
    if (account !== null) spend(account, member);
    request.awaiting++;
    sendOffer(placer, member, member.view);
  }
  return "offered";
}

/** Gives back all that is not committed, so that two half-placed groups cannot block each other. */
export function withdraw(placer: Placer, request: Request): void {
  request.awaiting = 0;
  for (const member of request.members) {
    if (member.phase === "committing" || member.phase === "committed") continue;
    // An unanswered bind may have landed, and another placer may then commit it.
    if (member.phase !== "binding") refund(member);
    unplace(placer, member);
  }
}

export function reject(placer: Placer, request: Request, reason: RejectReason): void {
  placer.witness.rejects?.(placer, request, reason);
  withdraw(placer, request);
  for (const member of request.members) {
    if (member.phase !== "unplaced") sendAbort(placer, member);
  }
  placer.emit({ _tag: "Reject", placer: placer.state.id, request: request.id, reason });
}
