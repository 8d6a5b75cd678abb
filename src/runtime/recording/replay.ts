/** Feeds recorded events to this core again, and compares every command with the recorded one. */
import * as Effect from "effect/Effect";
import * as Either from "effect/Either";
import { existsSync } from "node:fs";
import { type FileHandle, open } from "node:fs/promises";
import { join, resolve } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { loadPolicyModule, type PolicyModule } from "../../config/policy-module.ts";
import { Core, coreLayer } from "../../core/core.ts";
import { InputError } from "../../core/errors.ts";
import type { Machine } from "../../core/machine.ts";
import type { OnFault } from "../../core/policies/faults.ts";
import { warnOfFaults } from "../policy-warnings.ts";
import { coreVersion } from "./core-version.ts";
import {
  hashPolicy,
  type Header,
  listSegments,
  machineKinds,
  type RecordedKind,
  type SegmentFile,
} from "./format.ts";
import { type PolicyChange, type PolicyChooser, policyChooser } from "./policy-change.ts";
import { type Line, linesOf, parseEntry, parseHeader, refuseAt } from "./segment-reader.ts";

export interface ReplayOptions extends PolicyChange {
  readonly dataFolder: string;
  /** Hears each distinct message once. */
  warn(message: string): void;
}

export interface Mismatch {
  readonly file: string;
  readonly line: number;
  readonly atMs: number;
  readonly event: unknown;
  /** Null where one side gave fewer commands. */
  readonly recorded: unknown;
  /** `{ threw }` if the core failed on the event. */
  readonly replayed: unknown;
}

export interface ReplayResult {
  /** Commands compared. */
  decisions: number;
  mismatches: number;
  events: number;
  segments: number;
  firstMismatch: Mismatch | null;
}

interface Replay {
  readonly dataFolder: string;
  readonly result: ReplayResult;
  readonly policyFor: PolicyChooser;
  readonly modules: Map<string, PolicyModule>;
  readonly onFault: OnFault;
  warn(message: string): void;
  hasChangedPolicy: boolean;
}

type AnyMachine = Machine<unknown, unknown>;

const restorers = {
  placer: "restorePlacer",
  node: "restoreNode",
  ledger: "restoreLedger",
} as const;
const maxListings = 5;

/** A daemon's copies of modules move with its data folder. */
function placeOfModule({ dataFolder }: Replay, path: string): string {
  const own = /\/(gateway|edge)\/policies\/\w{16}\/.+$/.exec(path)?.[0];
  return resolve(own !== undefined && existsSync(dataFolder + own) ? dataFolder + own : path);
}

async function moduleAt(
  replay: Replay,
  path: string,
  header: Header,
  place: string,
): Promise<PolicyModule> {
  const isRecorded = path === header.policy.module;
  let module = replay.modules.get(path);
  module ??= await loadPolicyModule(placeOfModule(replay, path)).catch((error: unknown) => {
    if (!isRecorded || !(error instanceof InputError)) throw error;
    const advice = "if it has moved, give --set policy.module=FILE";
    return refuseAt(place, `the recording needs its policy module; ${advice}\n${error.message}`);
  });
  replay.modules.set(path, module);
  if (isRecorded && module.hash !== header.moduleHash) {
    replay.warn(`${path} has changed since it was recorded, and may decide otherwise`);
  }
  return module;
}

async function restore(replay: Replay, header: Header, place: string): Promise<AnyMachine> {
  const { core: recordedCore, policy: recorded } = header;
  if (!isDeepStrictEqual(recordedCore, coreVersion)) {
    replay.warn(
      `recorded by core ${recordedCore.version} (${recordedCore.hash}), and replayed by ` +
        `${coreVersion.version} (${coreVersion.hash}), which may decide otherwise`,
    );
  }
  const isEdited = hashPolicy(recorded) !== header.policyHash;
  if (isEdited) replay.warn(`${place}: the recorded policy no longer matches its hash`);
  const policy = replay.policyFor(recorded, place);
  const module =
    policy.module === undefined ? undefined : await moduleAt(replay, policy.module, header, place);
  // A module is known by its source, wherever it is now.
  const changesPolicy =
    isEdited ||
    !isDeepStrictEqual(
      { ...policy, module: module?.hash },
      { ...recorded, module: header.moduleHash },
    );
  replay.hasChangedPolicy ||= changesPolicy;

  const layer = coreLayer(policy, module?.policies, replay.onFault);
  const core = Effect.runSync(Effect.provide(Core, layer));
  let restored;
  try {
    const restoring: Effect.Effect<AnyMachine, Error> = core[restorers[header.kind]](
      header.checkpoint,
      { changesPolicy },
    );
    restored = Effect.runSync(Effect.either(restoring));
  } catch (error) {
    refuseAt(place, `damaged: cannot restore the checkpoint: ${String(error)}`);
  }
  return Either.getOrElse(restored, ({ message }) => refuseAt(place, message));
}

