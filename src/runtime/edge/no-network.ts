import type { Network, NetworkContext } from "../network/types.ts";
import { fieldProblem } from "../problem.ts";

/** Refuses all rules. */
export function openNetwork(context: NetworkContext): Network {
  const done = (): Promise<void> => Promise.resolve();
  const refusal = fieldProblem("network", `edge ${context.edgeName} has none`, "unsupported");
  return {
    apply: () => Promise.reject(refusal),
    unplug: done,
    keepOnly: done,
    flush: done,
    close: done,
  };
}
