/** Follows a command's output to its end. */
import type { CommandEnd } from "../../../sdk/api/commands.ts";
import { heartbeatMs } from "../../../sdk/api/limits.ts";
import type { Reach } from "./patience.ts";

export type Told =
  | { readonly stream: "stdout" | "stderr"; readonly bytes: Buffer }
  | { readonly stream: null; readonly end: CommandEnd };

/** It stops without an end once nobody waits. A gap is told in the text, as E2B has no other way. */
export async function* outputOf(
  reach: Reach,
  command: string,
  start = { stdout: 0, stderr: 0 },
): AsyncGenerator<Told, void, undefined> {
  const from = { ...start };
  while (reach.isWanted()) {
    const wanted = { command, from: { ...from }, waitMs: heartbeatMs, resumes: false };
    const page = await reach.ask("readOutput", wanted);
    for (const stream of ["stdout", "stderr"] as const) {
      const { offset, bytes } = page[stream];
      const gap = `\n[... ${offset - from[stream]} bytes omitted ...]\n`;
      if (offset > from[stream]) yield { stream, bytes: Buffer.from(gap) };
      if (bytes.length > 0) yield { stream, bytes: Buffer.from(bytes) };
      from[stream] = offset + bytes.length;
    }
    if (page.end === null) continue;
    yield { stream: null, end: page.end };
    return;
  }
}

/**
 * E2B's images all have bash. Others get the shell that they have. A profile may set its own PATH,
 * so `path` is put before that. No variable carries it, since clients record the shell's variables.
 */
export function loginShell(hasBash: boolean, path: string, text: string): string[] {
  const restore = `PATH='${path.replaceAll("'", "'\\''")}':$PATH`;
  return [hasBash ? "/bin/bash" : "/bin/sh", "-l", "-c", `${restore}\n${text}`];
}
