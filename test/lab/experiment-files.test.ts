import { existsSync, readdirSync, readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { expect, it, onTestFinished, vi } from "vitest";
import * as lab from "../../src/lab/experiment/index.ts";
import { folderWith, root } from "../cli/bin.ts";

const filesIn = (folder, ending) =>
  (existsSync(join(root, folder)) ? readdirSync(join(root, folder)) : [])
    .filter((it) => it.endsWith(ending))
    .map((it) => `${folder}/${it}`);
const experiments = filesIn("experiments", ".yaml");
const chartsOf = (file) => {
  const { charts, declaresCharts } = lab.readExperiment(join(root, file));
  return declaresCharts
    ? charts.map((it) => `charts/${basename(file, ".yaml")}-${it.name}.svg`)
    : [];
};

// A dry run only opens the trace, so one rollout can stand in for the public one.
const standIn = {
  "agentcgroup/rollouts.csv": "rollout,task,duration_s,image_mib,workspace_mb\n1,a,5,100,\n",
  "agentcgroup/samples.csv": "rollout,t_s,mem_mb,cpu_pct_since_start\n1,0,10,100\n1,2,20,50\n",
  "agentcgroup/tool_calls.csv": "rollout,start_s,end_s,tool\n1,1,2,Bash\n",
};

it.each([...experiments, "deploy/experiment/sweep.yaml"])("%s passes the dry run", async (file) => {
  vi.stubEnv("DSEC_TRACES", process.env.DSEC_TRACES || folderWith(standIn));
  const sweep = await lab.planSweep(lab.readExperiment(join(root, file))).finally(vi.unstubAllEnvs);
  expect(sweep.runs.length).toBeGreaterThan(0);
});

it("has each declared chart in docs/charts, and on a page", () => {
  const pages = filesIn("docs", ".md")
    .map((it) => readFileSync(join(root, it), "utf8"))
    .join("\n");
  const declared = experiments.flatMap(chartsOf);
  expect(declared.filter((it) => !existsSync(join(root, "docs", it)))).toEqual([]);
  expect(
    declared.filter((it) => !pages.includes(`](${it})`) && !pages.includes(`src="${it}"`)),
  ).toEqual([]);
});

it("finds a trace in $DSEC_TRACES, and says when that is not set", async () => {
  const folder = folderWith({
    ...standIn,
    "e.yaml": "metrics: [events]\nset: { workload.trace: $DSEC_TRACES/agentcgroup }",
  });
  const planWith = async (traces) => {
    vi.stubEnv("DSEC_TRACES", traces);
    return lab.planSweep(lab.readExperiment(join(folder, "e.yaml"))).finally(vi.unstubAllEnvs);
  };
  expect((await planWith(folder)).runs[0].task.traceFolder).toBe(join(folder, "agentcgroup"));
  await expect(planWith("")).rejects.toThrow("Set DSEC_TRACES");
});

it("expands $DSEC_TRACES in --set", async () => {
  const folder = folderWith({ ...standIn, "e.yaml": "metrics: [events]" });
  vi.stubEnv("DSEC_TRACES", folder);
  const read = lab.readExperiment(join(folder, "e.yaml"), [
    "workload.trace=$DSEC_TRACES/agentcgroup",
  ]);
  vi.unstubAllEnvs();
  expect((await lab.planSweep(read)).runs[0].task.traceFolder).toBe(join(folder, "agentcgroup"));
});

it("finds a level in $DSEC_TRACES for a baseline, a chart and a published figure", () => {
  vi.stubEnv("DSEC_TRACES", "/traces");
  onTestFinished(() => void vi.unstubAllEnvs());
  const level = "{ workload.trace: $DSEC_TRACES/b }";
  const text = `metrics: [events]
factors: { workload.trace: [$DSEC_TRACES/a, $DSEC_TRACES/b] }
baseline: ${level}
charts: [{ metric: events, where: ${level} }]
published: [{ metric: events, value: 1, cell: ${level} }]`;
  const file = join(folderWith({ "e.yaml": text }), "e.yaml");
  const { factors, baseline, charts, published } = lab.readExperiment(file);
  const second = [factors[0].levels[1].label];
  expect([baseline, charts[0].where, published[0].levels]).toEqual([second, second, second]);
});
