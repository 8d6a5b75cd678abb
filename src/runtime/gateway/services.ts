/** What the HTTP API is a face of. */
import type { LiveCore } from "../live-core.ts";
import type { NetworkSettings } from "../network/settings.ts";
import type { Warn } from "../problem.ts";
import type { Surroundings } from "../resources.ts";
import { Bindings } from "./bindings.ts";
import { Calls } from "./calls.ts";
import { Catalogue } from "./catalogue.ts";
import type { Cluster } from "./cluster/cluster.ts";
import { LinkDoor } from "./cluster/link-door.ts";
import { Contents } from "./contents.ts";
import { Creates } from "./creates.ts";
import { E2bParts } from "./e2b/parts.ts";
import { Edges } from "./edges.ts";
import { Explanations } from "./explain/explanations.ts";
import { WaitRows } from "./explain/wait-rows.ts";
import { Jobs } from "./jobs.ts";
import { Keys } from "./keys.ts";
import { makeMonitor, type Monitor } from "./monitor/monitor.ts";
import { StoreDoor } from "./layers/door.ts";
import type { ClaimedStores } from "./layers/open.ts";
import { Placing } from "./placing.ts";
import { RolloutRows } from "./rollout-rows.ts";
import { Rollouts } from "./rollouts.ts";
import { Snapshots } from "./snapshots.ts";
import type { Store } from "./tables.ts";
import { Audit } from "./tenants/audit.ts";
import { Projects } from "./tenants/projects.ts";
import { Verifications } from "./verifications.ts";

export interface Foundations {
  readonly sql: Store;
  readonly stores: ClaimedStores;
  readonly live: LiveCore;
  readonly cluster: Cluster;
}

export interface Services {
  readonly cluster: Cluster;
  readonly links: LinkDoor;
  readonly stores: ClaimedStores;
  readonly storeDoor: StoreDoor;
  readonly edges: Edges;
  readonly monitor: Monitor;
  readonly keys: Keys;
  readonly projects: Projects;
  readonly audit: Audit;
  readonly catalogue: Catalogue;
  readonly contents: Contents;
  readonly snapshots: Snapshots;
  readonly verifications: Verifications;
  readonly placing: Placing;
  readonly waitRows: WaitRows;
  readonly explanations: Explanations;
  readonly bindings: Bindings;
  readonly creates: Creates;
  readonly calls: Calls;
  readonly jobs: Jobs;
  readonly rollouts: Rollouts;
  readonly rolloutRows: RolloutRows;
  readonly e2b: E2bParts;
  readonly network: NetworkSettings;
  readonly warn: Warn;
}

export function makeServices(
  { config, warn, inform }: Surroundings,
  { sql, stores, live, cluster }: Foundations,
): Services {
  const { defaults, network } = config;
  const { id, archive } = cluster;
  const { revisions, ledger } = cluster;
  const projects = new Projects({ sql, revisions, live, usage: () => ledger.liveUsage() });
  // A key that is made after a quota must never be ahead of it.
  const [keys, bindings] = [new Keys(sql, revisions, projects.refresh), new Bindings(sql)];
  const contents = new Contents(sql, stores, config.retention.layers);
  const catalogue = new Catalogue(sql, contents, config.layers);
  const placer = live.keep(
    "placer",
    live.core.placer({ id, seed: id % 2 ** 31, returnsIdleLeases: true }),
  );
  const waitRows = new WaitRows(sql);
  const keepWait = waitRows.add.bind(waitRows);
  const placing = new Placing({ placer, live, keepWait, cluster, bindings, warn });
  const edges = new Edges(cluster, placing.reports);
  const monitor = makeMonitor({ sql, cluster, placing, edges, inform });
  const parts = {
    meter: monitor.meter,
    catalogue,
    edges,
    bindings,
    placing,
    archive,
    defaults,
    network,
  };
  const rolloutRows = new RolloutRows(sql);
  const rollouts = new Rollouts({
    ...parts,
    rows: rolloutRows,
    keys,
    gateways: cluster.gateways,
    warn,
  });
  const services: Services = {
    ...{ cluster, edges, keys, catalogue, contents, placing, bindings },
    ...{ rollouts, rolloutRows, network, warn },
    projects,
    audit: new Audit(sql, warn),
    waitRows,
    explanations: new Explanations({ ...parts, cluster, waits: placing.waits, rows: waitRows }),
    links: new LinkDoor(cluster),
    monitor,
    stores,
    storeDoor: new StoreDoor({
      ...{ objects: stores.objects, deployment: stores.shared.deployment },
      isJoinToken: (secret) => cluster.joinTokens.isValid(secret),
      gatewayUrls: () => cluster.gateways.addresses.map(({ url }) => url),
    }),
    snapshots: new Snapshots(catalogue, contents, edges),
    verifications: new Verifications(sql, { ...parts, contents }),
    creates: new Creates(parts),
    calls: new Calls(parts),
    jobs: new Jobs({ sql, edges, cluster, endRollouts: rollouts.endAll.bind(rollouts), warn }),
    e2b: new E2bParts(sql, config.e2b, { catalogue, contents, keys }, () => services),
  };
  return services;
}
