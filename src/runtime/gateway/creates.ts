/** Takes a create from its request to sandboxes that are ready. */
import { randomUUID } from "node:crypto";
import type { SandboxId } from "../../core/model.ts";
import type { CreateRequest, SandboxInfo } from "../../sdk/api/sandboxes.ts";
import { fingerprintOf } from "../fingerprint.ts";
import { problem, ProblemError } from "../problem.ts";
import type { Bindings, CreateKey } from "./bindings.ts";
import type { Caller } from "./caller.ts";
import type { Environment } from "./environment.ts";
import { type IsWanted, JointRequests } from "./joint.ts";
import { orderOf, type OrderSources } from "./orders.ts";
import type { Order, Placing } from "./placing.ts";
import { rejectionProblem } from "./rejections.ts";

export interface CreateParts extends OrderSources {
  readonly bindings: Bindings;
  readonly placing: Placing;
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
    fingerprint: fingerprintOf(rest),
  };
}

/** An `environment` takes the place of the images that the request names. */
export async function makeSandboxes(
  parts: CreateParts,
  key: CreateKey,
  request: CreateRequest,
  isWanted: IsWanted,
  environment?: Environment,
): Promise<SandboxInfo[]> {
  const { bindings, placing, edges } = parts;
  const bound = await bindings.find(key);
  // Its first try may have been answered, so what it made is not this try's to give up.
  const isRepeat = bound !== undefined;
  const place = async (order: Order): Promise<readonly SandboxId[]> => {
    const placed = await placing.place(order, bound, isWanted);
    if (typeof placed !== "string") return placed;
    if (!isRepeat) await bindings.release(key);
    throw rejectionProblem(placed, order, [...placing.reports.values()]);
  };
  const placed = await orderOf(parts, key, request, environment).then(place, (error: unknown) => {
    // What it made stands, though its image or a service may have gone since.
    if (isRepeat && error instanceof ProblemError && error.problem.field) return bound.sandboxes;
    throw error;
  });
  const routes = placed.map((id) => edges.route({ project: key.project }, id));
  const removeAll = (): Promise<unknown> =>
    Promise.all(routes.map(({ link, target }) => link.ask("remove", target)));
  // A run that was killed amid its creates must not leave their sandboxes behind.
  const giveUp = async (): Promise<never> => {
    await removeAll();
    await bindings.release(key);
    throw problem("unavailable", "the client left before the sandbox was ready");
  };
  if (!isRepeat && !isWanted()) return giveUp();
  const sandboxes = await Promise.all(
    routes.map(({ link, target }) => link.ask("awaitReady", target)),
  ).catch(async (error: unknown) => {
    // A driver has found fault with the request, so its key is free for a better one.
    if (error instanceof ProblemError && error.problem.field !== undefined) {
      await removeAll().then(() => bindings.release(key));
    }
    throw error;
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
  return isRepeat || isWanted() ? sandboxes : giveUp();
}

export class Creates {
  private readonly parts: CreateParts;
  private readonly joint = new JointRequests<SandboxInfo[]>();

  constructor(parts: CreateParts) {
    this.parts = parts;
  }

  create(caller: Caller, request: CreateRequest, client: IsWanted): Promise<SandboxInfo[]> {
    const key = keyOf(caller, request);
    const make = (isWanted: IsWanted): Promise<SandboxInfo[]> =>
      makeSandboxes(this.parts, key, request, isWanted);
    return this.joint.run(key, client, make);
  }
}
