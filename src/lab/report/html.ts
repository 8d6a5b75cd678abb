import { InputError } from "../../core/errors.ts";
import type { SimulationResult } from "../../sim/result.ts";
import { describeRun } from "../findings.ts";
import { formatDuration } from "../format.ts";
import { figure } from "./figure.ts";
import { card, markup, notesCard, section, type Content } from "./markup.ts";
import { nodeMemoryChart, nodeSandboxesChart } from "./node-charts.ts";
import { headlineFigures, pageHeader, sloCard } from "./overview.ts";
import { chartPage } from "./page.ts";
import {
  durationsTable,
  lossesTable,
  mechanismTables,
  poolsTable,
  projectsTable,
} from "./tables.ts";
import {
  balanceChart,
  concurrencyChart,
  cpuChart,
  createsChart,
  lossesChart,
  memoryChart,
  startLatencyChart,
  waitingChart,
} from "./time-charts.ts";

function findings(result: SimulationResult): Content {
  const checks = section("Checks and notes", [...sloCard(result), ...notesCard(result.notes)]);
  if (result.sandboxes.requested === 0) {
    const nothing = markup`<p>The workload requested no sandboxes, so there is nothing to chart.</p>`;
    return [section("Simulated results", [card("No sandboxes", nothing)]), checks];
  }
  return [
    headlineFigures(result),
    checks,
    section("Load", [figure(concurrencyChart(result)), figure(createsChart(result))]),
    markup`<p class="hint">Time runs in steps of ${formatDuration(result.timeline.stepSeconds)},
each drawn at its highest value unless a chart says otherwise. <span class="gestures">Drag to zoom,
double-click to zoom out, and click a legend entry to hide or show it.</span></p>`,
    section("Requested against used", [figure(cpuChart(result)), figure(memoryChart(result))]),
    section("Queueing", [figure(waitingChart(result)), figure(startLatencyChart(result))]),
    section("Losses", [figure(lossesChart(result)), ...lossesTable(result)]),
    section("Balance over nodes", [
      figure(balanceChart(result)),
      figure(nodeSandboxesChart(result.nodes)),
      figure(nodeMemoryChart(result.nodes)),
      ...poolsTable(result),
    ]),
    section("Details", [
      ...durationsTable(result),
      ...mechanismTables(result),
      ...projectsTable(result),
    ]),
  ];
}

/** A reader who meets the name DSec could take the figures for DeepSeek's own. */
function independence({ scenario, notes }: SimulationResult): Content {
  if (![scenario.name, scenario.workload, ...notes].some((text) => /dsec/i.test(text))) return "";
  return markup`<p>dsec is independent of DeepSeek: these are not measurements of DeepSeek's DSec.</p>`;
}

/** A result may come from a file, where types do not hold. */
function checkIsWhole(result: { formatVersion: number; timeline?: unknown }): void {
  if (result.formatVersion !== 1) {
    const message = `this release draws results of format 1, not format ${result.formatVersion}`;
    throw new InputError({ message });
  }
  if (result.timeline === undefined) {
    const message = "the result has no time series: save it with `dsec sim --json --timeline`";
    throw new InputError({ message });
  }
}

/** One HTML page that holds all it needs. The same result always gives the same bytes. */
export function renderReport(result: SimulationResult): string {
  checkIsWhole(result);
  const footer = markup`<p>Every figure above comes from a model of the cluster, simulated by dsec. The run took
${describeRun(result)}. Decision digest: <code>${result.decisionDigest}</code>.</p>
${independence(result)}`;
  const title = `${result.scenario.name} · dsec simulation`;
  return chartPage(title, pageHeader(result), findings(result), footer);
}
