import { createHash } from "node:crypto";
import type { SimulationResult } from "../../sim/result.ts";
import { describeRun } from "../findings.ts";
import { formatDuration } from "../format.ts";
import { reportScript, reportStyle } from "./assets.ts";
import { figure } from "./figure.ts";
import { card, markup, pageHead, section, trusted, type Content } from "./markup.ts";
import { nodeMemoryChart, nodeSandboxesChart } from "./node-charts.ts";
import { headlineFigures, notesCard, pageHeader, sloCard } from "./overview.ts";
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
  const checks = section("Checks and notes", [...sloCard(result), ...notesCard(result)]);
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

/** One HTML page that holds all it needs. The same result always gives the same bytes. */
export function renderReport(result: SimulationResult): string {
  const script = reportScript();
  const scriptHash = createHash("sha256").update(script).digest("base64");
  // The browser itself then enforces that the page fetches nothing and runs only our script.
  const policy = `default-src 'none'; script-src 'sha256-${scriptHash}'; style-src 'unsafe-inline'; img-src data:`;
  const head = pageHead(
    `${result.scenario.name} · dsec simulation`,
    policy,
    trusted(reportStyle()),
  );
  return markup`${head}
<body>
${pageHeader(result)}
<main>
<noscript><p class="hint">The charts need JavaScript. Their values are in the tables.</p></noscript>
${findings(result)}
</main>
<footer>
<p>Every figure above comes from a model of the cluster, simulated by dsec. The run took
${describeRun(result)}. Decision digest: <code>${result.decisionDigest}</code>.</p>
${independence(result)}
<p>Charts by uPlot, under the MIT licence, whose notice is in this file's source.</p>
</footer>
<script>${trusted(script)}</script>
</body>
</html>
`.source;
}
