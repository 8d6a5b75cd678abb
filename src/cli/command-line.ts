/**
 * Checks a command line before the parser sees it. The parser takes an unknown flag for an
 * argument, suggests nothing, and cannot read `--set=a=1`.
 */
import { closestName } from "../config/suggest.ts";
import { InputError } from "../core/errors.ts";
import { commandHelp, groupHelp, type Manual, usageOf } from "./help.ts";

export type CommandLine = { readonly print: string } | { readonly run: readonly string[] };

const helpFlags = ["--help", "-h"];

function refuse(message: string): never {
  throw new InputError({ message });
}

function refuseUnknown(kind: string, word: string, known: readonly string[]): never {
  const bare = (name: string): string => name.replace(/^-+/, "");
  const near = closestName(bare(word), known.map(bare));
  const match = known.find((it) => bare(it) === near);
  const hint = match === undefined ? `expected ${known.join(", ")}` : `did you mean ${match}?`;
  return refuse(`unknown ${kind} ${word}; ${hint}`);
}

function checkOperands(manual: Manual, given: readonly string[]): void {
  const extra = given[manual.operands.length];
  if (extra !== undefined) refuse(`unexpected argument ${extra}\n${usageOf(manual)}`);
  const missing = manual.operands[given.length];
  if (missing?.isOptional === false) refuse(`missing ${missing.name}\n${usageOf(manual)}`);
}

/** Each flag with its value after it, and then the operands. */
function tidy(manual: Manual, args: readonly string[]): string[] {
  const rest = [...args];
  const flags = new Map<string, string[]>();
  const operands: string[] = [];
  for (let arg = rest.shift(); arg !== undefined; arg = rest.shift()) {
    if (arg === "--") {
      operands.push(...rest.splice(0).map((it) => (/^-./.test(it) ? `./${it}` : it)));
    } else if (!/^-./.test(arg)) {
      operands.push(arg);
    } else {
      const [name = "", inline] = arg.split(/=(.*)/s);
      const known = manual.flags.map((it) => it.name);
      const flag = manual.flags[known.indexOf(name)] ?? refuseUnknown("flag", name, known);
      if (flag.value === undefined && inline !== undefined) refuse(`${name} takes no value`);
      const value = flag.value === undefined ? "true" : (inline ?? rest.shift() ?? "");
      if (value === "" || value.startsWith("--")) refuse(`${name} needs a value: ${flag.value}`);
      if (flags.has(name) && !flag.repeats) refuse(`${name} is given twice`);
      flags.set(name, [...(flags.get(name) ?? []), name, value]);
    }
  }
  checkOperands(manual, operands);
  return [...[...flags.values()].flat(), ...operands];
}

/** Throws an `InputError`. */
export function readCommandLine(
  manuals: readonly Manual[],
  version: string,
  args: readonly string[],
): CommandLine {
  if (args[0] === "help") return readCommandLine(manuals, version, [...args.slice(1), "--help"]);
  let candidates = manuals;
  for (let depth = 0; ; depth++) {
    const manual = candidates.find(({ words }) => words.length === depth);
    if (manual !== undefined) {
      if (args.some((it) => helpFlags.includes(it))) return { print: commandHelp(manual) };
      return { run: [...manual.words, ...tidy(manual, args.slice(depth))] };
    }
    const word = args[depth];
    if (word === undefined || helpFlags.includes(word)) return { print: groupHelp(candidates) };
    if (word === "--version") return { print: version };
    const known = [...new Set(candidates.map(({ words }) => words[depth]!))];
    if (!known.includes(word)) refuseUnknown("command", word, known);
    candidates = candidates.filter(({ words }) => words[depth] === word);
  }
}
