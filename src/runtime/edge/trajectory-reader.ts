/** Reads a trajectory a page at a time. It reads the same from a live sandbox and an ended one. */
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { isPlatformFault } from "../../core/model.ts";
import type { CreateRequest } from "../../sdk/api/sandboxes.ts";
import { type TrajectoryEntry, trajectoryFormat } from "../../sdk/api/trajectories.ts";
import { recordsToTar } from "../agent/record-tars.ts";
import { formatId } from "../link/ids.ts";
import type { Setup } from "../link/messages.ts";
import { problem } from "../problem.ts";
import type { Journal } from "./journal.ts";
import { infoOf, type SandboxRecord } from "./record.ts";
import { findFinished, infoOfCommand } from "./results.ts";
import { bodyOf } from "./step-log.ts";
import type { StepRow } from "./tables.ts";

/** An entry without its place in the order. */
type Told = TrajectoryEntry extends infer Entry
  ? Entry extends TrajectoryEntry
    ? Omit<Entry, "sandbox" | "step">
    : never
  : never;

const entriesPerPage = 200;
const bytesPerPage = 2 ** 20;

function requestOf(record: SandboxRecord): CreateRequest {
  const { image, layers, backend, cpu, memoryMiB, diskMiB, pids, ...info } = infoOf(
    record,
    "ended",
  );
  const { setuid, tracing, privileged, labels, job, priority, qos, ttlMs, idleTtlMs } = info;
  const { env, cwd, user, network, protect } = record.setup;
  return {
    ...{ image, layers, backend, cpu, memoryMiB, diskMiB, pids, env, cwd, user, network, protect },
    ...{
      setuid,
      tracing,
      privileged,
      labels,
      job: job || undefined,
      priority,
      qos,
      ttlMs,
      onTtl: info.onTtl === "pause" ? info.onTtl : undefined,
      idleTtlMs,
    },
  };
}

function digestsOf(root: Setup["root"]): string[] {
  if ("layers" in root) return root.layers.map(({ digest }) => digest);
  return ["disk" in root ? root.disk.digest : root.engineImage];
}

function creationOf(record: SandboxRecord): Told {
  const { root, secrets = {} } = record.setup;
  return {
    atMs: record.createdAtMs,
    type: "created",
    format: trajectoryFormat,
    request: requestOf(record),
    secrets: Object.keys(secrets),
    digests: digestsOf(root),
  };
}

export class TrajectoryReader {
  private readonly journal: Journal;
  private readonly record: SandboxRecord;

  constructor(journal: Journal, record: SandboxRecord) {
    this.journal = journal;
    this.record = record;
  }

  /** Empty at the end. `isOver` says that nothing will be added. */
  async page(fromStep: number, isOver: boolean): Promise<TrajectoryEntry[]> {
    const sandbox = formatId(this.record.id);
    const entries: TrajectoryEntry[] = [];
    let bytes = 0;
    for await (const told of this.from(fromStep, isOver)) {
      entries.push({ sandbox, step: fromStep + entries.length, ...told });
      bytes += JSON.stringify(told).length;
      if (entries.length >= entriesPerPage || bytes >= bytesPerPage) break;
    }
    return entries;
  }

  private async *from(fromStep: number, isOver: boolean): AsyncGenerator<Told> {
    const { journal, record } = this;
    const { serial } = record.id;
    if (fromStep === 0) yield creationOf(record);
    for (let step = Math.max(1, fromStep); ; step++) {
      const row = await journal.steps.at(serial, step);
      if (row === undefined) break;
      yield await this.tell(row);
    }
    if (!isOver) return;
    const { atMs, outcome, reason } = record.end!;
    const { steps } = await journal.steps.measure(serial);
    // A log that is dropped for its age while it is read must not pass for a whole one.
    if (steps + 1 < fromStep && (await journal.find(serial)) === null) throw this.forgotten();
    const last: Told[] = [];
    // Their sandbox was lost with the daemon, so no result was ever stored.
    for (const { id } of await journal.commands.unfinished(serial)) {
      last.push(await this.resultOf(id, atMs));
    }
    last.push({ atMs, type: "ended", outcome, reason, platformFault: isPlatformFault(outcome) });
    yield* last.slice(Math.max(0, fromStep - steps - 1));
  }

  private async tell(row: StepRow): Promise<Told> {
    const [body, atMs] = [bodyOf(row), row.at_ms];
    if (body.type === "result") return this.resultOf(body.command, atMs);
    if (!("sha256" in body)) return { atMs, ...body };
    let content = await this.journal.steps.contentOf(row);
    if (content !== null && body.type === "unpack") {
      content = await buffer(recordsToTar(Readable.from([content])));
    }
    return { atMs, ...body, base64: content?.toString("base64") ?? null };
  }

  private async resultOf(command: string, atMs: number): Promise<Told> {
    const finished = await findFinished(this.journal.commands, this.record, command);
    if (finished === null) throw this.forgotten();
    const { end, stdout, stderr } = infoOfCommand(finished.header, finished.result);
    return { atMs, type: "result", command, end: end!, stdout: stdout!, stderr: stderr! };
  }

  private forgotten(): Error {
    return problem("not-found", `the record of ${formatId(this.record.id)} has been dropped`);
  }
}
