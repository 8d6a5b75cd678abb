import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { plans } from "./faults/plan.ts";
import { run } from "./faults/run.ts";
import { runs } from "./rigs/parts.ts";

const long = plans({ requests: 80, faultsMs: 20_000 });
const short = plans({ requests: 16, faultsMs: 4000 });

const rarePaths = [
  ...["rebind", "adoption", "fence with sandboxes", "resend after a placer's death"],
  ...["restart with sandboxes", "restart with a paused sandbox", "never ran"],
  ...["Refuse", "Release", "Abort", "declared lost", "Surrender", "ClusterUsage", "SizePool"],
  ...["Verdict lapsed", "Verdict gone", "Decline pause-failed", "Decline backend-cannot-pause"],
  ...["Reject quota", "Reject queue-timeout", "Reject queue-full"],
  ...["Reject unplaceable", "Reject unconfirmed"],
  ...["Operate reclaim", "Operate pause", "Operate resume"],
  ...["Ended evicted", "Ended lost", "Ended failed", "Ended expired"],
];

// A soak may take as long as it likes.
describe("a cluster under faults", process.env.DSEC_RUNS ? { timeout: 0 } : {}, () => {
  it("keeps every invariant, and leaks nothing", () => {
    const reachedIn = new Map(rarePaths.map((path) => [path, 0]));
    const property = fc.property(long, (plan) => {
      for (const path of run(plan, { validates: false }).reached) {
        reachedIn.set(path, reachedIn.get(path) + 1);
      }
    });
    fc.assert(property, runs(500));
    expect(rarePaths.filter((path) => reachedIn.get(path) < 3)).toEqual([]);
  });

  it("speaks only the protocol, and decides alike when restored at random events", () => {
    const property = fc.property(long, (plan) => {
      expect(run(plan, { restoreChance: 0.02, validates: false }).digest).toBe(run(plan).digest);
    });
    fc.assert(property, runs(30));
  });

  it("decides alike when restored at every event", () => {
    const property = fc.property(short, (plan) => {
      expect(run(plan, { restoreChance: 1, validates: false }).digest).toBe(run(plan).digest);
    });
    fc.assert(property, runs(12));
  });

  it("gives another seed another digest", () => {
    const [plan] = fc.sample(short, runs(1));
    expect(run({ ...plan, seed: plan.seed + 1 }).digest).not.toBe(run(plan).digest);
  });
});
