/** TTLs and the pause limit. A timer may be early: when it fires, the deadline is worked out anew. */
import type { SetTtl } from "../protocol.ts";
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

function ranMs({ nowMs }: Node, { readyAtMs, pausedAtMs, stalledMs }: Sandbox): number {
  return (pausedAtMs < 0 ? Math.ceil(nowMs) : pausedAtMs) - readyAtMs - stalledMs;
}

function replaceTtl(node: Node, sandbox: Sandbox, ttlMs: number, pauses: boolean): void {
  sandbox.spec = { ...sandbox.spec, ttlMs };
  node.emit({ _tag: "NewTtl", serial: sandbox.serial, ttlMs, pauses });
  armTimer(node, sandbox);
}

/** A sandbox that is not yet ready has no clock, and keeps the TTL of its create. */
export function setTtl(node: Node, sandbox: Sandbox, { leftMs, onlyLonger }: SetTtl): void {
  if (sandbox.stage === "queued" || sandbox.stage === "starting") return;
  const ttlMs = leftMs === null ? 0 : Math.max(1, ranMs(node, sandbox) + leftMs);
  if (onlyLonger && (ttlMs || Infinity) <= (sandbox.spec.ttlMs || Infinity)) return;
  replaceTtl(node, sandbox, ttlMs, false);
}

export function pausesAtTtl({ spec, abilities }: Sandbox): boolean {
  return spec.ttlAfterPauseMs !== undefined && abilities.pause;
}

/** For a sandbox whose time is up. True if it has a new TTL, and is to be paused instead of ended. */
export function renewForPause(node: Node, sandbox: Sandbox): boolean {
  const { ttlMs, ttlAfterPauseMs } = sandbox.spec;
  if (!pausesAtTtl(sandbox) || sandbox.pausedAtMs >= 0) return false;
  // Then it is the idle TTL that has run out.
  if (ttlMs === 0 || ranMs(node, sandbox) < ttlMs) return false;
  replaceTtl(node, sandbox, ranMs(node, sandbox) + ttlAfterPauseMs!, true);
  return true;
}
