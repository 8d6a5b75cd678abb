import { randomUUID } from "node:crypto";
import type { CallRequest, CallResult } from "./api/commands.ts";
import { type Clusters, createLookUp, startSomewhere } from "./clusters/spill.ts";
import { invalid } from "./error.ts";
import { type Abortable, toBytes } from "./options.ts";
import { type CommandResult, resultOf } from "./result.ts";

type CallFile = string | Uint8Array | { readonly data: string | Uint8Array; readonly mode: number };

/** Give one of `code`, `command` and `argv`. */
export interface CallOptions extends Omit<CallRequest, "files" | "stdin">, Abortable {
  /** By path, relative to `cwd`. They are written first. */
  readonly files?: Readonly<Record<string, CallFile>> | undefined;
  readonly stdin?: string | Uint8Array | undefined;
}

function encodeFile([path, file]: [string, CallFile]): object {
  const isPlain = typeof file === "string" || ArrayBuffer.isView(file);
  const { data, ...rest } = isPlain ? { data: file } : { ...file };
  return { ...rest, path, base64: toBytes(`files.${path}`, data).toString("base64") };
}

export function encodeInputs({ files, stdin }: Pick<CallOptions, "files" | "stdin">): object {
  if (files !== undefined && (typeof files !== "object" || Symbol.iterator in Object(files))) {
    throw invalid("files", "expected an object of contents by path");
  }
  return {
    files: files && Object.entries(files).map(encodeFile),
    stdin: stdin === undefined ? undefined : toBytes("stdin", stdin).toString("base64"),
  };
}

export async function callFunction(
  clusters: Clusters,
  { key, files, stdin, signal, ...rest }: CallOptions,
): Promise<CommandResult> {
  const json = { key: key ?? randomUUID(), ...rest, ...encodeInputs({ files, stdin }) };
  const [answer] = await startSomewhere<CallResult>(clusters, {
    method: "POST",
    path: "/calls",
    json,
    signal,
    lookUpPath: () => createLookUp(key),
    isTwinHarmless: false,
  });
  return resultOf(answer.sandbox, answer.end, answer.stdout, answer.stderr);
}
