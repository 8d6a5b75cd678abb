/** What must happen in the end. Each deadline is far beyond the protocol's own timers. */
import { type Held, nameOf } from "../books.ts";
import type { Checker } from "../checker.ts";

const graceMs = 3_600_000;
const sweepPeriodMs = 60_000;
const stepsPerInstant = { least: 100_000, forEachSandbox: 1000 };

export const everythingEnds: Checker = (run) => {
  const { books } = run;
  const { queueTimeout, protocol } = run.rules.settings;
  const answerWithinMs = queueTimeout + 2 * protocol.maxResends * protocol.replyTimeout + graceMs;
  const overAtMs = new Map<Held, number>();
  const startedAtMs = new Map<number, number>();
  const starting = new WeakSet<Held>();
  const instant = { atMs: 0, stepsLeft: stepsPerInstant.least };
  let sweepAtMs = 0;

  const isLive = (it: Held): boolean =>
    books.nodes[it.node.id] === it.node && it.node.held.has(it.serial) && run.isUp(it.node.id);
  const sweep = (): void => {
    sweepAtMs = run.nowMs + sweepPeriodMs;
    for (const { id, askedAtMs } of books.requests.values()) {
      if (run.nowMs - askedAtMs > answerWithinMs) run.fail(`request ${id} was never answered`);
    }
    for (const [held, atMs] of overAtMs) {
      if (!isLive(held)) overAtMs.delete(held);
      else if (run.nowMs - atMs > graceMs) run.fail(`${nameOf(held)} is over, but never ended`);
    }
    for (const { id, held, all, started } of books.nodes) {
      if (all.sandboxes === started.sandboxes || !run.isUp(id)) continue;
      const sandboxes = [...held.values()];
      const next = sandboxes.find((it) => it.stage === "committed");
      if (next === undefined || sandboxes.some((it) => starting.has(it))) continue;
      const sinceMs = Math.max(next.admittedAtMs, startedAtMs.get(id) ?? 0);
      if (run.nowMs - sinceMs > graceMs) run.fail(`${nameOf(next)} was never started`);
    }
  };
  return {
    heard({ kind, id, event }) {
      if (run.nowMs > instant.atMs) {
        const open = books.running.size + books.requests.size + books.nodes.length;
        instant.atMs = run.nowMs;
        instant.stepsLeft = stepsPerInstant.least + stepsPerInstant.forEachSandbox * open;
      }
      if (event._tag === "Create") {
        instant.stepsLeft += stepsPerInstant.forEachSandbox * event.specs.length;
      }
      if (--instant.stepsLeft < 0) run.fail("the machines keep busy, and no time passes");
      if (run.nowMs >= sweepAtMs) sweep();
      const held = kind === "node" && "serial" in event && books.nodes[id]!.held.get(event.serial);
      if (!held) return;
      if (event._tag === "Done" && starting.delete(held)) startedAtMs.set(id, run.nowMs);
      const isOver = event._tag === "Exited" || (event._tag === "Ask" && event.action === "stop");
      if (isOver && !overAtMs.has(held)) overAtMs.set(held, run.nowMs);
    },
    started: (sandbox) => void starting.add(sandbox as Held),
  };
};
