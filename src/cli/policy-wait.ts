/** Waits for a cluster to take up a change of its policy. */
import { setTimeout as sleep } from "node:timers/promises";
import type { PolicyStatus } from "../sdk/api/policy.ts";
import type { Policy } from "../sdk/policy.ts";
import { membersOf } from "./policy-text.ts";

// Beyond the time that a module may take to load.
const followWaitMs = 20_000;
const pollMs = 100;

/** Until these gateways and edges have tried the version that they should run, or the time is up. */
export async function untilFollowed(
  policy: Policy,
  who: "all" | "within reach",
): Promise<PolicyStatus> {
  for (const untilMs = performance.now() + followWaitMs; ; await sleep(pollMs)) {
    const status = await policy.status();
    const isBehind = membersOf(status).some((it) =>
      it.following ? it.following.tried !== it.wanted : who === "all",
    );
    if (!isBehind || performance.now() > untilMs) return status;
  }
}
