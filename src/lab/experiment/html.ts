import { formatCount } from "../format.ts";
import { card, type Content, type Fact, factList, markup, type Markup } from "../report/markup.ts";
import { notesCard, pageHead, section, table, trusted } from "../report/markup.ts";
import { pageStyle } from "../report/style.ts";
import type { DrawnChart } from "./draw.ts";
import type { Results, RunResult } from "./results.ts";
import { describeBaseline, metricRows, publishedRows } from "./tables.ts";

const maxListedRuns = 100;
const ownStyle = `
.failure { display: block; text-align: left; white-space: pre-wrap; }
.chart { flex: 1 1 520px; align-self: start; min-width: 0; max-width: min(100%, 800px); width: 520px; border: 1px solid var(--rule); border-radius: 8px; }
.figures { flex-basis: 100%; }
`;

function tableCard(title: string, [headings = [], ...rows]: readonly string[][]): Markup {
  return markup`<div class="card figures">${table(title, headings, rows)}</div>`;
}

function chartCard({ svg, description }: DrawnChart): Markup {
  const source = `data:image/svg+xml;base64,${Buffer.from(svg).toString("base64")}`;
  return markup`<img class="chart" alt="${description}" src="${source}">\n`;
}

function metricSection(results: Results, metric: string, charts: readonly DrawnChart[]): Content {
  const own = charts.filter((it) => it.metric === metric && !it.isDeclared);
  return section(metric, [...own.map(chartCard), tableCard(metric, metricRows(results, metric))]);
}

function publishedSection(results: Results): Content {
  if (results.published.length === 0) return "";
  const title = "Against published figures";
  return section(title, [tableCard(title, publishedRows(results))]);
}

/** Nothing without runs. */
function runsCard(
  title: string,
  remark: string,
  heading: string,
  runs: readonly RunResult[],
): Markup[] {
  if (runs.length === 0) return [];
  const rows = runs
    .slice(0, maxListedRuns)
    .map(({ levels, seed, error, unmet }) => [
      [...levels, `seed ${seed}`].join(", "),
      markup`<span class="failure">${error ?? unmet ?? "No result is stored."}</span>`,
    ]);
  return [card(title, markup`<p>${remark}</p>${table(title, ["Run", heading], rows)}`)];
}

function caveats({ runs, notes }: Results): Content {
  return section("Read first", [
    ...runsCard(
      "Runs without a result",
      "The figures leave these out, which can bias them. runs.csv lists all.",
      "Cause",
      runs.filter((it) => it.status !== "done"),
    ),
    ...runsCard(
      "Searches without an answer",
      "These count in met, slo.met and simulations, and in no other mean.",
      "Reason",
      runs.filter((it) => it.unmet !== null),
    ),
    ...notesCard(notes),
  ]);
}

function header(results: Results): Markup {
  const { title, question, factors, seeds, runs, find } = results;
  const absent = runs.filter((it) => it.status !== "done").length;
  const warning = markup`<span class="badge missed">${absent} of ${runs.length} runs have no result</span>`;
  const cells = formatCount(runs.length / seeds.length, "cell");
  const facts: Fact[] = [
    ["Question", question],
    ["Factors", factors.join(" × ")],
    ["Baseline", describeBaseline(results)],
    [
      "Search",
      find === null
        ? ""
        : `Each run finds the ${find === "nodes" ? "fewest nodes" : "most load"} within the SLO`,
    ],
    ["Runs", `${cells} × ${formatCount(seeds.length, "seed")}`],
  ];
  const given = facts.filter(([, text]) => text !== "");
  return markup`<header><p><span class="badge">Simulated, not measured</span>${absent > 0 ? warning : ""}</p>
<h1>${title}</h1>${factList("scenario", given)}</header>`;
}

/** One page without a script, which holds all it needs. */
export function renderExperiment(results: Results, charts: readonly DrawnChart[] = []): string {
  const policy = trusted("default-src 'none'; style-src 'unsafe-inline'; img-src data:");
  const head = pageHead(
    `${results.title} · dsec experiment`,
    policy,
    trusted(pageStyle + ownStyle),
  );
  return markup`${head}
<body>
${header(results)}
<main>${caveats(results)}${section("Charts", charts.filter((it) => it.isDeclared).map(chartCard))}${publishedSection(results)}${results.metrics.map((it) => metricSection(results, it, charts))}</main>
<footer>
<p>Bars, ± and brackets are 95% intervals by Student's t over seeds: they cover chance, not the model's error. They are not
corrected for many comparisons, so about one in twenty excludes zero where nothing differs.</p>
<p>Simulated by dsec ${results.release}, which is independent of DeepSeek: these are not measurements
of DeepSeek's DSec.</p>
</footer>
</body>
</html>
`.source;
}
