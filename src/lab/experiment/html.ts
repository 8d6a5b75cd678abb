import { formatCount } from "../format.ts";
import { card, type Content, type Fact, factList, markup, type Markup } from "../report/markup.ts";
import { pageHead, section, table, trusted } from "../report/markup.ts";
import { pageStyle } from "../report/style.ts";
import { intervalChart, intervalStyle, type Row } from "./intervals.ts";
import type { Results } from "./results.ts";

const maxListedRuns = 100;

function differenceCard({ factors, baseline, summary }: Results, metric: string): Markup[] {
  const rows = summary.flatMap(({ levels, difference: estimate, ...rest }): Row[] => {
    if (estimate === null || rest.metric !== metric) return [];
    const isClear = (estimate.low ?? 0) > 0 || (estimate.high ?? 0) < 0;
    return [{ levels, estimate, color: isClear ? "orange" : "muted" }];
  });
  if (baseline === null || rows.length === 0) return [];
  const clear = rows.filter((it) => it.color === "orange").length;
  const intervals = rows.filter((it) => it.estimate.low !== null).length;
  const finding =
    intervals === 0
      ? "No interval, as that takes two pairs."
      : `Intervals that exclude zero, in orange: ${clear} of ${intervals}.`;
  const chart = intervalChart(`${metric}: differences`, factors, rows, "Difference");
  const body = markup`<p>Paired by seed and by the other factors. ${finding}</p>${chart}`;
  return [card(`Difference from ${baseline.factor} = ${baseline.level}`, body)];
}

function metricSection(results: Results, metric: string): Content {
  const rows = results.summary
    .filter((it) => it.metric === metric)
    .map((it) => ({ levels: it.levels, estimate: it, color: "blue" }));
  const caption = rows.some((it) => it.estimate.low !== null)
    ? "Bars and ± are 95% confidence intervals."
    : "No interval, as that takes two seeds.";
  const chart = intervalChart(`${metric}: means`, results.factors, rows, "Mean");
  const means = card("Mean over seeds", markup`<p>${caption}</p>${chart}`);
  return section(metric, [means, ...differenceCard(results, metric)]);
}

function caveats({ runs, notes }: Results): Content {
  const cards = [];
  const absent = runs.filter((it) => it.status !== "done");
  if (absent.length > 0) {
    const rows = absent
      .slice(0, maxListedRuns)
      .map(({ levels, seed, error }) => [
        [...levels, `seed ${seed}`].join(", "),
        markup`<span class="failure">${error ?? "No result is stored."}</span>`,
      ]);
    const body = markup`<p>The figures leave these out, which can bias them. runs.csv lists all.</p>
${table("Runs without a result", ["Run", "Cause"], rows)}`;
    cards.push(card("Runs without a result", body));
  }
  if (notes.length > 0) {
    cards.push(card("Notes", markup`<ul>${notes.map((it) => markup`<li>${it}</li>`)}</ul>`));
  }
  return section("Read first", cards);
}

function header({ title, question, factors, seeds, runs }: Results): Markup {
  const absent = runs.filter((it) => it.status !== "done").length;
  const warning = markup`<span class="badge missed">${absent} of ${runs.length} runs have no result</span>`;
  const cells = formatCount(runs.length / seeds.length, "cell");
  const facts: Fact[] = [
    ["Question", question],
    ["Factors", factors.join(" × ")],
    ["Runs", `${cells} × ${formatCount(seeds.length, "seed")}`],
  ];
  const given = facts.filter(([, text]) => text !== "");
  return markup`<header><p><span class="badge">Simulated, not measured</span>${absent > 0 ? warning : ""}</p>
<h1>${title}</h1>${factList("scenario", given)}</header>`;
}

/** One page without a script, which holds all it needs. */
export function renderExperiment(results: Results): string {
  const policy = trusted("default-src 'none'; style-src 'unsafe-inline'; img-src data:");
  const head = pageHead(
    `${results.title} · dsec experiment`,
    policy,
    trusted(pageStyle + intervalStyle),
  );
  return markup`${head}
<body>
${header(results)}
<main>${caveats(results)}${results.metrics.map((it) => metricSection(results, it))}</main>
<footer>
<p>Intervals are Student's t over seeds: they cover chance, not the model's error. They are not
corrected for many comparisons, so about one in twenty excludes zero where nothing differs.</p>
<p>Simulated by dsec ${results.release}, which is independent of DeepSeek: these are not measurements
of DeepSeek's DSec.</p>
</footer>
</body>
</html>
`.source;
}
