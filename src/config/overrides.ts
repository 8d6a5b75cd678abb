import { maxNestingDepth } from "./limits.ts";
import { shorten } from "./problems.ts";
import { type Origin, refuse, tooDeep, type Written } from "./written.ts";
import { parseYaml } from "./yaml.ts";

/** One `--set`. Only the schema can tell whether a step is a key or an index, so all are text. */
export interface Override {
  readonly steps: readonly string[];
  readonly value: Written;
}

const quotedKey = `"([^"]*)"|'([^']*)'`;
const step = new RegExp(
  String.raw`(?:^|\.)(?:${quotedKey}|([^.[\]="']+))|\.?\[(?:${quotedKey}|([^\]=]+))\]`,
  "gy",
);

/** Reads `a.0.b=1`, `a[0].b=1` and, for a key with a dot in it, `labels."example.com/gpu"=1`. */
export function parseOverride(text: string): Override {
  const origin: Origin = { kind: "flag", label: `--set ${shorten(text, 120)}`, folder: "." };
  const matches = [...text.matchAll(step)];
  const pathLength = matches.reduce((length, it) => length + it[0].length, 0);
  const steps = matches.map((it) => it.slice(1).join("").trim());
  if (steps.length === 0 || steps.includes("") || text[pathLength] !== "=") {
    refuse(origin.label, "expected PATH=VALUE, such as cluster.nodes=80");
  }
  if (steps.length > maxNestingDepth) refuse(origin.label, tooDeep);
  // An empty value is more often an unset shell variable than a wish for the default.
  const value =
    parseYaml(text.slice(pathLength + 1).trim(), origin) ??
    refuse(origin.label, 'no value after "="; write null for the default');
  return { steps, value };
}
