/** Help in a few plain lines. */
import type { Parameter, Parameters } from "./definition.ts";

export interface Summary {
  /** What follows `dsec`, such as `trace stats`. */
  readonly name: string;
  readonly description: string;
}

export function isFlag({ name }: Parameter): boolean {
  return name.startsWith("-");
}

function termOf({ name, value }: Parameter): string {
  return value === undefined ? name : `${name} ${value}`;
}

function table(rows: readonly (readonly [term: string, text: string])[]): string {
  const width = Math.max(...rows.map(([term]) => term.length));
  return rows.map(([term, text]) => `  ${term.padEnd(width)}  ${text}`).join("\n");
}

/** A program's arguments come last, behind `--`, as they may look like flags. */
const isArgv = ({ name }: Parameter): boolean => name === "ARGV";

function inOrder(parameters: Parameters): Parameter[] {
  const rank = (it: Parameter): number => (isArgv(it) ? 2 : Number(isFlag(it)));
  return Object.values(parameters).sort((a, b) => rank(a) - rank(b));
}

export function usageOf(name: string, parameters: Parameters): string {
  const terms = inOrder(parameters).map((it) => {
    if (isArgv(it)) return "[-- ARGV...]";
    return `${it.isOptional ? `[${termOf(it)}]` : termOf(it)}${it.repeats ? "..." : ""}`;
  });
  return ["Usage: dsec", name, ...terms].join(" ");
}

export function commandHelp({ name, description }: Summary, parameters: Parameters): string {
  const rows = inOrder(parameters).map(
    (it) => [it.alias ? `${it.alias}, ${termOf(it)}` : termOf(it), it.description] as const,
  );
  return [usageOf(name, parameters), description, table(rows)].join("\n\n").trimEnd();
}

export function groupHelp(commands: readonly Summary[]): string {
  return [
    "dsec: sandboxes, scheduling and overcommit for agentic RL.",
    table(commands.map(({ name, description }) => [`dsec ${name}`, description])),
    "Add --help to a command for its flags. dsec --version prints the version.",
  ].join("\n\n");
}
