/** Takes a create from its request to sandboxes that are ready. */
import { randomUUID } from "node:crypto";
import type { SandboxId } from "../../core/model.ts";
import type { CreateRequest, SandboxInfo } from "../../sdk/api/sandboxes.ts";
import { fingerprintOf } from "../fingerprint.ts";
import { formatId } from "../link/ids.ts";
import type { Origin } from "../link/past.ts";
import { hasCode, problem, ProblemError, quoted } from "../problem.ts";
import { ignore } from "../promises.ts";
import { nowMs } from "../time.ts";
import type { Binding, Bindings, CreateKey } from "./bindings.ts";
import type { Caller } from "./caller.ts";
import type { Archive } from "./cluster/archive.ts";
import type { Environment } from "./environment.ts";
import { type IsWanted, JointRequests } from "./joint.ts";
import type { GatewayMeter } from "./monitor/meter.ts";
import { orderOf, type OrderSources } from "./orders.ts";
import type { Order, Placing } from "./placing.ts";
import { rejectionProblem } from "./rejections.ts";

export interface CreateParts extends OrderSources {
  readonly bindings: Bindings;
  readonly placing: Placing;
  readonly meter: GatewayMeter;
  readonly archive: Archive;
}

/** Each rollout has keys of its own, or it could be handed another's sandbox. No key has a space. */
export function keyOf(
  { project, rollout }: Caller,
  { key = randomUUID(), ...rest }: { readonly key?: string | undefined },
): CreateKey {
  return {
    project,
    rollout,
    key: rollout ? `${rollout.id} ${key}` : key,
    fingerprint: fingerprintOf({ ...rest, queueMs: undefined }),
    attempt: randomUUID(),
  };
}

async function place(
  { bindings, placing, edges, archive, meter }: CreateParts,
  order: Order,
  bound: Binding | undefined,
  isWanted: IsWanted,
): Promise<readonly SandboxId[]> {
  // The placer could confirm nothing there, but another gateway may pass calls on.
  if (bound?.sandboxes.some((it) => !edges.isLinked(it) && !edges.hasEnded(it))) {
    return bound.sandboxes;
  }
  // An edge that has dropped their records would say that they never ran.
  if (bound !== undefined && (await archive.hasAll(bound.sandboxes))) return bound.sandboxes;
  const placed = await meter.watchPlacing(placing.place(order, bound, isWanted));
  if (typeof placed !== "string") return placed;
  // If they may have started, the key must go on standing for them.
  if (placed === "unconfirmed" && bound !== undefined) return bound.sandboxes;
  if (placed !== "unconfirmed") await bindings.giveUp(order.key);
  edges.failIfPassedOver();
  if (placed === "unplaceable" && edges.serving().some((node) => !placing.reports.has(node))) {
    throw problem("unavailable", "it fits no node that this gateway has heard from so far");
  }
  throw rejectionProblem(placed, order, [...placing.reports.values()]);
}

/** An `environment` takes the place of the images that the request names. */
async function make(
  parts: CreateParts,
  key: CreateKey,
  request: CreateRequest,
  isWanted: IsWanted,
  environment?: Environment,
): Promise<SandboxInfo[]> {
  const { bindings, edges, archive } = parts;
  const origin: Origin = {
    requestedAtMs: Math.round(nowMs()),
    // It need only tell apart the groups of one job and one millisecond.
    ...((request.count ?? 1) > 1 && { group: `g${randomUUID().slice(0, 8)}` }),
  };
  const bound = await bindings.share(key);
  const placed = await orderOf(parts, key, request, origin, environment).then(
    (order) => place(parts, order, bound, isWanted),
    (error: unknown) => {
      // What it made stands, though its image or a service may have gone since.
      if (bound && error instanceof ProblemError && error.problem.field) return bound.sandboxes;
      throw error;
    },
  );
  const routes = placed.map((id) => edges.route({ project: key.project }, id));
  const removeAll = (): Promise<unknown> =>
    Promise.all(routes.map(({ link, target }) => link.ask("remove", target).catch(ignore)));
  // A run that was killed amid its creates must not leave their sandboxes behind.
  const giveUpIfUnwanted = async (): Promise<void> => {
    if (isWanted() || !(await bindings.giveUp(key))) return;
    await removeAll();
    throw problem("unavailable", "the client left before the sandbox was ready");
  };
  await giveUpIfUnwanted();
  const sandboxes = await Promise.all(
    routes.map(({ link, target }) => link.ask("awaitReady", target)),
  ).catch(async (error: unknown) => {
    const isUnknown = hasCode(error, "not-found");
    // The archive has all that was acknowledged, so these never were.
    const isLost = isUnknown && (await archive.lacksLost(placed));
    // A driver has found fault with the request, so its key is free for a better one.
    if (isLost || (error instanceof ProblemError && error.problem.field !== undefined)) {
      await removeAll().then(() => bindings.release(key, placed));
    }
    const isUnsettled = isLost || (isUnknown && !placed.every((it) => edges.isLinked(it)));
    throw isUnsettled ? problem("unavailable", "its node went out of reach as it started") : error;
  });
  const failed = sandboxes.find(({ outcome }) => outcome === "failed");
  if (failed !== undefined) {
    await removeAll();
    throw new ProblemError({
      code: "ended",
      outcome: "failed",
      message: `${failed.id}: ${failed.reason}`,
    });
  }
  await giveUpIfUnwanted();
  await archive.add(key, sandboxes, origin);
  return sandboxes;
}

export const makeSandboxes: typeof make = (parts, key, request, isWanted, environment) =>
  parts.meter.watchCreate(make(parts, key, request, isWanted, environment), isWanted);

export class Creates {
  private readonly parts: CreateParts;
  private readonly joint = new JointRequests<SandboxInfo[]>();

  constructor(parts: CreateParts) {
    this.parts = parts;
  }

  async find(caller: Caller, key: string): Promise<string[]> {
    const sandboxes = await this.parts.bindings.sandboxesOf(keyOf(caller, { key }));
    if (sandboxes !== undefined) return sandboxes.map(formatId);
    throw problem("not-found", `nothing was created with the key ${quoted(key)}`);
  }

  create(caller: Caller, request: CreateRequest, client: IsWanted): Promise<SandboxInfo[]> {
    const key = keyOf(caller, request);
    const make = (isWanted: IsWanted): Promise<SandboxInfo[]> =>
      makeSandboxes(this.parts, key, request, isWanted);
    return this.joint.run(key, client, make);
  }
}
