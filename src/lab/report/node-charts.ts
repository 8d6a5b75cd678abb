/** The charts over nodes. They are sorted, which reads as well with 10,000 nodes as with ten. */
import type { NodeResult } from "../../sim/result.ts";
import { formatNumber, formatShare } from "../format.ts";
import type { Chart, Series } from "./chart.ts";

function rankNodes(
  nodes: readonly NodeResult[],
  measure: (node: NodeResult) => number,
  format: (value: number) => string,
): Pick<Chart, "caption" | "x" | "series"> {
  const ranked = nodes.toSorted((a, b) => +a.cloud - +b.cloud || measure(b) - measure(a));
  const kinds = [
    { label: "Own nodes", color: "blue", cloud: false },
    { label: "Cloud nodes", color: "green", cloud: true },
  ].filter(({ cloud }) => nodes.some((node) => node.cloud === cloud));
  const sentences = kinds.map(({ label, cloud }) => {
    const values = ranked.filter((node) => node.cloud === cloud).map(measure);
    const [least, most] = [format(values.at(-1) ?? 0), format(values[0] ?? 0)];
    return `${label} peak at ${least === most ? most : `${least} to ${most}`}.`;
  });
  return {
    caption: sentences.join(" ") || "The cluster has no nodes.",
    x: { kind: "nodes", step: 1, end: nodes.length },
    series: kinds.map(({ label, color, cloud }): Series => {
      const values = ranked.map((node) => (node.cloud === cloud ? measure(node) : null));
      return { label, color, shape: "area", merge: "max", values };
    }),
  };
}

export function nodeSandboxesChart(nodes: readonly NodeResult[]): Chart {
  return {
    id: "node-sandboxes",
    title: "Peak sandboxes of each node",
    y: { name: "sandboxes", size: 1, whole: true },
    ...rankNodes(nodes, (node) => node.peakSandboxes, formatNumber),
  };
}

export function nodeMemoryChart(nodes: readonly NodeResult[]): Chart {
  return {
    id: "node-memory",
    title: "Peak memory of each node",
    y: { name: "% of memory", size: 0.01, whole: false },
    ...rankNodes(nodes, (node) => node.peakMemoryShare, formatShare),
  };
}
