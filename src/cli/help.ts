/** Help in a few plain lines. The parser's own is long, and coloured even in a pipe. */
import * as CliConfig from "@effect/cli/CliConfig";
import * as Command from "@effect/cli/Command";
import type { HelpDoc } from "@effect/cli/HelpDoc";
import type { Span } from "@effect/cli/HelpDoc/Span";

export interface Parameter {
  /** `--seed` or `SCENARIO`. */
  readonly name: string;
  /** What a flag takes, if anything. */
  readonly value: string | undefined;
  readonly isOptional: boolean;
  readonly repeats: boolean;
  readonly description: string;
}

/** A command that does something, as opposed to a group of commands. */
export interface Manual {
  /** What follows `dsec`, such as `trace stats`. */
  readonly words: readonly string[];
  readonly description: string;
  readonly operands: readonly Parameter[];
  readonly flags: readonly Parameter[];
}

const boilerplate = /^(A user-defined|A true or false|This (setting|option|argument) )/;

function textOf(span: Span): string {
  if (span._tag === "Sequence") return textOf(span.left) + textOf(span.right);
  return typeof span.value === "string" ? span.value : textOf(span.value);
}

function blocksOf(doc: HelpDoc): HelpDoc[] {
  return doc._tag === "Sequence" ? [...blocksOf(doc.left), ...blocksOf(doc.right)] : [doc];
}

function paragraphsOf(doc: HelpDoc): string[] {
  return blocksOf(doc).flatMap((it) => (it._tag === "Paragraph" ? [textOf(it.value)] : []));
}

function parameterOf([term, doc]: readonly [Span, HelpDoc]): Parameter {
  const [name = "", value] = textOf(term)
    .replace(/[<>]|\.{3}$/g, "")
    .split(" ");
  const paragraphs = paragraphsOf(doc);
  return {
    name,
    value,
    isOptional: name.startsWith("-") || paragraphs.includes("This setting is optional."),
    repeats: textOf(term).endsWith("..."),
    description: paragraphs.filter((it) => !boilerplate.test(it)).join(" "),
  };
}

export function manualOf<Name extends string, R, E, A>(
  command: Command.Command<Name, R, E, A>,
  group: readonly string[] = [],
): Manual {
  const doc = Command.getHelp(command, CliConfig.make({ showBuiltIns: false }));
  const parameters = blocksOf(doc).flatMap((it) =>
    it._tag === "DescriptionList" ? it.definitions.map(parameterOf) : [],
  );
  return {
    words: [...group, ...Command.getNames(command)],
    description: paragraphsOf(doc).join(" "),
    operands: parameters.filter(({ name }) => !name.startsWith("-")),
    flags: parameters.filter(({ name }) => name.startsWith("-")),
  };
}

function termOf({ name, value }: Parameter): string {
  return value === undefined ? name : `${name} ${value}`;
}

function table(rows: readonly (readonly [term: string, text: string])[]): string {
  const width = Math.max(...rows.map(([term]) => term.length));
  return rows.map(([term, text]) => `  ${term.padEnd(width)}  ${text}`).join("\n");
}

export function usageOf({ words, operands, flags }: Manual): string {
  const terms = [...operands, ...flags].map((it) =>
    it.isOptional ? `[${termOf(it)}]${it.repeats ? "..." : ""}` : termOf(it),
  );
  return ["Usage: dsec", ...words, ...terms].join(" ");
}

export function commandHelp(manual: Manual): string {
  const rows = [...manual.operands, ...manual.flags].map(
    (it) => [termOf(it), it.description] as const,
  );
  return [usageOf(manual), manual.description, table(rows)].join("\n\n");
}

export function groupHelp(manuals: readonly Manual[]): string {
  return [
    "dsec: sandbox scheduling and overcommit for agentic RL.",
    table(manuals.map(({ words, description }) => [`dsec ${words.join(" ")}`, description])),
    "Add --help to a command for its flags. dsec --version prints the version.",
  ].join("\n\n");
}
