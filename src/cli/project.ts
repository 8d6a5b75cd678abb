import { parseCpuMilli, parseSizeMiB } from "../core/units.ts";
import type { ProjectInfo } from "../sdk/api/projects.ts";
import { Dsec } from "../sdk/client.ts";
import { define, flag, jsonFlag, operand, type Parameter, parsed, repeated } from "./definition.ts";
import { doToEach } from "./each.ts";
import { printJson, printLines, printList } from "./print.ts";

function limit(
  parameter: Parameter<string | undefined>,
  expected: string,
  parse: (text: string) => number,
): Parameter<number | "none" | undefined> {
  return parsed(parameter, `${expected}, or none`, (text) => {
    if (text === "none") return text;
    const value = parse(text);
    return Number.isFinite(value) ? value : undefined;
  });
}

const name = operand("PROJECT", "A path below your own project, such as research/agents.");
const inputs = {
  name,
  cpu: limit(
    flag("--cpu", "N", "Cores that its sandboxes may ask for together, or none."),
    "cores such as 64 or 500m",
    (it) => (parseCpuMilli(it) ?? NaN) / 1000,
  ),
  memoryMiB: limit(
    flag("--memory", "SIZE", "Memory that its sandboxes may ask for together, or none."),
    "a size such as 256GiB",
    (it) => Math.ceil(parseSizeMiB(it) ?? NaN),
  ),
  sandboxes: limit(
    flag("--sandboxes", "N", "Sandboxes at once, or none."),
    "a whole number",
    (it) => (/^\d+$/.test(it) ? Number(it) : NaN),
  ),
  json: jsonFlag,
};

function usedOf(field: keyof ProjectInfo["used"]): (project: ProjectInfo) => string {
  return ({ used, effective }) => `${used[field]}/${effective[field] ?? "none"}`;
}

const columns = {
  PROJECT: (it: ProjectInfo): string => it.name,
  SANDBOXES: usedOf("sandboxes"),
  CPU: usedOf("cpu"),
  MEMORY_MIB: usedOf("memoryMiB"),
};

export const projectSet = define(inputs, async ({ name, json, ...quota }) => {
  const project = await new Dsec().projects.set(name, quota);
  if (json) printJson(project);
  else printList([project], false, columns);
});

export const projectList = define({ json: jsonFlag }, async ({ json }) => {
  printList(await new Dsec().projects.list(), json, columns);
});

export const projectRemove = define({ names: repeated(name) }, async ({ names }) => {
  const { projects } = new Dsec();
  // One at a time and the deepest first, so that a project can be named beside those below it.
  for (const name of [...new Set(names)].sort().reverse()) {
    printLines(await doToEach([name], (it) => projects.remove(it)));
  }
});
