import type { TrajectoryEntry } from "../api/trajectories.ts";
import type { CreateOptions } from "../create.ts";
import type { Abortable } from "../options.ts";

/** Entries, or JSON Lines: the path of a file, or a stream of bytes such as `process.stdin`. */
export type ReplaySource =
  Iterable<TrajectoryEntry> | AsyncIterable<TrajectoryEntry> | NodeJS.ReadableStream | string;

export interface ReplayOptions extends Abortable {
  /** Of several sandboxes, replay only the one that had this id. */
  readonly sandbox?: string | undefined;
  /** In place of what the `created` entry says. `env` and `labels` are added. */
  readonly create?: Partial<Omit<CreateOptions, "key" | "secrets" | "signal">> | undefined;
  /** A sandbox gets those that its `created` entry names. */
  readonly secrets?: Readonly<Record<string, string>> | undefined;
  /** Open no network, whatever the entries say. */
  readonly offline?: boolean | undefined;
  /** The last step to carry out. */
  readonly untilStep?: number | undefined;
  /** Leave the sandbox running, to go on from there. A replay that throws leaves none. */
  readonly keep?: boolean | undefined;
  /** Leave as much time between all steps as there was, but for pauses. */
  readonly realTime?: boolean | undefined;
  /** A command is killed once it has had ten times its recorded time, and this. A minute by default. */
  readonly patienceMs?: number | undefined;
}

export interface ReplayDifference {
  readonly step: number;
  /** The command's id, if it is about one. */
  readonly command: string | null;
  /** `request` means that the new sandbox refused the step. */
  readonly field: "outcome" | "exitCode" | "signal" | "stdout" | "stderr" | "request";
  /** Of a stream, the part around the first byte that differs. */
  readonly recorded: string;
  readonly replayed: string;
}

/** Of one recorded sandbox. */
export interface ReplayReport {
  /** The id in the entries. */
  readonly original: string;
  /** The new sandbox's. Null if it was left out, and `skipped` then says why. */
  readonly sandbox: string | null;
  /** Whether the digests of its image and layers are other than the recorded ones. */
  readonly imageChanged: boolean;
  readonly lastStep: number;
  /** The results that were compared. */
  readonly compared: number;
  /** Each list holds the first 100, and its count is of all. */
  readonly differences: readonly ReplayDifference[];
  readonly differenceCount: number;
  readonly skipped: readonly { readonly step: number; readonly reason: string }[];
  readonly skippedCount: number;
}
