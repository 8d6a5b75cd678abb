/** The node's side of quota and fair share: what lives here, and what each lease started here. */
import type { Rules } from "../machine.ts";
import type { ProjectUsage } from "../protocol.ts";
import { addSpec, copyOf, emptyTally } from "../quota/amount.ts";
import type { Node, Sandbox } from "./state.ts";

// Until it hears, the ledger charges for what has ended: that is safe, and wastes at most this.
const newsShareOfSandboxes = 0.05;
const nothing = emptyTally();

export function isRead({ quotas, policies, state }: Rules & Pick<Node, "state">): boolean {
  return (
    quotas.length > 0 || policies.queueing.readsShares === true || state.alwaysReportsUsage === true
  );
}

function countLive({ state }: Node, { job: { project }, spec }: Sandbox, sign: 1 | -1): void {
  addSpec(project.tally, spec, sign);
  project.sent = null;
  const isNews = ++state.usageChanges > newsShareOfSandboxes * state.sandboxes.size;
  if (isNews || state.reportsEveryChange) state.usageDueMs = -Infinity;
}

export function countCommitted(node: Node, sandbox: Sandbox): void {
  if (!isRead(node)) return;
  const { leases } = node.state;
  const { spec, lease } = sandbox;
  countLive(node, sandbox, 1);
  if (lease === null) return;
  // Rows are replaced, never changed, so that reports can share them.
  const amount = copyOf(leases.get(lease.id)?.amount ?? nothing);
  addSpec(amount, spec, 1);
  leases.set(lease.id, { lease, amount });
}

export function countEnded(node: Node, sandbox: Sandbox): void {
  if (isRead(node)) countLive(node, sandbox, -1);
}

/** After enough changes, and now and then without any, since reports get lost and leases must retire. */
export function reportUsageIfDue(node: Node): void {
  const { state, nowMs } = node;
  if (nowMs < state.usageDueMs || !isRead(node)) return;
  const { usagePeriod } = node.settings.protocol;
  state.usageDueMs = nowMs + usagePeriod;
  state.usageChanges = 0;
  const live: ProjectUsage[] = [];
  for (const row of state.projects.values()) {
    if (row.tally.sandboxes === 0) continue;
    live.push((row.sent ??= { project: row.project, amount: copyOf(row.tally) }));
  }
  for (const { lease } of state.leases.values()) {
    // By then the ledger has heard from every node, and has retired the lease.
    if (nowMs <= lease.expiresAtMs + 2 * usagePeriod) break;
    state.leases.delete(lease.id);
  }
  const started = [...state.leases.values()];
  const { id, epoch } = state;
  const sequence = ++state.sequence;
  node.emit({ _tag: "NodeUsage", node: id, epoch, sequence, atMs: nowMs, live, started });
}
