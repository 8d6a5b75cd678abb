/** What a gateway does unasked. */
import * as Effect from "effect/Effect";
import { unlessOutage } from "../problem.ts";
import { ignore } from "../promises.ts";
import { every, type Opened, opened, type Surroundings } from "../resources.ts";
import { nowMs, within } from "../time.ts";
import { lookPeriodMs } from "./explain/waits.ts";
import { collect } from "./layers/collection.ts";
import type { Services } from "./services.ts";

const cancelPeriodMs = 250;
const jobPeriodMs = 500;
const takeOverPeriodMs = 30_000;
const tenantPeriodMs = 1000;
const flushWaitMs = 3000;
const housekeepingPeriodMs = 60_000;

async function keepHouse(around: Surroundings, services: Services): Promise<void> {
  const { retention } = around.config;
  const { cluster, placing, bindings, edges, rolloutRows, jobs, verifications } = services;
  if (!cluster.gateways.isEldest || cluster.outage !== null) return;
  const live = [...placing.reports.values()].reduce((sum, it) => sum + it.sandboxes, 0);
  await bindings.forgetOld(retention, live, edges);
  await services.keys.forgetOld();
  await services.audit.forgetOld(Date.now() - retention.audit);
  await rolloutRows.forgetOld(retention);
  await jobs.forgetOld(Date.now() - retention.age);
  await verifications.forgetOld(retention);
  await verifications.resume();
  await services.waitRows.forgetOld(retention);
  await services.e2b.forgetOld(Date.now() - retention.age);
  await services.stores.claim.renew();
  // A create may wait in the queue for an image that has been removed meanwhile.
  await collect(services, retention.layers + cluster.policy.settings.queueTimeout);
}

/** Takes up the work of a gateway as soon as that is known to be dead. */
function takingOver({ cluster, rollouts, verifications }: Services): () => Promise<void> {
  const { gateways } = cluster;
  let [lastLiving, dueMs]: [string | null, number] = [null, 0];
  return async () => {
    const living = gateways.living
      .map(({ id }) => id)
      .sort()
      .join();
    if (cluster.outage !== null) lastLiving = null;
    if (cluster.outage !== null || (living === lastLiving && nowMs() < dueMs)) return;
    await rollouts.takeOver();
    if (gateways.isEldest && living !== lastLiving) await verifications.resume();
    [lastLiving, dueMs] = [living, nowMs() + takeOverPeriodMs];
  };
}

export function doChores(around: Surroundings, services: Services): Opened<unknown> {
  const { config, warn } = around;
  const { rollouts, placing, jobs, cluster } = services;
  const takeOver = takingOver(services);
  const periodMs = Math.min(housekeepingPeriodMs, config.retention.age, config.retention.layers);
  return Effect.all([
    opened(ignore, () => rollouts.stop()),
    opened(ignore, () => services.e2b.builds.stop()),
    every(jobPeriodMs, "take over from other gateways", warn, () => takeOver().catch(unlessOutage)),
    every(jobPeriodMs, "cancel rollouts", warn, () => rollouts.heedCancels().catch(unlessOutage)),
    every(tenantPeriodMs, "end revoked keys' requests", warn, () =>
      services.keys.open.cutRevoked(),
    ),
    every(tenantPeriodMs, "write the audit log", warn, () => services.audit.keepUp()),
    every(cancelPeriodMs, "cancel creates", warn, () => placing.cancelUnwanted()),
    opened(ignore, () => within(flushWaitMs, services.waitRows.flush().catch(ignore))),
    every(lookPeriodMs, "look at the queue", warn, () => placing.waits.look()),
    every(lookPeriodMs, "store why creates waited", warn, () => services.waitRows.flush()),
    every(jobPeriodMs, "watch over jobs", warn, () => jobs.keepUp().catch(unlessOutage)),
    every(Math.min(periodMs, config.retention.archive), "thin out the archive", warn, async () => {
      if (!cluster.gateways.isEldest) return;
      await cluster.archive.shipments.forgetOld(config.retention.archive).catch(unlessOutage);
    }),
    every(periodMs, "drop old keys and layers", warn, () => keepHouse(around, services)),
  ]);
}
