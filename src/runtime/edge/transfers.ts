/** Files, folders, watches and port connections of one live sandbox. None outlives the daemon. */
import { limits } from "../../sdk/api/limits.ts";
import { type AgentResult, AgentRefusal, type Launch, type Program } from "../agent/session.ts";
import type { FileEvent } from "../link/file-calls.ts";
import type { Setup, TransferKind } from "../link/messages.ts";
import { fieldProblem, problem } from "../problem.ts";
import { ignore } from "../promises.ts";
import { nowMs } from "../time.ts";
import type { AgentLine } from "./agent-line.ts";
import { explainRefusal, launchOfTransfer, transferProblem } from "./launch.ts";
import type { Trajectory } from "./trajectory.ts";
import { isUpload, UploadRecord } from "./upload-record.ts";
import { Watch } from "./watch.ts";

const readWaitMs = 10_000;
const abandonedAfterMs = 120_000;
// Some clients ask only now and then.
const watchAbandonedAfterMs = 3_600_000;
const triedAgainWithinMs = 10_000;
const sigkill = 9;

export type Inquiry = Extract<Program, { readonly kind: "entries" }>;

interface Transfer {
  readonly launch: Launch;
  /** Why a read of the layers has failed since it began, if one has. */
  readonly layerFault: () => string | null;
  readonly result: Promise<AgentResult>;
  readonly upload: UploadRecord | null;
  watch?: Watch;
  isOver: boolean;
  stderrOffset: number;
  users: number;
  usedAtMs: number;
}

function failIf(layerFault: string | null): void {
  if (layerFault !== null) throw problem("internal", layerFault);
}

async function checkEnd({ launch, result, layerFault }: Transfer): Promise<void> {
  const { end, stderr } = await result;
  if (end.exitCode === 0) return;
  failIf(layerFault());
  if (end.cause === "exited") {
    throw transferProblem(launch.program, end.exitCode, Buffer.from(stderr.head).toString().trim());
  }
  throw end.cause === "oom"
    ? problem("sandbox-full", "the transfer was killed at the sandbox's limit on memory")
    : problem("conflict", "the transfer was killed inside the sandbox");
}

export class Transfers {
  private readonly line: AgentLine;
  private readonly setup: Setup;
  private readonly trajectory: Trajectory;
  /** Of the uploads under way. */
  private readonly keys = new Set<string | undefined>();
  private readonly layerFault: (sinceMs: number) => string | null;
  /**
   * Downloads that a layer failed half-way, by their program. A client sees only a broken answer,
   * and must hear the cause when it tries again, or it would blame the sandbox.
   */
  private readonly untold = new Map<string, { fault: string; untilMs: number }>();
  private readonly open = new Map<number, Transfer>();

  constructor(
    line: AgentLine,
    setup: Setup,
    trajectory: Trajectory,
    layerFault: Transfers["layerFault"],
  ) {
    this.trajectory = trajectory;
    this.line = line;
    this.setup = setup;
    this.layerFault = layerFault;
  }

  get isBusy(): boolean {
    return this.open.size > 0;
  }

  async start(what: TransferKind, user: string | null, key?: string): Promise<number> {
    if (key === undefined) return this.begin(what, user);
    // Sent again, it finds what the other one did.
    const taken = problem("unavailable", "another upload with this key was under way");
    if (this.keys.has(key)) throw taken;
    this.keys.add(key);
    try {
      if (await this.trajectory.log.findByKey(this.trajectory.serial, key)) throw taken;
      return await this.begin(what, user, key);
    } catch (error) {
      this.keys.delete(key);
      throw error;
    }
  }

  /** All that the program writes. */
  async inquire(what: Inquiry, user: string | null): Promise<Buffer> {
    const number = await this.begin(what, user);
    const pages: Uint8Array[] = [];
    try {
      for (let offset = 0; offset <= limits.listBytes;) {
        const { bytes, isOver } = await this.read(number, offset);
        pages.push(bytes);
        offset += bytes.length;
        if (isOver) return Buffer.concat(pages);
      }
      throw fieldProblem("path", `its list has over ${limits.listBytes} bytes`, "too-large");
    } finally {
      await this.close(number);
    }
  }

  async watch(path: string, isRecursive: boolean, user: string | null): Promise<number> {
    const words = [isRecursive ? "1" : "0"];
    const number = await this.begin({ kind: "entries", action: "watch", path, words }, user);
    this.open.get(number)!.watch = new Watch(this, number);
    return number;
  }

  readWatch(number: number, waits: boolean): Promise<FileEvent[]> {
    const watch = this.open.get(number)?.watch;
    return watch?.read(waits) ?? Promise.reject(problem("not-found", "the watch has ended"));
  }

