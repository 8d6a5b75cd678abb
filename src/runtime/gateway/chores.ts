/** What a gateway does unasked. */
import * as Effect from "effect/Effect";
import { attemptInput } from "../../core/errors.ts";
import { StoreFault } from "../layers/types.ts";
import { every, type Opened, opened, type Surroundings } from "../resources.ts";
import { within } from "../time.ts";
import type { Services } from "./services.ts";

const cancelPeriodMs = 250;
const leasePeriodMs = 250;
const claimWaitMs = 3000;
const housekeepingPeriodMs = 60_000;

/** The default store is within the data folder, and so is nobody else's. */
async function claim({ config }: Surroundings, { contents }: Services): Promise<void> {
  if (config.layers.store !== undefined) await contents.claim();
}

/** An outage must not keep a daemon from its sandboxes. It claims the store before each collection. */
export async function claimLayerStore(around: Surroundings, services: Services): Promise<void> {
  const claiming = claim(around, services).catch((error: unknown) => {
    if (!(error instanceof StoreFault)) throw error;
  });
  await within(claimWaitMs, claiming);
}

async function keepHouse(around: Surroundings, services: Services): Promise<void> {
  const { retention, policy } = around.config;
  const { cluster, placing, bindings, edges, rolloutRows, jobs, verifications } = services;
  if (!cluster.gateways.isEldest || cluster.outage !== null) return;
  const live = [...placing.reports.values()].reduce((sum, it) => sum + it.sandboxes, 0);
  await bindings.forgetOld(retention, live, edges);
  await rolloutRows.forgetOld(retention);
  await jobs.forgetOld(Date.now() - retention.age);
  await verifications.forgetOld(retention);
  await verifications.resume();
  await cluster.archive.shipments.forgetOld(retention.archive);
  await claim(around, services);
  // A create may wait in the queue for an image that has been removed meanwhile.
  await services.catalogue.collect(edges, retention.layers + policy.queueTimeout);
}

export function doChores(around: Surroundings, services: Services): Opened<unknown> {
  const { config, warn } = around;
  const { rollouts, verifications, placing, jobs, cluster } = services;
  const periodMs = Math.min(housekeepingPeriodMs, config.retention.age, config.retention.layers);
  return Effect.all([
    opened(
      () => rollouts.recover(),
      () => rollouts.stop(),
    ),
    attemptInput(() => verifications.resume()),
    every(cancelPeriodMs, "cancel creates", warn, () => placing.cancelUnwanted()),
    every(leasePeriodMs, "watch the leases of jobs", warn, () =>
      cluster.outage === null ? jobs.watchLeases() : undefined,
    ),
    every(periodMs, "drop old keys and layers", warn, () => keepHouse(around, services)),
  ]);
}
