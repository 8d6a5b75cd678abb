/** A finished command, as the API shows it. It reads the same from a live sandbox and an ended one. */
import type { CommandInfo, CommandSummary, Output } from "../../sdk/api/commands.ts";
import type { Chunk, KeptOutput, Offsets } from "../agent/session.ts";
import { fieldProblem, problem, type ProblemError, quoted } from "../problem.ts";
import type { CommandHeader, CommandLog, CommandResult } from "./command-log.ts";
import { endWithSandbox } from "./launch.ts";
import type { SandboxRecord } from "./record.ts";

export interface Finished {
  readonly header: CommandHeader;
  readonly result: CommandResult;
}

export interface Page {
  readonly stdout: Chunk;
  readonly stderr: Chunk;
  readonly end: CommandResult["end"] | null;
}

const maxListed = 1000;
const nothing: KeptOutput = { head: new Uint8Array(), tail: new Uint8Array(), totalBytes: 0 };

export const noOutput = { stdout: nothing, stderr: nothing };

export function noSuchCommand(id: string): ProblemError {
  return problem("not-found", `the sandbox has no command ${quoted(id)}`);
}

export function checkSameRequest(header: CommandHeader, fingerprint: string): void {
  if (header.fingerprint === fingerprint) return;
  const cause = `${quoted(header.id)} was used for another command: ${quoted(header.summary)}`;
  throw fieldProblem("key", cause, "conflict");
}

export function withStall(end: CommandResult["end"], stalledMs: number): CommandResult["end"] {
  return stalledMs > 0 ? { ...end, stalledMs } : end;
}

/** Root in a full VM can edit the guest's own services, which run outside the guards. */
export function withTrust(
  end: CommandResult["end"],
  { setup, spec }: SandboxRecord,
): CommandResult["end"] {
  return setup.isPrivileged === true || spec.backend === "vm" ? { ...end, untrusted: true } : end;
}

/** Null while the sandbox lives. */
export function cutShort(
  sandbox: SandboxRecord,
  { startedAtMs, stalledBeforeMs }: CommandHeader,
): CommandResult["end"] | null {
  const { end, pausedAtMs, stalledMs } = sandbox;
  if (end === null) return null;
  const ownStallMs = stalledMs - stalledBeforeMs + end.atMs - (pausedAtMs ?? end.atMs);
  const durationMs = Math.max(0, end.atMs - startedAtMs - ownStallMs);
  return withTrust(withStall(endWithSandbox(end.outcome, durationMs), ownStallMs), sandbox);
}

export async function findFinished(
  log: CommandLog,
  sandbox: SandboxRecord,
  id: string,
): Promise<Finished | null> {
  const found = await log.find(sandbox.id.serial, id);
  if (found === null) return null;
  const { header, result } = found;
  if (result !== null) return { header, result };
  const end = cutShort(sandbox, header);
  if (end === null) throw problem("unavailable", `command ${quoted(id)} is not yet recorded`);
  return { header, result: { end, ...noOutput } };
}

function summaryOf({ id, summary, startedAtMs }: CommandHeader): Omit<CommandSummary, "end"> {
  return { id, summary, startedAtMs };
}

export async function listCommands(
  log: CommandLog,
  sandbox: SandboxRecord,
): Promise<CommandSummary[]> {
  const rows = await log.newest(sandbox.id.serial, maxListed);
  return rows.map(({ header, end }) => ({
    ...summaryOf(header),
    end: end ?? cutShort(sandbox, header),
  }));
}

function outputOf({ head, tail, totalBytes }: KeptOutput): Output {
  const omittedBytes = totalBytes - head.length - tail.length;
  const base64 = Buffer.concat([head, tail]).toString("base64");
  return { base64, totalBytes, omittedBytes, omittedAt: omittedBytes > 0 ? head.length : 0 };
}

export function infoOfCommand(
  header: CommandHeader,
  result: CommandResult | undefined,
): CommandInfo {
  if (result === undefined) return { ...summaryOf(header), end: null, stdout: null, stderr: null };
  const { end, stdout, stderr } = result;
  return { ...summaryOf(header), end, stdout: outputOf(stdout), stderr: outputOf(stderr) };
}

function chunkOf({ head, tail, totalBytes }: KeptOutput, offset: number): Chunk {
  if (offset < head.length) return { offset, bytes: head.subarray(offset) };
  const tailAt = totalBytes - tail.length;
  const from = Math.max(offset, tailAt);
  return { offset: from, bytes: tail.subarray(from - tailAt) };
}

export function emptyPage({ stdout, stderr }: Offsets): Page {
  const bytes = nothing.head;
  return { stdout: { offset: stdout, bytes }, stderr: { offset: stderr, bytes }, end: null };
}

export function pageOf(result: CommandResult, from: Offsets): Page {
  const stdout = chunkOf(result.stdout, from.stdout);
  const stderr = chunkOf(result.stderr, from.stderr);
  const isLast =
    stdout.offset + stdout.bytes.length >= result.stdout.totalBytes &&
    stderr.offset + stderr.bytes.length >= result.stderr.totalBytes;
  return { stdout, stderr, end: isLast ? result.end : null };
}
