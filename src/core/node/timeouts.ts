/** TTLs and the pause limit. A timer may be early: when it fires, the deadline is worked out anew. */
import { deadlineMs, setDeadline } from "../support/deadlines.ts";
import type { Node, Sandbox } from "./state.ts";

type Where = Pick<Node, "state" | "settings">;

export function expiresAtMs(node: Where, sandbox: Sandbox): number {
  // A resume that has begun was in time.
  if (sandbox.goal === "stop" || sandbox.stage === "resuming") return Infinity;
  if (sandbox.pausedAtMs >= 0) return sandbox.pausedAtMs + node.settings.pauseLimit;
  const { ttlMs, idleTtlMs } = sandbox.spec;
  return Math.min(
    ttlMs > 0 ? sandbox.readyAtMs + sandbox.stalledMs + ttlMs : Infinity,
    idleTtlMs > 0 && sandbox.idle ? sandbox.activeAtMs + idleTtlMs : Infinity,
  );
}

export function armTimer(node: Where, sandbox: Sandbox): void {
  const { deadlines } = node.state;
  const atMs = expiresAtMs(node, sandbox);
  if (atMs < deadlineMs(deadlines, sandbox)) setDeadline(deadlines, sandbox, atMs);
}
