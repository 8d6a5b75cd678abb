import { readFile, stat } from "node:fs/promises";
import { basename } from "node:path";
import { limits } from "../sdk/api/limits.ts";
import type { CallOptions } from "../sdk/call.ts";
import { Dsec } from "../sdk/client.ts";
import type { CommandResult } from "../sdk/result.ts";
import { define, flag, jsonFlag, refuse, repeated } from "./definition.ts";
import { passOn, printJson } from "./print.ts";
import { exitAs, readStdin, sayMissing } from "./relay.ts";
import { environmentInputs, programInputs } from "./sandbox-input.ts";

const inputs = {
  ...environmentInputs,
  code: flag("--code", "TEXT", "A program's source, in place of ARGV."),
  language: flag("--language", "NAME", "What runs --code: python, the default, node, bash or sh."),
  ...programInputs,
  files: repeated(flag("--file", "[PATH=]FILE", "Write a local file into the sandbox first.")),
  json: jsonFlag,
};

async function readCallFile(text: string): Promise<[string, { data: Buffer; mode: number }]> {
  const [, path = basename(text), file = text] = /^([^=]+)=(.*)$/s.exec(text) ?? [];
  try {
    const stats = await stat(file);
    if (stats.size > limits.jsonBodyBytes) throw new Error(`over ${limits.jsonBodyBytes} bytes`);
    return [path, { data: await readFile(file), mode: stats.mode & 0o777 }];
  } catch (error) {
    return refuse(`--file ${text}: ${(error as Error).message}`);
  }
}

export async function readCallFiles(texts: readonly string[]): Promise<CallOptions["files"]> {
  const byPath = new Map(await Promise.all(texts.map(readCallFile)));
  if (byPath.size < texts.length) refuse("--file gives two files the same path");
  return Object.fromEntries(byPath);
}

export async function relayResult(result: CommandResult, json: boolean): Promise<void> {
  if (json) printJson(result);
  for (const stream of json ? [] : (["stdout", "stderr"] as const)) {
    const bytes = result[`${stream}Bytes`];
    await passOn(process[stream], bytes);
    sayMissing(stream, result[`${stream}TotalBytes`] - bytes.length);
  }
  exitAs(result);
}

export const call = define(inputs, async ({ argv, language, files, stdin, json, ...options }) => {
  const programs = [argv[0], options.command, options.code].filter((it) => it !== undefined);
  if (programs.length !== 1) refuse("give one of -- ARGV..., --command TEXT and --code TEXT");
  const result = await new Dsec().call({
    ...options,
    argv: argv.length > 0 ? argv : undefined,
    language: language as CallOptions["language"],
    files: await readCallFiles(files),
    stdin: stdin ? await readStdin() : undefined,
  });
  await relayResult(result, json);
});
