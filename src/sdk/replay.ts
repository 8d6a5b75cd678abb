/** Runs recorded trajectories again, each in a new sandbox, and says what came out otherwise. */
import { createReadStream } from "node:fs";
import { Readable } from "node:stream";
import { type CreateOptions, createSandboxes } from "./create.ts";
import { asInvalid, invalid } from "./error.ts";
import { refuseUnknown } from "./options.ts";
import type { Checked, EntryOf } from "./replay/entry.ts";
import { type Found, valuesIn } from "./replay/lines.ts";
import { makePlans, type Plan } from "./replay/plan.ts";
import { Spool } from "./replay/spool.ts";
import type { ReplayOptions, ReplayReport, ReplaySource } from "./replay/types.ts";
import { Walk } from "./replay/walk.ts";
import type { Sandbox } from "./sandbox.ts";
import type { Transport } from "./transport.ts";

/** On a replay's sandbox. Its value is the id of the recorded one. */
const replayLabel = "dsec/replays";

async function* foundIn(source: ReplaySource): AsyncGenerator<Found, void> {
  if (typeof source === "string") return yield* valuesIn(source, createReadStream(source));
  if (source instanceof Readable && !source.readableObjectMode) {
    if (source.readableEncoding) throw invalid("entries", "expected a stream of bytes, not text");
    return yield* valuesIn("the input", source);
  }
  if (!(Symbol.iterator in Object(source) || Symbol.asyncIterator in Object(source))) {
    throw invalid("entries", "expected entries, a stream or the path of a file");
  }
  let count = 0;
  for await (const value of source) yield { value, place: `entry ${++count}` };
}

function checkOptions(options: ReplayOptions): void {
  const { untilStep, patienceMs, offline, create } = options;
  const known = { sandbox: undefined, secrets: undefined, signal: undefined, create: undefined };
  const switches = { keep: undefined, offline: undefined, realTime: undefined };
  refuseUnknown({ ...options, ...known, ...switches, untilStep: undefined, patienceMs: undefined });
  for (const [name, value] of Object.entries({ untilStep, patienceMs })) {
    if (value === undefined || (Number.isInteger(value) && value >= 0)) continue;
    throw invalid(name, "expected a whole number from 0");
  }
  // A key would hand a second replay the first one's sandbox.
  const { key, secrets } = (create ?? {}) as Partial<CreateOptions>;
  refuseUnknown({ "create.key": key, "create.secrets": secrets });
  if (offline && create?.network) throw invalid("offline", "cannot go with network rules");
}

function requestFor(created: EntryOf<"created">, options: ReplayOptions): CreateOptions {
  const { create = {}, secrets, offline, signal } = options;
  const given = Object.entries(create).filter(([, value]) => value !== undefined);
  return {
    ...created.request,
    // The job's lease and the old deadlines would pause or end it.
    ...{ job: undefined, ttlMs: undefined, onTtl: undefined, idleTtlMs: undefined, key: undefined },
    ...(offline && { network: undefined }),
    ...Object.fromEntries(given),
    env: { ...created.request.env, ...create.env },
    // With the old labels, a trainer would take it for one of its own.
    labels: { [replayLabel]: created.sandbox, ...create.labels },
    secrets: Object.fromEntries(created.secrets.map((name) => [name, secrets![name]!])),
    signal,
  };
}

async function firstOf<T>(items: AsyncIterable<T>): Promise<T> {
  for await (const item of items) return item;
  throw new Error("a trajectory has no first entry");
}

function leftOut({ sandbox: original }: Plan, reason: string): ReplayReport {
  return {
    ...{ original, sandbox: null, imageChanged: false, lastStep: 0, compared: 0 },
    ...{ differences: [], differenceCount: 0, skipped: [{ step: 0, reason }], skippedCount: 1 },
  };
}

export async function replay(
  transport: Transport,
  source: ReplaySource,
  options: ReplayOptions,
): Promise<ReplayReport[]> {
  checkOptions(options);
  const spool = await Spool.open<Checked>().catch((error: unknown) => {
    throw asInvalid("TMPDIR", error);
  });
  const alive: Sandbox[] = [];

  async function replayOne(plan: Plan): Promise<ReplayReport> {
    const created = (await firstOf(spool.read(plan.extents))).entry as EntryOf<"created">;
    const box = (await createSandboxes([transport], 1, requestFor(created, options)))[0]!;
    alive.push(box);
    const { digests } = (await firstOf(box.trajectory())) as EntryOf<"created">;
    const found = await new Walk(transport, box, plan, options).through(spool.read(plan.extents));
    if (!options.keep) await alive.pop()!.remove();
    const imageChanged = digests.join() !== created.digests.join();
    return { original: plan.sandbox, sandbox: box.id, imageChanged, ...found };
  }

  try {
    const reports: ReplayReport[] = [];
    for (const plan of await makePlans(foundIn(source), spool, options)) {
      reports.push(plan.dependence ? leftOut(plan, plan.dependence) : await replayOne(plan));
    }
    return reports;
  } catch (error) {
    await Promise.allSettled(alive.map((it) => it.remove()));
    options.signal?.throwIfAborted();
    throw asInvalid("TMPDIR", error);
  } finally {
    await spool.close();
  }
}
