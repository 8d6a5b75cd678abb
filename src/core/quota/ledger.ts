/**
 * Quota arithmetic, run beside the store. A project is charged what the nodes report as live, plus
 * what its leases were granted and no node has reported as started. Whatever a placer or a message
 * does, each sandbox is in one of the two sums.
 */
import type { Context, MachineKind } from "../machine.ts";
import type { Amount } from "../model.ts";
import type {
  AskLease,
  LeaseRef,
  LedgerCommand,
  LedgerEvent,
  NodeUsage,
  Surrender,
} from "../protocol.ts";
import {
  addAmount,
  combine,
  copyOf,
  emptyTally,
  fitsWithin,
  type Tally,
  tallyOf,
} from "./amount.ts";
import { isWithin, quotasOver } from "./projects.ts";

interface Lease {
  readonly project: string;
  readonly expiresAtMs: number;
  granted: Amount;
  surrendered: boolean;
}

interface NodeAccount {
  readonly epoch: number;
  lost: boolean;
  usage: NodeUsage | null;
}

export interface LedgerState {
  readonly nodes: Map<number, NodeAccount>;
  readonly leases: Map<string, Lease>;
  /**
   * The last full count, plus all grants since. Nothing but a grant raises a charge, so this is
   * never too low, and only an ask that it cannot meet needs a new count.
   */
  charged: Map<string, Tally>;
  recountAtLeases: number;
  /** A placer that has yet to hear of a quota starts sandboxes with no grant, so no count lasts. */
  readonly quotasChange?: boolean;
}

type Ledger = Context<LedgerState, LedgerCommand>;

// Other placers must find some of a nearly spent quota.
const spareShareOfHeadroom = 1 / 8;

export function initialLedger(): LedgerState {
  return { nodes: new Map(), leases: new Map(), charged: new Map(), recountAtLeases: 0 };
}

/** A lease can start nothing once every node has reported from past its expiry. */
function retireLeases({ state, nowMs }: Ledger): void {
  let allHeardAtMs = Infinity;
  for (const node of state.nodes.values()) {
    if (!node.lost) allHeardAtMs = Math.min(allHeardAtMs, node.usage?.atMs ?? -Infinity);
  }
  // With no node at all, one may yet join and honour the lease.
  if (allHeardAtMs === Infinity) return;
  // A node that announces a restart dates its word ahead, and may be back sooner.
  const overAtMs = Math.min(allHeardAtMs, nowMs);
  for (const [id, lease] of state.leases) {
    if (lease.expiresAtMs <= overAtMs) state.leases.delete(id);
  }
}

export function liveByProject(state: LedgerState): Map<string, Tally> {
  const live = new Map<string, Tally>();
  for (const { usage } of state.nodes.values()) {
    for (const row of usage?.live ?? []) addAmount(tallyOf(live, row.project), row.amount, 1);
  }
  return live;
}

export function chargedByProject(state: LedgerState): Map<string, Tally> {
  const charged = liveByProject(state);
  const started = new Map<string, Tally>();
  for (const { usage } of state.nodes.values()) {
    for (const row of usage?.started ?? [])
      addAmount(tallyOf(started, row.lease.id), row.amount, 1);
  }
  for (const [id, lease] of state.leases) {
    // A late message can bring back a retired lease, whose starts then exceed its grant.
    const open = combine(lease.granted, tallyOf(started, id), (all, seen) =>
      Math.max(0, all - seen),
    );
    addAmount(tallyOf(charged, lease.project), open, 1);
  }
  return charged;
}

function headroomOf(ledger: Ledger, project: string): Amount {
  const { charged } = ledger.state;
  let headroom: Amount = { cpuMilli: Infinity, memoryMiB: Infinity, sandboxes: Infinity };
  for (const quota of quotasOver(ledger.quotas, project)) {
    const left = copyOf(quota.limit);
    for (const [other, tally] of charged) {
      if (isWithin(other, quota.project)) addAmount(left, tally, -1);
    }
    headroom = combine(headroom, left, Math.min);
  }
  return headroom;
}

