/** A plan for a terminal. */
import { formatSloFigures } from "../findings.ts";
import { formatCount, formatDuration, formatNumber, formatSize } from "../format.ts";
import { formatSection, harmless, wrap } from "../summary.ts";
import { listResources } from "./binding.ts";
import { describeMisses } from "./reasons.ts";
import type { Bound, Cost, Margin, PlanResult, PlanRun } from "./result.ts";

export function describePlanRun(run: PlanRun): string {
  const setting = [
    run.unlimited ? "unlimited cluster" : formatCount(run.nodes, "node"),
    ...(run.load === 1 ? [] : [`load ${run.load}x`]),
    `seed ${run.seed}`,
    ...(run.relaxed.length > 0 ? [`unlimited ${listResources(run.relaxed, "and")}`] : []),
  ];
  return `${setting.join(", ")}: ${run.met ? "met" : `missed (${describeMisses(run)})`}`;
}

function headline({ met, find, nodes, load, exact }: PlanResult): string {
  if (!met) return `no ${find === "nodes" ? "size" : "load"} meets the SLO`;
  const size = formatCount(nodes!, "node");
  if (find === "load") return `${load}x the load meets the SLO on ${size}`;
  return `the SLO is met with ${size}${exact ? ", and with no fewer" : ""}`;
}

/** The size of a node has a default, without which a count of nodes means little. */
function capacityLines({ nodes, capacity }: PlanResult): string[] {
  if (nodes === null || capacity === null) return [];
  const share = (count: number): string =>
    `${formatCount(capacity.cpuCores / count, "core")} and ${formatSize(capacity.memoryGiB / count)}`;
  return [nodes === 1 ? share(1) : `${share(1)} in all, or ${share(nodes)} a node`];
}

function costLines({ hours, nodeHours, money, pools }: Cost): string[] {
  const priced = (amount: number, price: number | null): string =>
    formatCount(amount, "node hour") + (price === null ? "" : `, costing ${price.toFixed(2)}`);
  const each = pools.map(
    (it) => `${it.pool}: ${formatCount(it.nodes, "node")}, ${priced(it.nodeHours, it.money)}`,
  );
  const total = `${priced(nodeHours, money)}, over ${formatDuration(3600 * hours)}`;
  return [total, ...(pools.length > 1 ? each : [])];
}

/** Where no resource is enough alone, naming the first would send people to buy only that. */
function bindingLines({ binding, missed, runs }: PlanResult): string[] {
  if (binding === null) return [];
  const isOneEnough = runs.some(
    (it) =>
      it.met &&
      it.relaxed.length === 1 &&
      it.relaxed[0] === binding.resource &&
      it.nodes === missed?.nodes,
  );
  const named = isOneEnough ? binding.resources.slice(0, 1) : binding.resources;
  return [listResources(named, "and") || "no resource", binding.evidence];
}

function boundLine({ nodes, resource }: Bound): string {
  const size = formatCount(Math.max(1, Math.ceil(nodes)), "node");
  return `Even a clairvoyant one needs at least ${size}, for ${listResources([resource], "")}.`;
}

function marginLine({ holdsWithOneFewer, nodes }: Margin): string {
  if (holdsWithOneFewer) return "The SLO holds with one node fewer.";
  const size =
    nodes === null
      ? "No size just above can lose one."
      : `To lose one, run ${formatNumber(nodes)}.`;
  return `The SLO does not hold with one node fewer. ${size}`;
}

function seedLines({ seeds, find }: PlanResult): string[] {
  if (seeds.length < 2) return [];
  const values = seeds.map((it) => it[find]);
  const range = `${Math.min(...values)} to ${Math.max(...values)}`;
  return [
    `All ${seeds.length} meet it. Alone they give ${range}${find === "load" ? "x" : " nodes"}.`,
  ];
}

/** Plain text without a final newline. */
export function formatPlan(plan: PlanResult): string {
  const { reason, missed, cost, margin } = plan;
  const checks = plan.slo.map((check) => {
    const { measured, limit } = formatSloFigures(check);
    const from = check.best < check.measured ? `${formatNumber(check.best)} to ` : "";
    return `${check.met ? "met" : "MISSED"}: ${check.name} ${from}${measured}, limit ${limit}`;
  });
  const rows: [string, readonly string[]][] = [
    ["Reason", reason === null ? [] : [reason]],
    ["Capacity", capacityLines(plan)],
    ["SLO", checks],
    ["Seeds", seedLines(plan)],
    ["Next step", missed && plan.met ? [describePlanRun(missed)] : []],
    ["Bound by", bindingLines(plan)],
    ["Any policy", plan.bound ? [boundLine(plan.bound)] : []],
    ["Cost", cost ? costLines(cost) : []],
    ["Margin", margin ? [marginLine(margin)] : []],
    ...plan.notes.map((note): [string, string[]] => ["Note", [note]]),
    ["Search", [formatCount(plan.runs.length, "simulation")]],
  ];
  const body = formatSection(
    rows.map(([label, lines]) => [label, lines.flatMap((line) => wrap(harmless(line)))]),
  );
  return `${harmless(plan.scenario)}: ${headline(plan)}\n${body}`;
}
