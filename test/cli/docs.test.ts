import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { formsOf, tagsOf } from "../../src/config/shape.ts";
import { readScenario } from "../../src/sim/scenario/load.ts";
import { ScenarioFile } from "../../src/sim/scenario/schema.ts";
import { tempFile } from "../sim/run.ts";
import { root } from "./bin.ts";

const pages = [
  "README.md",
  ...readdirSync(join(root, "docs")).map((name) => `docs/${name}`),
].filter((name) => name.endsWith(".md"));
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

it("names every key and choice of a scenario", () => {
  const text = read("docs/scenarios.md") + read("docs/policies.md");
  const code = text.replace(/```.*?```/gs, "").match(/`[^`]+`/g);
  const documented = new Set(code.join(" ").split(/[^\w-]+/));
  const names = new Set(namesIn(ScenarioFile.ast));
  expect([...names]).toEqual(expect.arrayContaining(["fanOut", "weight", "best-fit", "sigma"]));
  expect([...names].filter((name) => !documented.has(name))).toEqual([]);
});

it("has YAML examples that load", async () => {
  const examples = pages.flatMap((page) => [...read(page).matchAll(/^```yaml\n(.*?)^```/gms)]);
  expect(examples.length).toBeGreaterThan(2);
  for (const [, yaml] of examples) await readScenario({ file: tempFile("example.yaml", yaml) });
});