/** False if the machine threw, which leaves it in no state to go on. */
function replayEntry({ result }: Replay, machine: AnyMachine, file: string, line: Line): boolean {
  const { atMs, event, commands } = parseEntry(line);
  const replayed: string[] = [];
  let isWhole = true;
  try {
    machine.handle(event, atMs, (command) => replayed.push(JSON.stringify(command)));
  } catch (error) {
    replayed.push(JSON.stringify({ threw: String(error) }));
    isWhole = false;
  }
  result.events++;
  for (let at = 0; at < Math.max(commands.length, replayed.length); at++) {
    result.decisions++;
    if (replayed[at] === JSON.stringify(commands[at])) continue;
    const pair = {
      recorded: commands[at] ?? null,
      replayed: JSON.parse(replayed[at] ?? "null") as unknown,
    };
    // Another version of the core may write the same fields in another order.
    if (pair.replayed !== null && isDeepStrictEqual(pair.recorded, pair.replayed)) continue;
    result.mismatches++;
    result.firstMismatch ??= { file, line: line.number, atMs, event, ...pair };
  }
  return isWhole;
}

function isMissing(error: unknown): boolean {
  return ["ENOENT", "ENOTDIR"].includes((error as NodeJS.ErrnoException).code ?? "");
}

function refuseUnreadable(path: string, error: unknown): never {
  if (!(error instanceof Error && "syscall" in error)) throw error;
  return refuseAt(path, `cannot read this: ${error.message}`);
}

/** False if the segment has been rotated away since it was listed. */
async function replaySegment(replay: Replay, kind: RecordedKind, path: string): Promise<boolean> {
  let file: FileHandle | undefined;
  try {
    file = await open(path);
    let machine: AnyMachine | undefined;
    for await (const line of linesOf(file, path)) {
      if (machine === undefined) {
        machine = await restore(replay, parseHeader(line, kind), line.place);
        replay.result.segments++;
      } else if (!replayEntry(replay, machine, path, line)) {
        replay.warn(`${line.place}: the core failed on this event; the segment's rest is skipped`);
        break;
      }
    }
    return true;
  } catch (error) {
    return isMissing(error) ? false : refuseUnreadable(path, error);
  } finally {
    await file?.close();
  }
}

function segmentsIn(folder: string): SegmentFile[] {
  try {
    return listSegments(folder);
  } catch (error) {
    return isMissing(error) ? [] : refuseUnreadable(folder, error);
  }
}

async function replayFolder(replay: Replay, kind: RecordedKind, folder: string): Promise<void> {
  let hasReadAny = false;
  for (let listing = 0; listing < maxListings && !hasReadAny; listing++) {
    for (const { path } of segmentsIn(folder)) {
      if (await replaySegment(replay, kind, path)) hasReadAny = true;
    }
  }
}

/** Throws an `InputError` for a recording that is damaged, or that has nothing to compare. */
export async function replayRecordings(options: ReplayOptions): Promise<ReplayResult> {
  const said = new Set<string>();
  const replay: Replay = {
    dataFolder: options.dataFolder,
    result: { decisions: 0, mismatches: 0, events: 0, segments: 0, firstMismatch: null },
    policyFor: policyChooser(options),
    modules: new Map(),
    // With the clock stopped, each method is warned of once.
    onFault: warnOfFaults(
      (message) => replay.warn(message),
      () => 0,
    ),
    warn(message) {
      if (!said.has(message)) options.warn(message);
      said.add(message);
    },
    hasChangedPolicy: false,
  };
  const root = join(options.dataFolder, "recordings");
  for (const kind of machineKinds) await replayFolder(replay, kind, join(root, kind));

  const { result } = replay;
  if (result.segments === 0) {
    refuseAt(root, "no recordings here; name the folder that `dsec up --data` was given");
  }
  if (result.decisions === 0) refuseAt(root, "the recordings hold no decisions to compare");
  if (replay.hasChangedPolicy && result.mismatches === 0) {
    replay.warn("the policy differs from the recorded one, but decides these events alike");
  }
  return result;
}
