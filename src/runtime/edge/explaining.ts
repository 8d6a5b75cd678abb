/** Keeps the core's reasons with each sandbox's record, and gives them out. */
import type { NodeMachine } from "../../core/core.ts";
import { explainResume, witnessCauses } from "../../core/explain/explain.ts";
import type { Cause } from "../../core/explain/reasons.ts";
import type { NotedCause } from "../../sdk/api/explanations.ts";
import type { Handlers } from "../link/link.ts";
import type { edgeCalls } from "../link/messages.ts";
import type { LiveCore } from "../live-core.ts";
import { nowMs } from "../time.ts";
import { find } from "./finding.ts";
import type { LiveNode } from "./node.ts";

const causesKept = 8;

/** Call it before the controller hears anything, as the reason for an end comes from these too. */
export function keepCauses(
  node: LiveNode,
  machine: { readonly bare: NodeMachine },
  live: LiveCore,
): Pick<Handlers<typeof edgeCalls>, "explain"> {
  const noted = (cause: Cause): NotedCause => ({
    atMs: Math.round(nowMs()),
    policyVersion: live.policy.version ?? null,
    cause,
  });
  witnessCauses(machine.bare, (serial, cause) => {
    const holder = node.holderOf(serial);
    if (holder) holder.causes = [...(holder.causes ?? []), noted(cause)].slice(-causesKept);
  });
  return {
    async explain(target) {
      const { setup, readyAtMs, causes = [] } = (await find(node, target)).record;
      const waiting = explainResume(machine.bare, target.sandbox.serial, nowMs());
      return {
        policyVersion: setup.policyVersion ?? null,
        readyAtMs,
        causes: waiting === null ? causes : [...causes, noted(waiting)],
      };
    },
  };
}
