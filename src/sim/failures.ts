/** Crashes of nodes and placers, at planned times and at random. */
import { integerBelow, makeRandom, type Random, uniform } from "../core/support/random.ts";
import { snap } from "./engine/engine.ts";
import type { World } from "./world.ts";

function crashNode(world: World, id: number): void {
  const { engine } = world;
  const host = world.hosts[id]!;
  if (!host.isUp) return;
  world.metrics.totals.nodeFailures++;
  host.crash();
  engine.at(engine.nowMs + world.scenario.failures.nodeRepair, () => world.boot(id));
}

function crashPlacer(world: World, position: number): void {
  const { engine, gateways } = world;
  if (position >= gateways.alive.length) return;
  world.metrics.totals.placerFailures++;
  gateways.kill(position);
  engine.at(engine.nowMs + world.scenario.failures.placerRestart, () => gateways.add());
}

/** A Poisson process over `count` parts. One that is already down is passed over. */
function failAtRandom(
  world: World,
  { everyMs, count, random }: { everyMs: number; count: number; random: Random },
  crash: (world: World, index: number) => void,
): void {
  const waitForNext = (): void => {
    const gapMs = (-everyMs / count) * Math.log(1 - uniform(random));
    world.engine.at(snap(world.engine.nowMs + gapMs), () => {
      crash(world, integerBelow(random, count));
      waitForNext();
    });
  };
  waitForNext();
}

export function scheduleFailures(world: World): void {
  const { seed, failures, cluster, nodes } = world.scenario;
  if (failures.nodeEvery !== undefined) {
    const random = makeRandom(seed, -10);
    failAtRandom(world, { everyMs: failures.nodeEvery, count: nodes.length, random }, crashNode);
  }
  if (failures.placerEvery !== undefined) {
    const random = makeRandom(seed, -11);
    failAtRandom(
      world,
      { everyMs: failures.placerEvery, count: cluster.placers, random },
      crashPlacer,
    );
  }
  const random = makeRandom(seed, -12);
  for (const planned of failures.planned) {
    world.engine.at(planned.at, () => {
      const up = world.hosts.filter((host) => host.isUp);
      for (let left = planned.nodes; left > 0 && up.length > 0; left--) {
        crashNode(world, up.splice(integerBelow(random, up.length), 1)[0]!.id);
      }
      const { alive } = world.gateways;
      for (let left = planned.placers; left > 0 && alive.length > 0; left--) {
        crashPlacer(world, integerBelow(random, alive.length));
      }
    });
  }
}
