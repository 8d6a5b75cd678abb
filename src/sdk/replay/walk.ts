/** Carries out one sandbox's entries in a new one, in their order. */
import { setTimeout as sleep } from "node:timers/promises";
import type { TrajectoryEntry } from "../api/trajectories.ts";
import { RemoteCommand } from "../command.ts";
import { DsecError, hasCode } from "../error.ts";
import { segment, withQuery } from "../options.ts";
import type { Sandbox } from "../sandbox.ts";
import type { Transport } from "../transport.ts";
import { compareResults, type Mismatch } from "./compare.ts";
import { type Checked, type EntryOf, shown } from "./entry.ts";
import type { Plan } from "./plan.ts";
import type { ReplayDifference, ReplayOptions, ReplayReport } from "./types.ts";

interface Running {
  readonly step: number;
  readonly command: RemoteCommand;
  /** Its stdin so far. It rejects only for a fault of the platform. */
  writes: Promise<void>;
}

const maxListed = 100;
const defaultPatienceMs = 60_000;
const allowedSlowdown = 10;
const maxGapMs = 5000;
const writeWaitMs = 1000;
const maxTimerMs = 2 ** 31 - 1;
const timedTypes = [
  "command",
  "stdin",
  "resize",
  "kill",
  "write-file",
  "unpack",
  "change",
  "network",
  "input",
];

/** The sandbox's doing, and so a finding, where anything else is a failure of the replay. */
function isRefusal(error: unknown): error is DsecError {
  return error instanceof DsecError && !error.platformFault && error.code !== "unauthorized";
}

function unlessRefusal(error: unknown): void {
  if (!isRefusal(error)) throw error;
}

