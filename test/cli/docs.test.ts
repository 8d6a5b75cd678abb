import * as Effect from "effect/Effect";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { loadConfig } from "../../src/config/load.ts";
import { formsOf, tagsOf } from "../../src/config/shape.ts";
import * as library from "../../src/index.ts";
import * as testing from "../../src/lab/kit/index.ts";
import { LiveConfig } from "../../src/runtime/config.ts";
import { readScenario } from "../../src/sim/scenario/load.ts";
import { ScenarioFile } from "../../src/sim/scenario/schema.ts";
import { tempFile } from "../sim/run.ts";
import { folderWith, root } from "./bin.ts";

const pages = [
  "README.md",
  ...readdirSync(join(root, "docs")).map((name) => `docs/${name}`),
].filter((name) => name.endsWith(".md"));
const livePage = "docs/runtime.md";
const examplesIn = (page) =>
  [...read(page).matchAll(/^```yaml\n(.*?)^```/gms)].map(([, it]) => tempFile("example.yaml", it));
const read = (page) => readFileSync(join(root, page), "utf8");

/** Every key, and every value that is one of a few names. */
function namesIn(ast) {
  return formsOf(ast).flatMap((form) => {
    if (form.kind === "list") return form.tuple.rest.flatMap(({ type }) => namesIn(type));
    if (form.kind !== "map") return [];
    const own = form.fields.flatMap((it) => [
      it.name,
      ...tagsOf(form, it.name),
      ...namesIn(it.ast),
    ]);
    return form.record === undefined ? own : [...own, ...namesIn(form.record.type)];
  });
}

it.each([
  ["docs/scenarios.md", ScenarioFile, ["fanOut", "weight", "best-fit", "sigma"]],
  [livePage, LiveConfig, ["idleTtl", "weight", "dockerHost"]],
])("names in %s every key and choice of its file", (page, schema, some) => {
  const linked = ["policies", "policy-kit", "vms", "network", "cluster", "e2b"];
  const text = [page, ...linked.map((it) => `docs/${it}.md`)].map(read).join("");
  const code = text.replace(/```.*?```/gs, "").match(/`[^`]+`/g);
  const documented = new Set(code.join(" ").split(/[^\w-]+/));
  const names = new Set(namesIn(schema.ast));
  expect([...names]).toEqual(expect.arrayContaining(some));
  expect([...names].filter((name) => !documented.has(name))).toEqual([]);
});

it("has YAML examples that load", async () => {
  const examples = pages.filter((page) => page !== livePage).flatMap(examplesIn);
  expect(examples.length).toBeGreaterThan(2);
  for (const file of examples) await readScenario({ file });
});

it("shows the policy that a daemon has without a policy block", () => {
  const configs = examplesIn(livePage).map((file) => loadConfig(LiveConfig, { file }).value);
  expect(configs.at(-1)).toEqual(loadConfig(LiveConfig).value);
});

it("plans for the README's trace under the README's policy", async () => {
  const fenced = (kind) =>
    new RegExp(`^\`{3}${kind}\\n(.*?)^\`{3}`, "ms").exec(read("README.md"))[1];
  const folder = folderWith({ "day.csv": fenced("csv"), "mine.ts": fenced("ts") });
  const value = {
    cluster: { cpu: 2 },
    workload: { trace: join(folder, "day.csv") },
    policy: { module: join(folder, "mine.ts") },
    slo: { startLatencyP99: "30s", rejected: 0 },
  };
  expect((await Effect.runPromise(library.plan({ value }))).nodes).toBe(2);
});

it("exports only what every later release will keep", () => {
  const namesOf = (module) => Object.keys(module).sort().join(" ");
  expect(namesOf(library)).toBe("InputError isPlatformFault plan renderReport simulate");
  expect(namesOf(testing)).toBe(
    "checkPolicy checkScenario clusters faults invariantNames scenarios testPolicy workloads",
  );
});