  private async begin(
    what: TransferKind | Inquiry,
    user: string | null,
    key?: string,
  ): Promise<number> {
    const launch = launchOfTransfer(what, user, this.setup);
    this.tellUntold(launch);
    const layerFault = this.layerFault.bind(null, nowMs());
    const started = this.line.start(launch, () => Promise.resolve(true));
    const number = (await started.catch((error: unknown) => {
      if (error instanceof AgentRefusal) failIf(layerFault());
      throw explainRefusal(error, launch);
    }))!;
    const result = this.line.use((it) => it.collect(number));
    const transfer = {
      launch,
      layerFault,
      result,
      upload: isUpload(what) ? new UploadRecord(this.trajectory, what, user, key) : null,
      isOver: false,
      stderrOffset: 0,
      users: 0,
      usedAtMs: nowMs(),
    };
    result.then(() => (transfer.isOver = true), ignore);
    this.open.set(number, transfer);
    if (what.kind === "connect")
      await this.trajectory.noteOften({ type: "connect", port: what.port });
    else if (what.kind === "read-file" || what.kind === "pack")
      await this.trajectory.noteOften({ type: what.kind, path: what.path, user });
    return number;
  }

  read(number: number, offset: number): Promise<{ bytes: Uint8Array; isOver: boolean }> {
    return this.using(number, async (transfer) => {
      const from = { stdout: offset, stderr: transfer.stderrOffset };
      const { stdout, stderr, end } = await this.line.use((it) =>
        it.read(number, from, readWaitMs),
      );
      // That is only a message, which comes again with the result.
      transfer.stderrOffset = stderr.offset + stderr.bytes.length;
      if (stdout.offset !== offset)
        throw problem("conflict", "the reader was too slow, and missed bytes");
      if (end !== null && end.exitCode !== 0 && offset > 0) this.keepUntold(transfer);
      if (end !== null) await checkEnd(transfer);
      return { bytes: stdout.bytes, isOver: end !== null };
    });
  }

  /** The last write of a file or a folder resolves once all is in place. */
  write(number: number, offset: number, bytes: Uint8Array, closes: boolean): Promise<void> {
    return this.using(number, async (transfer) => {
      await transfer.upload?.add(offset, bytes);
      const hasEnded = await this.line
        .use((it) => it.write(number, offset, bytes, closes))
        .then(
          () => transfer.isOver,
          (error) => (error instanceof AgentRefusal ? true : Promise.reject(error as Error)),
        );
      if (hasEnded || (closes && transfer.launch.program.kind !== "connect"))
        await checkEnd(transfer);
      if (closes) await transfer.upload?.complete();
    });
  }

  async close(number: number): Promise<void> {
    const transfer = this.open.get(number);
    if (transfer === undefined) return;
    this.open.delete(number);
    try {
      if (!transfer.isOver) await this.line.use((it) => it.signal(number, sigkill));
      await transfer.result;
    } finally {
      this.keys.delete(transfer.upload?.key);
      await transfer.upload?.dropUnlessComplete();
    }
    await this.line.use((it) => it.acknowledge(number));
  }

  /** A client that stalls, or a gateway that died, must not hold the sandbox's slots for ever. */
  closeAbandoned(): void {
    for (const [key, { untilMs }] of this.untold) if (nowMs() > untilMs) this.untold.delete(key);
    for (const [number, { users, usedAtMs, watch }] of this.open) {
      const patienceMs = watch === undefined ? abandonedAfterMs : watchAbandonedAfterMs;
      if (users === 0 && nowMs() > usedAtMs + patienceMs) this.close(number).catch(ignore);
    }
  }

  private keepUntold({ launch, layerFault }: Transfer): void {
    const fault = layerFault();
    if (fault === null || launch.program.kind === "connect") return;
    this.untold.set(JSON.stringify(launch.program), {
      fault,
      untilMs: nowMs() + triedAgainWithinMs,
    });
  }

  private tellUntold({ program }: Launch): void {
    const key = JSON.stringify(program);
    const fault = this.untold.get(key)?.fault ?? null;
    this.untold.delete(key);
    failIf(fault);
  }

  private async using<A>(number: number, task: (transfer: Transfer) => Promise<A>): Promise<A> {
    const transfer = this.open.get(number);
    if (transfer === undefined) throw problem("conflict", "the transfer stalled, and was closed");
    transfer.users++;
    try {
      return await task(transfer);
    } finally {
      transfer.users--;
      transfer.usedAtMs = nowMs();
    }
  }
}
