/** An edge's core, under the policy that its cluster orders. */
import * as Effect from "effect/Effect";
import { attemptInput } from "../../core/errors.ts";
import { LiveCore } from "../live-core.ts";
import { PolicyFollower } from "../policy/follower.ts";
import { type Opened, opened, type Surroundings } from "../resources.ts";
import type { Uplinks } from "./uplinks.ts";

export function openEdgeCore(
  around: Surroundings,
  uplinks: Uplinks,
): Opened<{ live: LiveCore; follower: PolicyFollower }> {
  return Effect.gen(function* () {
    const live = yield* opened(
      () => new LiveCore(around, { settings: { ...around.config.policy, module: undefined } }),
      (it) => it.close(),
    );
    const follower = yield* opened(
      () => new PolicyFollower(around, "edge", live),
      (it) => it.stop(),
    );
    follower.onStatus = (status) => uplinks.tellPolicy(status);
    yield* attemptInput(() => follower.follow(uplinks.standing!.policy));
    return { live, follower };
  });
}
