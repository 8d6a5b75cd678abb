/** Settles a command that has ended: whose fault its end was, and its result in the journal. */
import { setTimeout as sleep } from "node:timers/promises";
import type { CommandEnd } from "../../sdk/api/commands.ts";
import { hasOwnKernel } from "../link/messages.ts";
import { messageOf, type Warn } from "../problem.ts";
import type { CommandHeader, CommandLog, CommandResult } from "./command-log.ts";
import type { SandboxRecord } from "./record.ts";

const maxOutputBytesPerSandbox = 128 * 2 ** 20;
const journalRetryMs = 2000;

export interface SettlingContext {
  readonly sandbox: SandboxRecord;
  readonly log: CommandLog;
  readonly warn: Warn;
  readonly isDiskFull: () => boolean;
  /** Why a read of the sandbox's layers has failed since then, if one has. */
  readonly layerFault: (sinceMs: number) => string | null;
}

export function blame(
  end: CommandEnd,
  { startedAtMs }: CommandHeader,
  context: SettlingContext,
): CommandEnd {
  // Whatever its exit code: a program may well shrug off a file that it cannot read.
  const reason = context.layerFault(startedAtMs);
  if (reason !== null) return { ...end, outcome: "failed", platformFault: true, reason };
  if (end.platformFault && hasOwnKernel(context.sandbox.spec.backend)) {
    // A guest's memory is all its own, and a task with root there could have the agent say anything.
    return { ...end, outcome: "oom", platformFault: false };
  }
  if (end.exitCode === 0 || !context.isDiskFull()) return end;
  // A write within the sandbox's own limit has then failed, which is not the task's doing.
  return { ...end, outcome: "evicted", platformFault: true, reason: "the node's disk is full" };
}

/** On a full disk it keeps trying, for as long as the agent holds the result. */
export async function storeResult(
  { id }: CommandHeader,
  result: CommandResult,
  { sandbox, log, warn }: SettlingContext,
): Promise<void> {
  const { serial } = sandbox.id;
  for (const { head, tail } of [result.stdout, result.stderr]) {
    sandbox.outputBytes += head.length + tail.length;
  }
  for (let tries = 0; tries === 0 || sandbox.end === null; tries++) {
    try {
      await log.finish(serial, id, result);
      if (sandbox.outputBytes <= maxOutputBytesPerSandbox) return;
      sandbox.outputBytes = await log.trim(serial, maxOutputBytesPerSandbox / 2);
      return;
    } catch (error) {
      if (tries === 0) warn(`cannot journal a command's result: ${messageOf(error)}`);
      await sleep(journalRetryMs);
    }
  }
}
