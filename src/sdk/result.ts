import type { Outcome } from "../core/model.ts";
import type { CommandEnd, Output } from "./api/commands.ts";

export interface CommandResult {
  /** The command's id, or for a function call its sandbox's. */
  readonly id: string;
  /** If the sandbox ended under the command, the sandbox's outcome. */
  readonly outcome: Outcome;
  /** As a shell would give it: 128 and the number for a signal. Null if the sandbox ended. */
  readonly exitCode: number | null;
  readonly signal: string | null;
  /** True if the platform failed the task. Run the episode again; do not score it. */
  readonly platformFault: boolean;
  /** How it did, if the sandbox lives on. */
  readonly reason?: string | undefined;
  /** Set in a full VM or a privileged sandbox, where the task may have forged it. Take no reward. */
  readonly untrusted?: true | undefined;
  /** Without its time in pauses. */
  readonly durationMs: number;
  /** That time, if there was any. */
  readonly stalledMs?: number | undefined;
  /** As UTF-8, with replacement. Where bytes were not kept, a line says how many. */
  readonly stdout: string;
  readonly stderr: string;
  /** The bytes that were kept, with nothing added. */
  readonly stdoutBytes: Uint8Array;
  readonly stderrBytes: Uint8Array;
  /** All that the command wrote, kept or not. */
  readonly stdoutTotalBytes: number;
  readonly stderrTotalBytes: number;
  /** Whether either stream lost its middle to `maxOutputBytes`. */
  readonly truncated: boolean;
}

function textOf(bytes: Buffer, { omittedAt, omittedBytes }: Output): string {
  if (omittedBytes === 0) return bytes.toString();
  const [head, tail] = [bytes.toString("utf8", 0, omittedAt), bytes.toString("utf8", omittedAt)];
  const lineEnd = head === "" || head.endsWith("\n") ? "" : "\n";
  return `${head}${lineEnd}[... ${omittedBytes} bytes omitted ...]\n${tail}`;
}

/** Logs and JSON show the text, rather than "[Getter]" and a list of numbers. */
function readable(this: CommandResult): object {
  return Object.fromEntries(Object.entries(this).filter(([, it]) => !ArrayBuffer.isView(it)));
}

const readableForms = {
  toJSON: { value: readable },
  [Symbol.for("nodejs.util.inspect.custom")]: { value: readable },
};

export function resultOf(id: string, end: CommandEnd, out: Output, err: Output): CommandResult {
  const stdoutBytes = Buffer.from(out.base64, "base64");
  const stderrBytes = Buffer.from(err.base64, "base64");
  // The getters must not keep the base64 alive.
  const [outCut, errCut] = [out, err].map((it) => ({ ...it, base64: "" })) as [Output, Output];
  let stdout: string | undefined;
  let stderr: string | undefined;
  const result: CommandResult = {
    id,
    ...end,
    get stdout() {
      return (stdout ??= textOf(stdoutBytes, outCut));
    },
    get stderr() {
      return (stderr ??= textOf(stderrBytes, errCut));
    },
    stdoutBytes,
    stderrBytes,
    stdoutTotalBytes: out.totalBytes,
    stderrTotalBytes: err.totalBytes,
    truncated: out.omittedBytes + err.omittedBytes > 0,
  };
  return Object.defineProperties(result, readableForms);
}
