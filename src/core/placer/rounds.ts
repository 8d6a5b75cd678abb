/**
 * A request goes through three rounds: offers until every member holds a reservation, one bind of
 * its idempotency key to those sandboxes, and commits. A key is bound anew only for a member whose
 * node has promised that it never ran, so no key starts a member twice.
 */
import type { SandboxId, SandboxSpec } from "../model.ts";
import type { Admit, Bound, Create, Refuse, Verdict } from "../protocol.ts";
import { find, itemsOf, makeTable } from "../support/serial-table.ts";
import { refund } from "./leases.ts";
import {
  awaitAnswer,
  dropTicket,
  reject,
  sendAbort,
  sendCommit,
  sendOffer,
  sendRelease,
  unplace,
  withdraw,
} from "./offers.ts";
import { fitsSomeNode, hasRoom, pickNode } from "./pick.ts";
import { submit } from "./queue.ts";
import type { Member, Placer, Request } from "./state.ts";
import { addPick, applyReport, isLost, notePickAdmitted } from "./views.ts";

const retriesPerMemberPastDeadline = 16;

function makeMember(request: Request, spec: SandboxSpec): Member {
  return {
    serial: 0,
    request,
    spec,
    phase: "unplaced",
    view: null,
    sandbox: null,
    lease: null,
    answerDueMs: Infinity,
    resends: 0,
  };
}

export function create(placer: Placer, event: Create): void {
  const { request: id, specs, bound: row, waitedMs = 0 } = event;
  const request: Request = {
    id,
    order: ++placer.state.lastOrder,
    members: [],
    deadlineMs: placer.nowMs + placer.settings.queueTimeout - waitedMs,
    version: 0,
    awaiting: 0,
    retries: 0,
    notBeforeMs: 0,
    askedQuota: false,
  };
  request.members = specs.map((spec) => makeMember(request, spec));
  if (row === undefined) submit(placer, request);
  else commitRow(placer, request, row);
}

function isSame(a: SandboxId | null, b: SandboxId): boolean {
  return a !== null && a.serial === b.serial && a.node === b.node && a.epoch === b.epoch;
}

function sandboxOf(member: Member): SandboxId {
  return member.sandbox!;
}

/** False if the request has run out of time, and is now rejected. */
function mayRetry(placer: Placer, request: Request): boolean {
  const isPatient = ++request.retries <= retriesPerMemberPastDeadline * request.members.length;
  if (isPatient || placer.nowMs < request.deadlineMs) return true;
  reject(placer, request, "queue-timeout");
  return false;
}

/** The member is unplaced, and still counts among the answers that its request awaits. */
function offerElsewhere(placer: Placer, member: Member): void {
  const { request } = member;
  if (!mayRetry(placer, request)) return;
  const view = pickNode(placer, member.spec);
  if (view === null) {
    // Its own releases would look like new room, and it would try again without end.
    if (request.members.length > 1) {
      request.notBeforeMs = Math.ceil(placer.nowMs + placer.settings.protocol.replyTimeout);
    }
    withdraw(placer, request);
    return submit(placer, request);
  }
  addPick(placer, view, member.spec);
  sendOffer(placer, member, view);
}

export function refused(placer: Placer, { ticket, report }: Refuse): void {
  applyReport(placer, report);
  const member = find(placer.state.tickets, ticket);
  if (member?.phase !== "offered") return;
  const view = member.view!;
  unplace(placer, member);
  if (!fitsSomeNode(placer, member.spec)) return reject(placer, member.request, "unplaceable");
  // The node knows more than its report says, such as which layers it lacks.
  if (hasRoom(placer, view, member.spec)) view.refusing = true;
  offerElsewhere(placer, member);
}

export function admitted(placer: Placer, { ticket, sandbox }: Admit): void {
  const member = find(placer.state.tickets, ticket);
  if (member?.phase !== "offered") {
    if (member === null || !isSame(member.sandbox, sandbox)) sendRelease(placer, sandbox);
    return;
  }
  if (isLost(placer.state, sandbox.node, sandbox.epoch)) {
    unplace(placer, member);
    return offerElsewhere(placer, member);
  }
  notePickAdmitted(member.view!, member.spec, sandbox.serial);
  member.view = null;
  member.sandbox = sandbox;
  member.phase = "admitted";
  member.answerDueMs = Infinity;
  if (--member.request.awaiting === 0) sendBind(placer, member);
}

