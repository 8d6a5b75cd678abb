/** Finds the command that a line names, loads it alone, and reads its operands and flags. */
import { type Definition, type Parameter, type Parameters, refuse } from "./definition.ts";
import { commandHelp, groupHelp, isFlag, type Summary, usageOf } from "./help.ts";

export interface Entry extends Summary {
  load(): Promise<Definition>;
}

export type CommandLine =
  | { readonly print: string }
  | { readonly definition: Definition; readonly values: Record<string, unknown> };

const helpFlags = ["--help", "-h"];

async function unknown(kind: string, word: string, known: readonly string[]): Promise<string> {
  const { closestName } = await import("../config/suggest.ts");
  const bare = (name: string): string => name.replace(/^-+/, "");
  const near = closestName(bare(word), known.map(bare));
  const match = known.find((it) => bare(it) === near);
  const expected = known.length === 0 ? "expected none" : `expected ${known.join(", ")}`;
  return `unknown ${kind} ${word}; ${match === undefined ? expected : `did you mean ${match}?`}`;
}

function valueOf(flag: Parameter, inline: string | undefined, rest: string[]): string {
  if (flag.value === undefined) {
    return inline === undefined ? "" : refuse(`${flag.name} takes no value`);
  }
  const value = inline ?? rest.shift() ?? "";
  const isMissing = value === "" || (inline === undefined && value.startsWith("--"));
  return isMissing ? refuse(`${flag.name} needs a value: ${flag.value}`) : value;
}

async function readValues(
  command: string,
  parameters: Parameters,
  args: readonly string[],
): Promise<Record<string, unknown>> {
  const all = Object.values(parameters);
  const flags = all.filter(isFlag);
  const usage = usageOf(command, parameters);
  const given = new Map(all.map((it): [Parameter, string[]] => [it, []]));
  const rest = [...args];
  let operands: string[] = [];
  for (let arg = rest.shift(); arg !== undefined; arg = rest.shift()) {
    if (arg === "--") operands = operands.concat(rest.splice(0));
    else if (!/^-./.test(arg)) operands.push(arg);
    else {
      const [name = "", inline] = arg.split(/=(.*)/s);
      const flag = flags.find((it) => it.name === name || it.alias === name);
      if (flag === undefined) {
        const hint = "argv" in parameters ? "\nPut -- before the program and its flags." : "";
        const known = flags.map((it) => it.name);
        refuse((await unknown("flag", name, known)) + hint);
      }
      const count = given.get(flag)!.push(valueOf(flag, inline, rest));
      if (count > 1 && !flag.repeats) refuse(`${flag.name} is given twice`);
    }
  }
  for (const it of all)
    if (!isFlag(it)) given.set(it, operands.splice(0, it.repeats ? Infinity : 1));
  if (operands.length > 0) refuse(`unexpected argument ${operands[0]}\n${usage}`);
  const missing = all.find((it) => !it.isOptional && given.get(it)!.length === 0);
  if (missing !== undefined) refuse(`missing ${missing.name}\n${usage}`);
  return Object.fromEntries(
    Object.entries(parameters).map(([key, it]) => [key, it.read(given.get(it)!)]),
  );
}

/** Throws a `UsageError`. */
export async function readCommandLine(
  entries: readonly Entry[],
  version: string,
  args: readonly string[],
): Promise<CommandLine> {
  if (args[0] === "help") return readCommandLine(entries, version, [...args.slice(1), "--help"]);
  const wordsOf = ({ name }: Entry): string[] => name.split(" ");
  let candidates = entries;
  for (let depth = 0; ; depth++) {
    const entry = candidates.find((it) => wordsOf(it).length === depth);
    if (entry !== undefined) {
      const definition = await entry.load();
      const { parameters } = definition;
      const own = args.includes("--") ? args.slice(0, args.indexOf("--")) : args;
      if (own.some((it) => helpFlags.includes(it)))
        return { print: commandHelp(entry, parameters) };
      return { definition, values: await readValues(entry.name, parameters, args.slice(depth)) };
    }
    const word = args[depth];
    if (word === undefined || helpFlags.includes(word)) return { print: groupHelp(candidates) };
    if (word === "--version") return { print: version };
    const known = [...new Set(candidates.map((it) => wordsOf(it)[depth]!))];
    if (!known.includes(word)) refuse(await unknown("command", word, known));
    candidates = candidates.filter((it) => wordsOf(it)[depth] === word);
  }
}
