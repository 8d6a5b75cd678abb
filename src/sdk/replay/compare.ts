import type { Output } from "../api/commands.ts";
import { type CommandResult, resultOf } from "../result.ts";
import type { EntryOf } from "./entry.ts";
import type { ReplayDifference } from "./types.ts";

export type Mismatch = Pick<ReplayDifference, "field" | "recorded" | "replayed">;

const bytesBefore = 40;
const bytesAfter = 120;

function excerpt(bytes: Uint8Array, at: number): string {
  const [start, end] = [Math.max(0, at - bytesBefore), at + bytesAfter];
  const text = Buffer.from(bytes.subarray(start, end)).toString();
  return `${start > 0 ? "..." : ""}${text}${end < bytes.length ? "..." : ""}`;
}

function compareStream(
  field: "stdout" | "stderr",
  recorded: CommandResult,
  replayed: CommandResult,
  { omittedBytes }: Output,
): Mismatch[] {
  const [old, fresh] = [recorded[`${field}Bytes`], replayed[`${field}Bytes`]];
  const [oldTotal, total] = [recorded[`${field}TotalBytes`], replayed[`${field}TotalBytes`]];
  // A result that lost its output to the log's limit still has its length.
  const isSameAsKept = (omittedBytes > 0 && old.length === 0) || Buffer.compare(old, fresh) === 0;
  if (isSameAsKept && oldTotal === total) return [];
  if (isSameAsKept || (omittedBytes > 0 && oldTotal !== total)) {
    return [{ field, recorded: `${oldTotal} bytes`, replayed: `${total} bytes` }];
  }
  let at = 0;
  while (old[at] === fresh[at]) at++;
  return [{ field, recorded: excerpt(old, at), replayed: excerpt(fresh, at) }];
}

export function compareResults(entry: EntryOf<"result">, replayed: CommandResult): Mismatch[] {
  const recorded = resultOf(entry.command, entry.end, entry.stdout, entry.stderr);
  const ends = (["outcome", "exitCode", "signal"] as const)
    .map((field) => ({ field, recorded: `${recorded[field]}`, replayed: `${replayed[field]}` }))
    .filter((it) => it.recorded !== it.replayed);
  return [
    ...ends,
    ...compareStream("stdout", recorded, replayed, entry.stdout),
    ...compareStream("stderr", recorded, replayed, entry.stderr),
  ];
}
