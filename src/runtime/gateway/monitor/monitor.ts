/** All that a gateway has for watching its cluster. */
import type { MetricSource } from "../../metrics.ts";
import type { Inform } from "../../problem.ts";
import { ignore } from "../../promises.ts";
import type { Cluster } from "../cluster/cluster.ts";
import type { Edges } from "../edges.ts";
import type { Placing } from "../placing.ts";
import type { Store } from "../tables.ts";
import { gatewayGauges } from "./gauges.ts";
import { LostSandboxes } from "./lost-sandboxes.ts";
import { GatewayMeter } from "./meter.ts";
import { Nodes } from "./nodes.ts";
import { Surveys } from "./survey.ts";

export interface Monitor {
  readonly nodes: Nodes;
  readonly surveys: Surveys;
  readonly meter: GatewayMeter;
  /** An edge in this process adds its own. */
  readonly metrics: MetricSource[];
}

export interface MonitorParts {
  readonly sql: Store;
  readonly cluster: Cluster;
  readonly placing: Placing;
  readonly edges: Edges;
  readonly inform?: Inform | undefined;
}

export function makeMonitor({
  sql,
  cluster,
  placing,
  edges,
  inform = ignore,
}: MonitorParts): Monitor {
  const nodes = new Nodes(cluster, placing.reports, inform);
  const lost = new LostSandboxes(sql, cluster.roster);
  const meter = new GatewayMeter();
  return {
    nodes,
    meter,
    surveys: new Surveys({ cluster, edges, nodes, placing, lost }),
    metrics: [meter, gatewayGauges(cluster, nodes, placing)],
  };
}
