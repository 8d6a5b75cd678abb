/** E2B's calls that list, change and watch folders. */
import * as Schema from "effect/Schema";
import { posix } from "node:path";
import { integer, text } from "../../../../sdk/api/fields.ts";
import { limits } from "../../../../sdk/api/limits.ts";
import type { FileEvent } from "../../../link/file-calls.ts";
import { problem, quoted } from "../../../problem.ts";
import { ignore } from "../../../promises.ts";
import { nowMs } from "../../../time.ts";
import { ConnectError, type Method, type Rpc, streaming, unary } from "./connect.ts";
import { entryInfoOf } from "./entries.ts";
import { root, type Visit } from "./visit.ts";

const { optional, Struct } = Schema;
const Flag = optional(Schema.Boolean);
const Path = optional(text(0, limits.pathBytes));
const OnPath = Struct({ path: Path });
// A sandbox has no network mounts to allow.
const Watch = Struct({ path: Path, recursive: Flag, includeEntry: Flag, allowNetworkMounts: Flag });
const OfWatcher = Struct({ watcherId: Schema.String });

/** All that a gateway needs to serve a watch, and so its id. */
type Watcher = readonly [transfer: number, folder: string, includesEntries: boolean];
const WatcherId = Schema.compose(
  Schema.StringFromBase64Url,
  Schema.parseJson(Schema.Tuple(Schema.Int, Schema.String, Schema.Boolean)),
);

function watcherOf({ watcherId }: typeof OfWatcher.Type): Watcher {
  const found = Schema.decodeOption(WatcherId)(watcherId);
  if (found._tag === "Some") return found.value;
  throw problem("not-found", `there is no watcher ${quoted(watcherId)}`);
}

async function openWatch(visit: Visit, given: typeof Watch.Type): Promise<Watcher> {
  const path = await visit.resolve(given.path);
  const wanted = { path, isRecursive: given.recursive ?? false, user: root };
  return [await visit.reach.ask("openWatch", wanted), path, given.includeEntry ?? false];
}

async function readWatch(visit: Visit, watcher: Watcher, waits: boolean): Promise<object[]> {
  const [transfer, folder, includesEntries] = watcher;
  const described = ({ type, path, entry }: FileEvent): object => ({
    name: posix.relative(folder, path),
    type: `EVENT_TYPE_${type.toUpperCase()}`,
    entry: includesEntries && entry !== null ? entryInfoOf(entry) : undefined,
  });
  return (await visit.reach.askOnce("readWatch", { transfer, waits })).map(described);
}

async function* watch(
  { visit, deadlineMs }: Rpc,
  given: typeof Watch.Type,
): AsyncGenerator<object> {
  const untilMs = nowMs() + (deadlineMs || Infinity);
  const watcher = await openWatch(visit, given);
  try {
    yield { start: {} };
    while (visit.reach.isWanted()) {
      if (nowMs() > untilMs) throw new ConnectError("deadline_exceeded", "the watch timed out");
      for (const event of await readWatch(visit, watcher, true)) yield { filesystem: event };
    }
  } finally {
    await visit.reach.askOnce("closeTransfer", { transfer: watcher[0] }).catch(ignore);
  }
}

async function list(visit: Visit, path: string | undefined, depth: number): Promise<object[]> {
  const wanted = { path: await visit.resolve(path), depth, user: root };
  return (await visit.reach.ask("listEntries", wanted)).map(entryInfoOf);
}

export const filesystemMethods: Record<string, Method> = {
  Stat: unary(OnPath, async (visit, { path }) => ({ entry: (await list(visit, path, 0))[0] })),
  ListDir: unary(
    Struct({ path: Path, depth: optional(integer(0, 2 ** 32)) }),
    async (visit, { path, depth }) => ({
      entries: await list(visit, path, Math.min(depth || 1, limits.listDepth)),
    }),
  ),
  MakeDir: unary(OnPath, async (visit, given) => {
    const [path, { user: owner }] = [await visit.resolve(given.path), await visit.view()];
    const change = { action: "make-folder", path, user: root, owner } as const;
    const { changed, entry } = await visit.reach.ask("changeEntry", { change });
    if (!changed) throw new ConnectError("already_exists", `${quoted(path)} exists already`);
    return { entry: entryInfoOf(entry!) };
  }),
  Move: unary(Struct({ source: Path, destination: Path }), async (visit, given) => {
    const [path, to] = [await visit.resolve(given.source), await visit.resolve(given.destination)];
    const { user: owner } = await visit.view();
    const change = { action: "move", path, to, user: root, owner } as const;
    return { entry: entryInfoOf((await visit.reach.askOnce("changeEntry", { change })).entry!) };
  }),
  Remove: unary(Struct({ path: text(1, limits.pathBytes) }), async (visit, given) => {
    const change = { action: "remove", path: await visit.resolve(given.path), user: root } as const;
    await visit.reach.ask("changeEntry", { change });
    return {};
  }),
  WatchDir: streaming(Watch, { keepalive: {} }, watch),
  CreateWatcher: unary(Watch, async (visit, given) => ({
    watcherId: Schema.encodeSync(WatcherId)(await openWatch(visit, given)),
  })),
  GetWatcherEvents: unary(OfWatcher, async (visit, given) => ({
    events: await readWatch(visit, watcherOf(given), false),
  })),
  RemoveWatcher: unary(OfWatcher, async (visit, given) => {
    await visit.reach.ask("closeTransfer", { transfer: watcherOf(given)[0] });
    return {};
  }),
};
