/** Crashes of nodes and placers, at planned times and at random. */
import { integerBelow, makeRandom, uniform } from "../core/support/random.ts";
import { type Clock, snap } from "./engine/engine.ts";
import type { Scenario } from "./scenario/load.ts";

/** The nodes or the placers of a cluster, simulated or live. */
export interface Fallible {
  /** Ascending. */
  listUp(): number[];
  /** Passes over one that is down. It comes back by itself. */
  crash(index: number): void;
}

export function scheduleFailures(
  { seed, failures, cluster, nodes }: Scenario,
  clock: Pick<Clock, "nowMs" | "at">,
  parts: Readonly<Record<"nodes" | "placers", Fallible>>,
): void {
  /** A Poisson process over `count` parts. */
  const failAtRandom = (part: Fallible, everyMs: number, count: number, stream: number): void => {
    const random = makeRandom(seed, stream);
    const waitForNext = (): void => {
      const gapMs = (-everyMs / count) * Math.log(1 - uniform(random));
      clock.at(snap(clock.nowMs + gapMs), () => {
        part.crash(integerBelow(random, count));
        waitForNext();
      });
    };
    waitForNext();
  };
  const { nodeEvery, placerEvery } = failures;
  if (nodeEvery !== undefined) failAtRandom(parts.nodes, nodeEvery, nodes.length, -10);
  if (placerEvery !== undefined) failAtRandom(parts.placers, placerEvery, cluster.placers, -11);

  const random = makeRandom(seed, -12);
  const failSome = (part: Fallible, count: number): void => {
    for (let left = count, up = part.listUp(); left > 0 && up.length > 0; left--) {
      part.crash(up[integerBelow(random, up.length)]!);
      up = part.listUp();
    }
  };
  for (const planned of failures.planned) {
    clock.at(planned.at, () => {
      failSome(parts.nodes, planned.nodes);
      failSome(parts.placers, planned.placers);
    });
  }
}
