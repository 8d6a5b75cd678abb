/** The placer's side of quota: it spends only what the ledger has leased to it. */
import type { Rules } from "../machine.ts";
import type { Amount } from "../model.ts";
import type { Grant } from "../protocol.ts";
import { addSpec, combine, copyOf, emptyTally, fitsWithin } from "../quota/amount.ts";
import { isWithin, quotasOver } from "../quota/projects.ts";
import type { Account, Member, Placer, PlacerState, Request } from "./state.ts";

const idleReplyTimeouts = 2;
// Each ask is a write to the store, so a lease that goes fast grows by more than a block.
const spareShareOfSpent = 1 / 4;

function openAccount(placer: Placer, project: string): Account {
  const { state, nowMs } = placer;
  const { leaseTerm, reservationTtl } = placer.settings.protocol;
  const ref = { id: `${state.id}.${++state.lastLease}`, expiresAtMs: nowMs + leaseTerm };
  // Its last offers must have time to commit.
  const closeAtMs = ref.expiresAtMs - Math.min(reservationTtl, leaseTerm / 2);
  const lease = { ref, closeAtMs, granted: emptyTally(), spent: emptyTally() };
  const quotas = quotasOver(placer.quotas, project);
  const account: Account = { project, lease, quotas, lastAsk: 0, need: null, askAgainAtMs: nowMs };
  state.accounts.set(project, account);
  state.due.leasesMs = Math.min(state.due.leasesMs, closeAtMs);
  return account;
}

function closeAccount(placer: Placer, { project, lease }: Account): void {
  placer.state.accounts.delete(project);
  placer.emit({ _tag: "Surrender", project, lease: lease.ref, spent: copyOf(lease.spent) });
}

/** Null for a project under no quota. */
export function accountOf(placer: Placer, project: string): Account | null {
  if (placer.quotas.length === 0) return null;
  const account = placer.state.accounts.get(project);
  if (account !== undefined) return account;
  const isLimited = placer.quotas.some((quota) => isWithin(project, quota.project));
  return isLimited ? openAccount(placer, project) : null;
}

function ask(placer: Placer, account: Account, need: Amount, want: Amount): void {
  const { state } = placer;
  account.need = need;
  account.want = want;
  account.askAgainAtMs = placer.nowMs + placer.settings.protocol.replyTimeout;
  state.due.leasesMs = Math.min(state.due.leasesMs, account.askAgainAtMs);
  const { project, lease } = account;
  const number = ++account.lastAsk;
  placer.emit({
    _tag: "AskLease",
    placer: state.id,
    project,
    lease: lease.ref,
    ask: number,
    need,
    want,
  });
}

/** Whether the lease covers the request's unplaced members. If not, asks the ledger for more. */
export function coversOrAsks(placer: Placer, account: Account, request: Request): boolean {
  const need = copyOf(account.lease.spent);
  for (const member of request.members) {
    if (member.phase === "unplaced") addSpec(need, member.spec, 1);
  }
  if (fitsWithin(need, account.lease.granted)) return true;
  // Each request gets one prompt answer; after that its project asks at a steady pace.
  if (placer.nowMs >= account.askAgainAtMs || (account.need === null && !request.askedQuota)) {
    request.askedQuota = true;
    const want = copyOf(need);
    const { leaseBlock } = placer.settings.protocol;
    const inBurst = leaseBlock === 0 ? 0 : Math.floor(need.sandboxes * spareShareOfSpent);
    addSpec(want, request.members[0]!.spec, Math.max(leaseBlock, inBurst));
    ask(placer, account, need, want);
  }
  return false;
}

export function spend(account: Account, member: Member): void {
  member.lease = account.lease;
  addSpec(account.lease.spent, member.spec, 1);
}

/** Only for a member whose reservation can never be committed. */
export function refund(member: Member): void {
  if (member.lease !== null) addSpec(member.lease.spent, member.spec, -1);
  member.lease = null;
}

