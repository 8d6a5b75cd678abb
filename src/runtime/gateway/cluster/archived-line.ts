/** Answers for a sandbox whose edge no longer can, as the edge does for one that has ended. */
import type { CommandInfo, CommandSummary, Output } from "../../../sdk/api/commands.ts";
import type { SandboxInfo } from "../../../sdk/api/sandboxes.ts";
import type { TrajectoryEntry } from "../../../sdk/api/trajectories.ts";
import { fingerprintOf } from "../../fingerprint.ts";
import { StoreFault } from "../../layers/types.ts";
import { formatId, noSuchSandbox } from "../../link/ids.ts";
import type { Line } from "../../link/link.ts";
import type { edgeCalls, Target } from "../../link/messages.ts";
import { fieldProblem, problem, ProblemError, quoted } from "../../problem.ts";
import type { Archive } from "./archive.ts";
import { type ArchivedLog, type EntryOf, lostEnd, noOutput } from "./archived-log.ts";

type Calls = typeof edgeCalls;
type Answers = {
  readonly [Name in keyof Calls]?: (
    request: Calls[Name]["request"]["Type"],
  ) => Promise<Calls[Name]["reply"]["Type"]>;
};

const bytesPerPage = 4 * 2 ** 20;
const summaryLength = 200;
const maxListed = 1000;

function endedProblem({ id, outcome, reason }: SandboxInfo): ProblemError {
  const message = `sandbox ${id} has ended (${outcome}): ${reason}`;
  return new ProblemError({ code: "ended", message, outcome: outcome! });
}

function summaryOf({ command: id, request, atMs }: EntryOf<"command">): CommandSummary {
  const summary = (request?.command ?? request?.argv?.join(" ") ?? "").slice(0, summaryLength);
  return { id, summary, startedAtMs: atMs, end: null };
}

function infoOf(begun: EntryOf<"command">, result: EntryOf<"result">): CommandInfo {
  return { ...summaryOf(begun), end: result.end, stdout: result.stdout, stderr: result.stderr };
}

/** The head, or else the tail, from this offset on. */
function chunkOf(output: Output, from: number): { offset: number; bytes: Buffer } {
  const { omittedAt, omittedBytes } = output;
  const kept = Buffer.from(output.base64, "base64");
  if (from < omittedAt) return { offset: from, bytes: kept.subarray(from, omittedAt) };
  const offset = Math.max(from, omittedAt + omittedBytes);
  return { offset, bytes: kept.subarray(offset - omittedBytes) };
}

async function readPage(log: ArchivedLog, fromStep: number): Promise<TrajectoryEntry[]> {
  const page: TrajectoryEntry[] = [];
  let bytes = 0;
  for await (const entry of log.from(fromStep)) {
    page.push(entry);
    if ((bytes += JSON.stringify(entry).length) >= bytesPerPage) break;
  }
  return page;
}

async function listCommands(log: ArchivedLog): Promise<CommandSummary[]> {
  const commands = new Map<string, CommandSummary>();
  for await (const entry of log.from(0)) {
    if (entry.type === "command") commands.set(entry.command, summaryOf(entry));
    if (entry.type === "refused") commands.delete(entry.command);
    const begun = entry.type === "result" && commands.get(entry.command);
    if (begun) commands.set(begun.id, { ...begun, end: entry.end });
  }
  return [...commands.values()].slice(-maxListed);
}

function answersFor(info: SandboxInfo, open: () => Promise<ArchivedLog>): Answers {
  const inspect = (): Promise<SandboxInfo> => Promise.resolve(info);
  /** It may have begun in what is missing, and whoever waits for it must get an outcome. */
  const awaitCommand = async (id: string): Promise<CommandInfo> => {
    let end = lostEnd;
    try {
      const log = await open();
      const found = await log.findCommand(id);
      if (found !== null) return infoOf(...found);
      if (await log.isWhole())
        throw problem("not-found", `the sandbox has no command ${quoted(id)}`);
    } catch (error) {
      if (!(error instanceof StoreFault) || error.kind === "unreachable") throw error;
      end = { ...lostEnd, reason: error.message };
    }
    const outputs = { stdout: noOutput, stderr: noOutput };
    return { id, summary: "", startedAtMs: info.endedAtMs!, end, ...outputs };
  };
  return {
    ...{ awaitReady: inspect, inspect, remove: inspect },
    readTrajectory: async ({ fromStep }) => readPage(await open(), fromStep),
    listCommands: async () => listCommands(await open()),
    wait: ({ command }) => awaitCommand(command),
    async run({ command, request }) {
      const found = await (await open()).findCommand(command);
      if (found === null) throw endedProblem(info);
      const [recorded, result] = [found[0].request, infoOf(...found)];
      const given = { ...request, key: undefined, lossless: undefined };
      if (recorded === null || fingerprintOf(recorded) === fingerprintOf(given)) return result;
      const cause = `${quoted(command)} was used for another command: ${quoted(result.summary)}`;
      throw fieldProblem("key", cause, "conflict");
    },
    async readOutput({ command, from }) {
      const result = await awaitCommand(command);
      const stdout = chunkOf(result.stdout!, from.stdout);
      const stderr = chunkOf(result.stderr!, from.stderr);
      const isLast =
        stdout.offset + stdout.bytes.length >= result.stdout!.totalBytes &&
        stderr.offset + stderr.bytes.length >= result.stderr!.totalBytes;
      return { stdout, stderr, end: isLast ? result.end : null };
    },
  };
}

export function archivedLine(archive: Archive): Line {
  return {
    async ask(name, request) {
      const target = request as Target;
      const archived = await archive.find(target);
      if (archived === undefined) throw noSuchSandbox(formatId(target.sandbox));
      if (archived.info.state !== "ended") {
        throw problem("unavailable", `the end of ${archived.info.id} is on its way to the archive`);
      }
      const answer = answersFor(archived.info, () => archive.logs.open(archived))[name];
      if (answer === undefined) throw endedProblem(archived.info);
      return answer(request);
    },
  };
}
