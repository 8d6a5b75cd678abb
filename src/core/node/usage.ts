/** The node's side of quota and fair share: what lives here, and what each lease started here. */
import type { LeaseUsage, ProjectUsage } from "../protocol.ts";
import { addSpec, copyOf, emptyTally } from "../quota/amount.ts";
import type { Node, Sandbox } from "./state.ts";

function isRead({ quotas, policies }: Node): boolean {
  return quotas.length > 0 || policies.queueing.readsShares === true;
}

export function countCommitted(node: Node, sandbox: Sandbox): void {
  if (!isRead(node)) return;
  const { projects, leases } = node.state;
  const { spec, lease } = sandbox;
  let row = projects.get(spec.project);
  if (row === undefined) {
    projects.set(spec.project, (row = { project: spec.project, tally: emptyTally(), sent: null }));
  }
  addSpec(row.tally, spec, 1);
  row.sent = null;
  sandbox.project = row;
  node.state.usageDueMs = -Infinity;
  if (lease === null) return;
  let started = leases.get(lease.id);
  if (started === undefined)
    leases.set(lease.id, (started = { lease, tally: emptyTally(), sent: null }));
  addSpec(started.tally, spec, 1);
  started.sent = null;
}

export function countEnded({ state }: Node, { project: row, spec }: Sandbox): void {
  if (row === null) return;
  addSpec(row.tally, spec, -1);
  row.sent = null;
  if (row.tally.sandboxes === 0) state.projects.delete(row.project);
  state.usageDueMs = -Infinity;
}

/** After a change, and now and then without one, since reports get lost and leases must retire. */
export function reportUsageIfDue(node: Node): void {
  const { state, nowMs } = node;
  if (nowMs < state.usageDueMs || !isRead(node)) return;
  const { usagePeriod } = node.settings.protocol;
  state.usageDueMs = nowMs + usagePeriod;
  const live: ProjectUsage[] = [];
  for (const row of state.projects.values()) {
    live.push((row.sent ??= { project: row.project, amount: copyOf(row.tally) }));
  }
  const started: LeaseUsage[] = [];
  for (const row of state.leases.values()) {
    // By then the ledger has heard from every node, and has retired the lease.
    if (nowMs > row.lease.expiresAtMs + 2 * usagePeriod) state.leases.delete(row.lease.id);
    else started.push((row.sent ??= { lease: row.lease, amount: copyOf(row.tally) }));
  }
  const { id, epoch } = state;
  const sequence = ++state.sequence;
  node.emit({ _tag: "NodeUsage", node: id, epoch, sequence, atMs: nowMs, live, started });
}
