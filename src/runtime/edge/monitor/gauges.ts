/** The metrics that are read off a node at each scrape. */
import { loadOf } from "../../link/loads.ts";
import { countsBy, type MetricSource } from "../../metrics.ts";
import type { LiveNode } from "../node.ts";
import type { Sandbox } from "../sandbox.ts";
import type { Uplinks } from "../uplinks.ts";

const states = ["starting", "running", "pausing", "paused", "resuming", "stopping"];

function stateOf({ record, pauses }: Sandbox): string {
  if (record.end !== null) return "stopping";
  return record.readyAtMs === null ? "starting" : pauses.state;
}

export function edgeMetrics(
  { meter, sandboxes }: LiveNode,
  uplinks: Uplinks,
  archiveLagMs: () => number,
): MetricSource {
  const { metrics } = meter;
  metrics.gauge(
    "dsec_node_info",
    "This node's number, as in the ids of its sandboxes.",
    () => [[{ node: String(uplinks.standing!.node), cloud: String(meter.report?.spec.cloud) }, 1]],
    ["node", "cloud"],
  );
  metrics.gauge(
    "dsec_node_sandboxes",
    "The sandboxes on this node.",
    () => countsBy("state", states, Array.from(sandboxes.values(), stateOf)),
    ["state"],
  );
  metrics.resources("dsec_node", () => (meter.report === null ? [] : [loadOf(meter.report)]));
  metrics.gauge("dsec_node_disk_free_bytes", "What sandboxes may still write.", () => {
    const freeMiB = meter.report?.diskFreeMiB;
    return freeMiB === undefined ? null : freeMiB * 2 ** 20;
  });
  metrics.gauge("dsec_node_admitting", "0 while it drains, is full, or is short of memory.", () =>
    Number((meter.report?.openSlots ?? 0) > 0),
  );
  metrics.gauge("dsec_node_draining", "1 from dsec node drain until undrain.", () =>
    Number(uplinks.standing!.drain.isDraining),
  );
  metrics.gauge(
    "dsec_node_gateways",
    "The gateways that it has a link to.",
    () => uplinks.linked.length,
  );
  metrics.gauge(
    "dsec_archive_lag_seconds",
    "The age of the oldest that it has not shipped.",
    () => archiveLagMs() / 1000,
  );
  return { render: () => metrics.render() };
}