function leaseOf({ state }: Ledger, project: string, ref: LeaseRef): Lease {
  let lease = state.leases.get(ref.id);
  if (lease === undefined) {
    lease = { project, expiresAtMs: ref.expiresAtMs, granted: emptyTally(), surrendered: false };
    state.leases.set(ref.id, lease);
  }
  return lease;
}

function recount(ledger: Ledger): void {
  const { state } = ledger;
  retireLeases(ledger);
  state.charged = chargedByProject(state);
  state.recountAtLeases = 2 * state.leases.size + 256;
}

/** What the lease's total would be after this ask. */
function totalAfter(ledger: Ledger, { granted }: Lease, ask: AskLease): Amount {
  const room = headroomOf(ledger, ask.project);
  const most = combine(granted, room, (had, left) => had + Math.max(0, left));
  if (!fitsWithin(ask.need, most)) return granted;
  const fair = combine(ask.need, most, (need, top) =>
    Math.floor(need + (top - need) * spareShareOfHeadroom),
  );
  return combine(granted, combine(ask.want, fair, Math.min), Math.max);
}

function grant(ledger: Ledger, ask: AskLease): void {
  const { state } = ledger;
  const isShort = !fitsWithin(
    ask.want,
    totalAfter(ledger, leaseOf(ledger, ask.project, ask.lease), ask),
  );
  const isStale = state.quotasChange === true || state.leases.size >= state.recountAtLeases;
  if (isShort || isStale) recount(ledger);
  const lease = leaseOf(ledger, ask.project, ask.lease);
  if (!lease.surrendered) {
    const charged = tallyOf(state.charged, ask.project);
    const total = totalAfter(ledger, lease, ask);
    addAmount(charged, total, 1);
    addAmount(charged, lease.granted, -1);
    lease.granted = total;
  }
  const { placer, project } = ask;
  const { granted } = lease;
  ledger.emit({ _tag: "Grant", placer, project, leaseId: ask.lease.id, ask: ask.ask, granted });
}

function takeBack(ledger: Ledger, surrender: Surrender): void {
  const lease = leaseOf(ledger, surrender.project, surrender.lease);
  lease.granted = combine(lease.granted, surrender.spent, Math.min);
  lease.surrendered = true;
}

function noteEpoch({ state }: Ledger, id: number, epoch: number): NodeAccount | null {
  let node = state.nodes.get(id);
  if (node === undefined || node.epoch < epoch) {
    state.nodes.set(id, (node = { epoch, lost: false, usage: null }));
  }
  return node.epoch === epoch && !node.lost ? node : null;
}

function handle(ledger: Ledger, event: LedgerEvent): void {
  switch (event._tag) {
    case "NodeUsage": {
      const node = noteEpoch(ledger, event.node, event.epoch);
      if (node !== null && event.sequence > (node.usage?.sequence ?? -1)) node.usage = event;
      return;
    }
    case "AskLease":
      return grant(ledger, event);
    case "Surrender":
      return takeBack(ledger, event);
    case "AskUsage": {
      const live = [...liveByProject(ledger.state)].map(([project, amount]) => ({
        project,
        amount,
      }));
      return ledger.emit({ _tag: "ClusterUsage", placer: event.placer, live });
    }
    case "NodeJoined":
      return void noteEpoch(ledger, event.node, event.epoch);
    case "NodeLost": {
      const node = noteEpoch(ledger, event.node, event.epoch);
      if (node === null) return;
      node.lost = true;
      node.usage = null;
    }
  }
}

export const ledgerKind: MachineKind<LedgerState, LedgerEvent, LedgerCommand> = {
  name: "ledger",
  handle,
  wakeAtMs: () => Infinity,
  policyNames: () => "",
  adapt: (state) => ({ ...state, quotasChange: true }),
};