function watchForIdleness(
  { state, settings, nowMs }: Placer,
  account: Account,
  spent: Amount,
): void {
  if (state.returnsIdleLeases !== true) return;
  const atMs = nowMs + idleReplyTimeouts * settings.protocol.replyTimeout;
  account.idleCheck = { atMs, sandboxes: spent.sandboxes };
  state.due.leasesMs = Math.min(state.due.leasesMs, atMs);
}

function holdsIdleSpare(placer: Placer, account: Account): boolean {
  const { idleCheck, lease, project } = account;
  if (idleCheck === undefined || placer.nowMs < idleCheck.atMs) return false;
  watchForIdleness(placer, account, lease.spent);
  if (lease.spent.sandboxes !== idleCheck.sandboxes) return false;
  const lanes = [...placer.state.lanes.values()];
  const waitsForRoom = lanes.some((it) => it.project === project && !it.waitsForQuota);
  return !waitsForRoom && !fitsWithin(lease.granted, lease.spent);
}

export function applyGrant(placer: Placer, grant: Grant): void {
  const account = placer.state.accounts.get(grant.project);
  if (account?.lease.ref.id !== grant.leaseId) return;
  account.lease.granted = combine(account.lease.granted, grant.granted, Math.max);
  const { need } = account;
  if (need === null || grant.ask !== account.lastAsk) return;
  account.need = null;
  const isScarce = !fitsWithin(account.want ?? need, account.lease.granted);
  if (isScarce && account.idleCheck === undefined) watchForIdleness(placer, account, need);
  if (fitsWithin(need, account.lease.granted)) {
    account.askAgainAtMs = placer.nowMs;
    for (const lane of placer.state.lanes.values()) {
      if (lane.project === grant.project) lane.waitsForQuota = false;
    }
  } else if (surrenderSpareNear(placer, account)) ask(placer, account, need, need);
}

/** What is missing may sit unspent in this placer's lease for a sibling project. */
function surrenderSpareNear(placer: Placer, denied: Account): boolean {
  const quotas = quotasOver(placer.quotas, denied.project);
  // One that waits only for room would ask for its lease back at once, and so on without end.
  const lanes = [...placer.state.lanes.values()];
  const needed = new Set(lanes.filter((it) => !it.waitsForQuota).map((it) => it.project));
  const spare = [...placer.state.accounts.values()].filter(
    (other) =>
      other !== denied &&
      other.need === null &&
      !needed.has(other.project) &&
      other.lease.granted.sandboxes > other.lease.spent.sandboxes &&
      quotas.some((quota) => isWithin(other.project, quota.project)),
  );
  for (const account of spare) closeAccount(placer, account);
  return spare.length > 0;
}

export function checkLeases(placer: Placer): void {
  const { state, nowMs } = placer;
  state.due.leasesMs = Infinity;
  for (const account of state.accounts.values()) {
    if (account.lease.closeAtMs <= nowMs || holdsIdleSpare(placer, account)) {
      closeAccount(placer, account);
      continue;
    }
    const askAgainAtMs = account.askAgainAtMs > nowMs ? account.askAgainAtMs : Infinity;
    const lookAtMs = Math.min(account.lease.closeAtMs, account.idleCheck?.atMs ?? Infinity);
    state.due.leasesMs = Math.min(state.due.leasesMs, lookAtMs, askAgainAtMs);
  }
}

/** What was leased under other limits goes back at the next tick, which is due at once. */
export function adaptLeases(state: PlacerState, { quotas }: Rules): void {
  for (const { project, lease, quotas: before } of state.accounts.values()) {
    if (JSON.stringify(before) !== JSON.stringify(quotasOver(quotas, project))) lease.closeAtMs = 0;
  }
  state.hasNewQuotas = state.lanes.size > 0;
  if (state.hasNewQuotas || state.accounts.size > 0) state.due.leasesMs = 0;
}

export function exceedsQuota(placer: Placer, { members }: Request): boolean {
  const total = emptyTally();
  for (const { spec } of members) addSpec(total, spec, 1);
  const quotas = quotasOver(placer.quotas, members[0]!.spec.project);
  return quotas.some((quota) => !fitsWithin(total, quota.limit));
}
