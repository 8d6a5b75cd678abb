/** The metrics that are read off a gateway, and off its view of the cluster, at each scrape. */
import { GatewayInfo, type NodeList, NodeState } from "../../../sdk/api/nodes.ts";
import { countsBy, Metrics, type MetricSource, type Reading } from "../../metrics.ts";
import { nowMs } from "../../time.ts";
import type { Cluster } from "../cluster/cluster.ts";
import type { Placing } from "../placing.ts";
import { loadsWithinReach, type Nodes } from "./nodes.ts";
import { type ProjectQueue, queueOf } from "./queue.ts";

interface Scraped extends NodeList {
  readonly queue: readonly ProjectQueue[];
}

function addClusterGauges(metrics: Metrics<Scraped>, { roster, losses }: Cluster): void {
  const byState = (names: readonly string[], all: readonly { state: string }[]): Reading =>
    countsBy(
      "state",
      names,
      all.map(({ state }) => state),
    );
  metrics.gauge("dsec_cluster_nodes", "Nodes.", (it) => byState(NodeState.literals, it.nodes), [
    "state",
  ]);
  metrics.gauge(
    "dsec_cluster_gateways",
    "Gateways, as this one sees them.",
    (it) => byState(GatewayInfo.fields.state.literals, it.gateways),
    ["state"],
  );
  metrics.gauge("dsec_cluster_sandboxes", "On the nodes within reach.", ({ nodes }) =>
    loadsWithinReach(nodes).reduce((sum, it) => sum + it.sandboxes, 0),
  );
  metrics.resources("dsec_cluster", ({ nodes }) => loadsWithinReach(nodes));
  metrics.gauge(
    "dsec_cluster_last_loss_timestamp_seconds",
    "When a node was last declared lost.",
    () => {
      const times = [...roster.rows.values()].flatMap((it) => Object.values(it.lostAtMs));
      return times.reduce((latest, it) => Math.max(latest, it), 0) / 1000;
    },
  );
  metrics.gauge(
    "dsec_cluster_losses_suspended",
    "1 while most nodes are silent, so that none is declared lost.",
    () => Number(losses.isDoubtful),
  );
}

export function gatewayGauges(cluster: Cluster, nodes: Nodes, placing: Placing): MetricSource {
  const metrics = new Metrics<Scraped>();
  addClusterGauges(metrics, cluster);
  metrics.gauge(
    "dsec_gateway_nodes",
    "The nodes that this gateway reaches.",
    () => cluster.links.lively().length,
  );
  metrics.gauge(
    "dsec_queue_sandboxes",
    "Asked for at this gateway, and not placed yet.",
    ({ queue }) => queue.flatMap(({ jobs }) => jobs).reduce((sum, it) => sum + it.queued, 0),
  );
  metrics.gauge(
    "dsec_queue_longest_wait_seconds",
    "Of the oldest create among them.",
    ({ queue }) => queue.reduce((longest, it) => Math.max(longest, it.longestWaitMs), 0) / 1000,
  );
  metrics.gauge("dsec_database_up", "Whether the database answered when it was last asked.", () =>
    Number(cluster.outage === null),
  );
  metrics.gauge(
    "dsec_database_silence_seconds",
    "Since it last answered. It is asked each second.",
    () => Math.round(nowMs() - cluster.answeredAtMs) / 1000,
  );
  return {
    render: async () => metrics.render({ ...(await nodes.list()), queue: queueOf(placing) }),
  };
}
