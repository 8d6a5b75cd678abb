/** A gateway: keys, images, the placer and the HTTP API, on a SQL store. */
import * as Effect from "effect/Effect";
import type * as Scope from "effect/Scope";
import { Core } from "../../core/core.ts";
import { attemptInput, type InputError } from "../../core/errors.ts";
import { StoreFault, type Stores } from "../layers/types.ts";
import type { LinkToEdge } from "../link/link.ts";
import { every, opened, recorded, type Surroundings } from "../resources.ts";
import { within } from "../time.ts";
import { Bindings } from "./bindings.ts";
import { Calls } from "./calls.ts";
import { Catalogue } from "./catalogue.ts";
import { Contents } from "./contents.ts";
import { Creates } from "./creates.ts";
import { Edges } from "./edges.ts";
import { makeRouter } from "./http/router.ts";
import { type Address, FrontDoor } from "./http/server.ts";
import { Jobs } from "./jobs.ts";
import { Keys } from "./keys.ts";
import { Placing } from "./placing.ts";
import { RolloutRows } from "./rollout-rows.ts";
import { Rollouts } from "./rollouts.ts";
import { Snapshots } from "./snapshots.ts";
import type { Store } from "./tables.ts";
import { Verifications } from "./verifications.ts";

const cancelPeriodMs = 250;
const leasePeriodMs = 250;
const claimWaitMs = 3000;
const housekeepingPeriodMs = 60_000;

export interface Gateway {
  readonly port: number;
  readonly keys: Keys;
  attach(link: LinkToEdge): void;
  /** Answers requests until the scope closes. Call it once the edges have reported. */
  readonly serve: Effect.Effect<void, InputError, Scope.Scope>;
}

/** An outage must not keep a daemon from its sandboxes. It claims the store before each collection. */
function unlessOutage(error: unknown): void {
  if (!(error instanceof StoreFault)) throw error;
}

/** It listens at once, so that a taken port stops it before anything else has started. */
export function startGateway(
  around: Surroundings,
  sql: Store,
  stores: Stores,
  address: Address,
): Effect.Effect<Gateway, InputError, Core | Scope.Scope> {
  const { config, warn } = around;
  return Effect.gen(function* () {
    const core = yield* Core;
    const [keys, edges, bindings] = [new Keys(sql), new Edges(sql), new Bindings(sql)];
    const contents = new Contents(sql, stores);
    const catalogue = new Catalogue(sql, contents, config.layers);
    // The default store is within the data folder, and so is nobody else's.
    const claim = async (): Promise<void> =>
      config.layers.store === undefined ? undefined : contents.claim();
    yield* attemptInput(() => within(claimWaitMs, claim().catch(unlessOutage)));
    // No two runs of a placer may share an id.
    const id = Date.now();
    const placer = yield* recorded(core.placer({ id, seed: id % 2 ** 31 }), "placer", around);
    const ledger = yield* recorded(core.ledger(), "ledger", around);
    const placing = yield* opened(
      () => new Placing({ placer, ledger, edges, bindings, warn }),
      (it) => it.stop(),
    );

    const { defaults, network } = config;
    const parts = { catalogue, edges, bindings, placing, defaults, network };
    const rolloutRows = new RolloutRows(sql);
    const rollouts = new Rollouts({ ...parts, rows: rolloutRows, keys, warn });
    const jobs = new Jobs({ sql, edges, endRollouts: (job) => rollouts.endAll(job), warn });
    const verifications = new Verifications(sql, { ...parts, contents });
    const services = {
      keys,
      catalogue,
      contents,
      verifications,
      snapshots: new Snapshots(catalogue, contents, edges),
      edges,
      creates: new Creates(parts),
      calls: new Calls(parts),
      ...{ jobs, rollouts, rolloutRows, network },
      warn,
    };
    const router = yield* makeRouter(services);
    const door = yield* opened(
      () => new FrontDoor(services, router),
      (it) => it.close(),
    );
    const port = yield* attemptInput(() => door.listen(address));

    const keepHouse = async (): Promise<void> => {
      const live = [...placing.reports.values()].reduce((sum, it) => sum + it.sandboxes, 0);
      await bindings.forgetOld(config.retention, live, edges);
      await rolloutRows.forgetOld(config.retention);
      await jobs.forgetOld(Date.now() - config.retention.age);
      await verifications.forgetOld(config.retention);
      await verifications.resume();
      await claim();
      // A create may wait in the queue for an image that has been removed meanwhile.
      await catalogue.collect(edges, config.retention.layers + config.policy.queueTimeout);
    };
    const periodMs = Math.min(housekeepingPeriodMs, config.retention.age, config.retention.layers);
    const serve = Effect.all([
      opened(
        () => rollouts.recover(),
        () => rollouts.stop(),
      ),
      opened(
        () => (door.isReady = true),
        () => door.close(),
      ),
      attemptInput(() => verifications.resume()),
      every(cancelPeriodMs, "cancel creates", warn, () => placing.cancelUnwanted()),
      every(leasePeriodMs, "watch the leases of jobs", warn, () => jobs.watchLeases()),
      every(periodMs, "drop old keys and layers", warn, keepHouse),
    ]);
    return { port, keys, attach: (link) => placing.attach(link), serve };
  });
}
