/** What the command needs, in one module that it can load late. */
export { runsCsv, summaryCsv } from "./csv.ts";
export { drawCharts } from "./draw.ts";
export { execute, loadOutcomes } from "./execute.ts";
export { readExperiment } from "./file.ts";
export { renderExperiment } from "./html.ts";
export { tabulate } from "./results.ts";
export { claimShard, describeMissing, missingShards } from "./shards.ts";
export { Store } from "./store.ts";
export { planSweep } from "./sweep.ts";