/** One member's ticket and timer stand for the whole request. */
function sendBind(placer: Placer, leader: Member): void {
  const { request } = leader;
  awaitAnswer(placer, leader, "binding");
  for (const member of request.members) if (member.phase === "admitted") member.phase = "binding";
  placer.emit({
    _tag: "Bind",
    placer: placer.state.id,
    ticket: leader.serial,
    request: request.id,
    expectedVersion: request.version,
    sandboxes: request.members.map(sandboxOf),
  });
}

export function bound(placer: Placer, row: Bound): void {
  const leader = find(placer.state.tickets, row.ticket);
  if (leader?.phase === "binding") commitRow(placer, leader.request, row);
}

function commitRow(placer: Placer, request: Request, row: NonNullable<Create["bound"]>): void {
  const { version, sandboxes } = row;
  if (sandboxes.length !== request.members.length) return reject(placer, request, "unconfirmed");
  request.version = version;
  for (let index = 0; index < sandboxes.length; index++) {
    const member = request.members[index]!;
    if (!isSame(member.sandbox, sandboxes[index]!)) {
      // An earlier try with the same key won. Finish its work instead.
      refund(member);
      unplace(placer, member);
      member.sandbox = sandboxes[index]!;
    }
    if (member.phase === "committed") continue;
    request.awaiting++;
    sendCommit(placer, member);
  }
}

export function judged(placer: Placer, { ticket, verdict }: Verdict): void {
  const member = find(placer.state.tickets, ticket);
  if (member?.phase === "aborting") dropTicket(placer, member);
  else if (member?.phase === "committing") settleCommit(placer, member, verdict);
}

function settleCommit(placer: Placer, member: Member, verdict: Verdict["verdict"]): void {
  const { request } = member;
  dropTicket(placer, member);
  if (verdict === "committed") member.phase = "committed";
  else {
    if (verdict === "lapsed") refund(member);
    member.lease = null;
    unplace(placer, member);
  }
  if (verdict === "gone") return reject(placer, request, "unconfirmed");
  if (--request.awaiting > 0) return;
  if (request.members.every((it) => it.phase === "committed")) {
    const sandboxes = request.members.map(sandboxOf);
    placer.emit({ _tag: "Accept", placer: placer.state.id, request: request.id, sandboxes });
  } else if (mayRetry(placer, request)) submit(placer, request);
}

function answerOverdue(placer: Placer, member: Member): void {
  const { sandbox, phase } = member;
  const onLostNode = sandbox !== null && isLost(placer.state, sandbox.node, sandbox.epoch);
  const givesUp = member.resends >= placer.settings.protocol.maxResends;
  if (phase === "offered") {
    member.view!.refusing = true;
    unplace(placer, member);
    offerElsewhere(placer, member);
  } else if (phase === "aborting") {
    if (onLostNode || givesUp) dropTicket(placer, member);
    else sendAbort(placer, member);
  } else if (phase === "committing" && onLostNode) {
    // It may have run, so the key keeps this sandbox, whose outcome is `lost`.
    settleCommit(placer, member, "committed");
  } else if (givesUp) reject(placer, member.request, "unconfirmed");
  else if (phase === "committing") sendCommit(placer, member);
  else sendBind(placer, member);
}

export function checkAnswers(placer: Placer): void {
  const { state } = placer;
  state.due.answersMs = Infinity;
  if (state.tickets.size === 0) {
    // A burst must not leave a large table to be searched ever after.
    state.tickets = makeTable(state.tickets.lastSerial);
    return;
  }
  for (const member of itemsOf(state.tickets)) {
    if (member.serial === 0) continue;
    if (member.answerDueMs <= placer.nowMs) answerOverdue(placer, member);
    else state.due.answersMs = Math.min(state.due.answersMs, member.answerDueMs);
  }
}
