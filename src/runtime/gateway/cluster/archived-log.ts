/** Reads an ended sandbox's trajectory from the shipments that hold it, and closes one that is cut. */
import type { CommandEnd, Output } from "../../../sdk/api/commands.ts";
import type { SandboxInfo } from "../../../sdk/api/sandboxes.ts";
import type { TrajectoryEntry } from "../../../sdk/api/trajectories.ts";
import type { ObjectSource } from "../../layers/store/objects.ts";
import { StoreFault } from "../../layers/types.ts";
import { markOf, type Part, type PartHeader, readMember } from "../../link/shipments.ts";
import { ProblemError } from "../../problem.ts";

export type EntryOf<Type> = Extract<TrajectoryEntry, { readonly type: Type }>;

export const noOutput: Output = { base64: "", totalBytes: 0, omittedBytes: 0, omittedAt: 0 };
export const lostEnd: CommandEnd = {
  ...{ outcome: "lost", exitCode: null, signal: null },
  ...{ platformFault: true, durationMs: 0 },
};

const mostReadsAtOnce = 8;

export interface LogPlace {
  readonly info: SandboxInfo;
  /** Null if no part of it is kept. */
  readonly lastPart: Part | null;
  /** Earlier shipments have been removed. */
  readonly oldestShipment: number;
}

/** For one request. */
export class ArchivedLog {
  private readonly objects: ObjectSource;
  private readonly place: LogPlace;
  /** Its newest, as far back as they have been looked for. */
  private parts: Part[];
  private hasAllParts: boolean;
  private lastRead: readonly [Part, Promise<[PartHeader, ...TrajectoryEntry[]]>] | null = null;

  constructor(objects: ObjectSource, place: LogPlace) {
    const { lastPart, oldestShipment } = place;
    this.objects = objects;
    this.place = place;
    this.parts = lastPart !== null && lastPart.shipment >= oldestShipment ? [lastPart] : [];
    this.hasAllParts = this.parts.length === 0;
  }

  async *from(fromStep: number): AsyncGenerator<TrajectoryEntry> {
    const parts = await this.partsFrom(fromStep);
    const { id: sandbox, createdAtMs: atMs } = this.place.info;
    const firstStep = parts[0]?.firstStep ?? 0;
    if (firstStep > fromStep) {
      const reason = "the entries up to here have passed retention.archive";
      yield { sandbox, step: firstStep - 1, atMs, type: "cut", reason };
    }
    let last: TrajectoryEntry | undefined;
    for await (const entries of this.readEach(parts)) {
      yield* entries.filter(({ step }) => step >= fromStep);
      last = entries.at(-1);
    }
    if (last?.type === "ended") return;
    const closing = await this.closing(last);
    // Its reader may have got further on the edge, and must not take silence for the end.
    if (fromStep > closing.at(-1)!.step) {
      const message = `the log of ${sandbox} is cut at step ${closing[0]!.step}; read it from there`;
      throw new ProblemError({ code: "ended", message, outcome: this.place.info.outcome! });
    }
    yield* closing.filter(({ step }) => step >= fromStep);
  }

  /** Null if no command of this id is known to have run. */
  async findCommand(id: string): Promise<[EntryOf<"command">, EntryOf<"result">] | null> {
    const mark = markOf(id);
    const likely = (await this.partsFrom(0)).filter(({ marks }) => (marks & mark) === mark);
    // The id of one that was refused may have been used again.
    for await (const entries of this.readEach(likely.reverse())) {
      const begun = entries.findLast((it) => it.type === "command" && it.command === id);
      if (begun?.type !== "command") continue;
      for await (const entry of this.from(begun.step)) {
        if (entry.type === "refused" && entry.command === id) return null;
        if (entry.type === "result" && entry.command === id) return [begun, entry];
      }
    }
    return null;
  }

  /** Whether it has all its entries, from the first to the last. */
  async isWhole(): Promise<boolean> {
    const parts = await this.partsFrom(0);
    if (parts[0]?.firstStep !== 0) return false;
    const [, ...entries] = await this.read(parts.at(-1)!);
    return entries.at(-1)!.type === "ended";
  }

  /** From the one that holds `step`, or else from the oldest that is kept. */
  private async partsFrom(step: number): Promise<Part[]> {
    while (!this.hasAllParts && this.parts[0]!.firstStep > step) {
      const [{ earlier }] = await this.read(this.parts[0]!);
      const kept = earlier.filter(({ shipment }) => shipment >= this.place.oldestShipment);
      this.hasAllParts = kept.length === 0 || kept.length < earlier.length;
      this.parts = [...kept, ...this.parts];
    }
    const at = this.parts.findLastIndex(({ firstStep }) => firstStep <= step);
    return this.parts.slice(Math.max(0, at));
  }

  private async closing(last: TrajectoryEntry | undefined): Promise<TrajectoryEntry[]> {
    const { id: sandbox, outcome, reason, platformFault, endedAtMs } = this.place.info;
    let step = last === undefined ? 0 : last.step + 1;
    const next = (): Pick<TrajectoryEntry, "sandbox" | "step" | "atMs"> => {
      return { sandbox, step: step++, atMs: endedAtMs! };
    };
    const cause = "its node was lost, or had no room to keep them, before they were shipped";
    const cut = { ...next(), type: "cut", reason: `entries may be missing: ${cause}` } as const;
    const results = (await this.findRunning()).map((command): TrajectoryEntry => {
      const outputs = { stdout: noOutput, stderr: noOutput };
      return { ...next(), type: "result", command, end: lostEnd, ...outputs };
    });
    return [cut, ...results, { ...next(), type: "ended", outcome, reason, platformFault }];
  }

  /** The commands that have no result, oldest first. */
  private async findRunning(): Promise<string[]> {
    const count = this.parts.at(-1)?.running ?? 0;
    const [running, ended] = [[] as string[], new Set<string>()];
    if (count === 0) return running;
    for await (const entries of this.readEach((await this.partsFrom(0)).reverse())) {
      for (const entry of entries.reverse()) {
        if (entry.type === "result" || entry.type === "refused") ended.add(entry.command);
        if (entry.type !== "command" || ended.delete(entry.command)) continue;
        if (running.unshift(entry.command) === count) return running;
      }
    }
    return running;
  }

  /** It reads further ahead the longer it is followed. */
  private async *readEach(parts: readonly Part[]): AsyncGenerator<TrajectoryEntry[]> {
    for (let at = 0, count = 1; at < parts.length;) {
      const members = await Promise.all(parts.slice(at, at + count).map((it) => this.read(it)));
      for (const [, ...entries] of members) yield entries;
      [at, count] = [at + count, Math.min(2 * count, mostReadsAtOnce)];
    }
  }

  private async read(part: Part): Promise<[PartHeader, ...TrajectoryEntry[]]> {
    const { id, node } = this.place.info;
    if (this.lastRead?.[0] !== part) this.lastRead = [part, readMember(this.objects, node, part)];
    const member = await this.lastRead[1];
    if (member[0].sandbox === id) return member;
    throw new StoreFault(
      "damaged",
      `shipment ${part.shipment} of node ${node} does not hold ${id}`,
    );
  }
}