/** Null if `work` takes longer. It is then told to stop. */
async function within<T>(
  waitMs: number,
  outer: AbortSignal | undefined,
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T | null> {
  const over = new AbortController();
  const signal = outer ? AbortSignal.any([outer, over.signal]) : over.signal;
  const timer = sleep(Math.min(waitMs, maxTimerMs), null, { signal });
  return Promise.race([work(signal), timer]).finally(() => over.abort());
}

export class Walk {
  readonly #transport: Transport;
  readonly #box: Sandbox;
  readonly #path: string;
  readonly #plan: Plan;
  readonly #options: ReplayOptions;
  readonly #patienceMs: number;
  readonly #running = new Map<string, Running>();
  readonly #found = {
    ...{ lastStep: 0, compared: 0, differenceCount: 0, skippedCount: 0 },
    differences: [] as ReplayDifference[],
    skipped: [] as ReplayReport["skipped"][number][],
  };
  /** Recorded time since the last step that was carried out, and when that was done here. */
  #gapMs = 0;
  #doneAtMs = performance.now();

  constructor(transport: Transport, box: Sandbox, plan: Plan, options: ReplayOptions) {
    this.#transport = transport;
    this.#box = box;
    this.#path = `/sandboxes/${segment("id", box.id)}`;
    this.#plan = plan;
    this.#options = options;
    this.#patienceMs = options.patienceMs ?? defaultPatienceMs;
  }

  async through(
    entries: AsyncIterable<Checked>,
  ): Promise<Omit<ReplayReport, "original" | "sandbox" | "imageChanged">> {
    let lastAtMs: number | undefined;
    for await (const { heading, entry, unknown } of entries) {
      this.#options.signal?.throwIfAborted();
      const { step, type, atMs } = heading;
      this.#found.lastStep = step;
      if (type !== "resumed") this.#gapMs += Math.max(0, atMs - (lastAtMs ?? atMs));
      lastAtMs = atMs;
      if (unknown !== null) this.#skip(step, `this release of dsec does not know ${unknown}`);
      if (entry === null) continue;
      const isTimed = timedTypes.includes(type);
      if (isTimed) await this.#keepPace(type);
      try {
        await this.#carryOut(entry);
      } catch (error) {
        if (!isRefusal(error)) throw error;
        this.#differ(entry, { field: "request", recorded: "accepted", replayed: error.message });
        if (hasCode(error, "ended")) break;
      }
      if (isTimed || type === "result") [this.#gapMs, this.#doneAtMs] = [0, performance.now()];
    }
    for (const [id, { step }] of this.#running) {
      this.#skip(step, `the command ${id} has no result by this point, so it was not waited for`);
    }
    return this.#found;
  }

  /** A client may have waited for a running command's output, or the screen, which no log shows. */
  async #keepPace(type: string): Promise<void> {
    const { realTime, signal } = this.#options;
    if (!realTime && this.#running.size === 0 && type !== "input") return;
    const gapMs = Math.min(this.#gapMs, realTime ? maxTimerMs : maxGapMs);
    const leftMs = this.#doneAtMs + gapMs - performance.now();
    if (leftMs > 0) await sleep(leftMs, undefined, { signal });
  }

  async #carryOut(entry: TrajectoryEntry): Promise<unknown> {
    const { signal, offline, create } = this.#options;
    const running = "command" in entry ? this.#running.get(entry.command ?? "") : undefined;
    switch (entry.type) {
      case "command":
        return this.#start(entry);
      case "stdin":
        return running && this.#write(running, entry);
      // These are logged even if they fail, and the result shows whether they worked.
      case "resize":
        return running?.command.resize(entry.size).catch(unlessRefusal);
      case "kill":
        return running?.command.kill(entry.signal, signal).catch(unlessRefusal);
      case "result":
        return running && this.#finish(running, entry);
      case "write-file":
      case "unpack":
        return this.#upload(entry);
      case "change": {
        const call = { method: "POST", path: `${this.#path}/entries`, json: entry.request, signal };
        return this.#transport.send({ ...call, isOnce: entry.request.action === "move" });
      }
      case "network":
        return offline || create?.network
          ? this.#skip(entry.step, "the network was left as the options set it")
          : this.#box.setNetwork(entry.rules, { signal });
      case "input":
        return this.#box.screen.send(entry.actions);
      case "connect":
        return this.#skip(entry.step, `what was sent to port ${entry.port} is not recorded`);
      case "omitted":
        return entry.kind === "connect" && this.#skip(entry.step, "more connections follow");
      case "cut":
        return this.#skip(entry.step, `the log is cut here: ${entry.reason}`);
      default:
        // The rest change nothing in a sandbox.
        return undefined;
    }
  }

  async #start({ step, command: id, request }: EntryOf<"command">): Promise<void> {
    if (this.#plan.refused.has(step)) return this.#skip(step, `the command ${id} was refused`);
    const json = { ...request, key: id, lossless: undefined };
    const call = { method: "POST", path: `${this.#path}/commands?waitMs=0`, json };
    const begun = await within(
      this.#patienceMs + defaultPatienceMs,
      this.#options.signal,
      (signal) => this.#transport.json<object>({ ...call, signal }),
    );
    if (begun === null) throw new DsecError("conflict", "it did not start; is its shell busy?");
    const command = new RemoteCommand({ transport: this.#transport, sandboxPath: this.#path }, id);
    this.#running.set(id, { step, command, writes: Promise.resolve() });
  }

  async #write(running: Running, entry: EntryOf<"stdin">): Promise<void> {
    const { signal } = this.#options;
    const query = { offset: entry.offset ?? undefined, close: entry.closes || undefined };
    const path = withQuery(`${this.#path}/commands/${segment("key", entry.command)}/stdin`, query);
    const body = Buffer.from(entry.base64!, "base64");
    const call = { method: "POST", path, body, isOnce: entry.offset === null, signal };
    running.writes = running.writes.then(() => this.#transport.send(call).catch(unlessRefusal));
    // The command may take it only after a later step, or never.
    await within(writeWaitMs, signal, () => running.writes);
  }

  async #finish({ command, writes }: Running, entry: EntryOf<"result">): Promise<void> {
    const { step, end } = entry;
    const { signal } = this.#options;
    const kill = (): Promise<void> => command.kill(undefined, signal).catch(unlessRefusal);
    this.#running.delete(command.id);
    const isStopped = end.exitCode === null && ["stopped", "expired"].includes(end.outcome);
    if (isStopped || end.platformFault) {
      this.#skip(step, `the command ${command.id} was cut short (${end.outcome})`);
      return kill();
    }
    const waitMs = Math.max(0, end.durationMs) * allowedSlowdown + this.#patienceMs;
    const result = await within(waitMs, signal, (signal) => command.wait({ signal }));
    this.#found.compared++;
    if (result === null) {
      this.#differ(entry, { field: "outcome", recorded: end.outcome, replayed: "still running" });
      return kill();
    }
    if (result.platformFault) {
      const cause = result.reason ?? result.outcome;
      throw new DsecError("unavailable", `the platform failed step ${step} (${cause}); try again`);
    }
    await writes;
    for (const mismatch of compareResults(entry, result)) this.#differ(entry, mismatch);
  }

  #upload(entry: EntryOf<"write-file" | "unpack">): Promise<void> {
    const isFile = entry.type === "write-file";
    const mode = (isFile ? entry.mode : null) ?? undefined;
    const query = { path: entry.path, user: entry.user ?? undefined, owner: entry.owner, mode };
    return this.#transport.send({
      method: "PUT",
      path: withQuery(`${this.#path}/${isFile ? "file" : "archive"}`, query),
      headers: isFile ? {} : { "content-type": "application/x-tar" },
      body: Buffer.from(entry.base64!, "base64"),
      signal: this.#options.signal,
    });
  }

  #differ(entry: TrajectoryEntry, mismatch: Mismatch): void {
    if (this.#found.differenceCount++ >= maxListed) return;
    const command = "command" in entry ? entry.command : null;
    this.#found.differences.push({ step: entry.step, command, ...mismatch });
  }

  #skip(step: number, reason: string): void {
    if (this.#found.skippedCount++ < maxListed) {
      this.#found.skipped.push({ step, reason: shown(reason) });
    }
  }
}
