/** Lets a command that is written for `@effect/cli` stand in the table of commands. */
import * as CliConfig from "@effect/cli/CliConfig";
import * as Command from "@effect/cli/Command";
import type { HelpDoc } from "@effect/cli/HelpDoc";
import type { Span } from "@effect/cli/HelpDoc/Span";
import * as NodeFileSystem from "@effect/platform-node/NodeFileSystem";
import * as NodePath from "@effect/platform-node/NodePath";
import * as NodeTerminal from "@effect/platform-node/NodeTerminal";
import * as Effect from "effect/Effect";
import * as Layer from "effect/Layer";
import { runEffect } from "./run-effect.ts";
import { define, type Definition, type Parameter } from "./definition.ts";

const boilerplate = /^(A user-defined|A true or false|This (setting|option|argument) )/;

function textOf(span: Span): string {
  if (span._tag === "Sequence") return textOf(span.left) + textOf(span.right);
  return typeof span.value === "string" ? span.value : textOf(span.value);
}

function blocksOf(doc: HelpDoc): HelpDoc[] {
  return doc._tag === "Sequence" ? [...blocksOf(doc.left), ...blocksOf(doc.right)] : [doc];
}

/** It reads as the words that the library's parser is to see. */
function parameterOf([term, doc]: readonly [Span, HelpDoc]): Parameter<string[]> {
  const [name = "", value] = textOf(term)
    .replace(/[<>]|\.{3}$/g, "")
    .split(" ");
  const paragraphs = blocksOf(doc).flatMap((it) =>
    it._tag === "Paragraph" ? textOf(it.value) : [],
  );
  const isFlag = name.startsWith("-");
  return {
    name,
    value,
    isOptional: isFlag || paragraphs.includes("This setting is optional."),
    repeats: textOf(term).endsWith("..."),
    description: paragraphs.filter((it) => !boilerplate.test(it)).join(" "),
    read: (texts) =>
      texts.flatMap((it) => (isFlag ? [name, it || "true"] : it.replace(/^-./, "./$&"))),
  };
}

/** The library's type is invariant in what a command parses, so only this much of it is asked. */
export interface EffectCommand {
  readonly [Command.TypeId]: Command.TypeId;
}

export function fromEffectCommand(given: EffectCommand): Definition {
  const command = given as Command.Command<string, never, unknown, unknown>;
  const parameters = blocksOf(Command.getHelp(command, CliConfig.make({ showBuiltIns: false })))
    .flatMap((it) => (it._tag === "DescriptionList" ? it.definitions.map(parameterOf) : []))
    .sort((a, b) => Number(b.name.startsWith("-")) - Number(a.name.startsWith("-")));
  const services = Layer.mergeAll(NodeFileSystem.layer, NodePath.layer, NodeTerminal.layer);
  return define(Object.fromEntries(parameters.map((it) => [it.name, it])), (words) => {
    const args = ["node", "dsec", ...Object.values(words).flat()];
    const running = Command.run(command, { name: "dsec", version: "" })(args);
    return runEffect(Effect.provide(running, services));
  });
}
