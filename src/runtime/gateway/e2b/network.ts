/** E2B opens the internet unless told otherwise. Here, that word means the operator's rules. */
import * as Schema from "effect/Schema";
import { listOf, Name } from "../../../sdk/api/fields.ts";
import { limits } from "../../../sdk/api/limits.ts";
import { NetworkRules } from "../../../sdk/api/network.ts";
import { fieldProblem } from "../../problem.ts";
import { unimplemented, Unused } from "./wire.ts";

const Hosts = Schema.optional(listOf(Name, 0, limits.networkRules));
const Flag = Schema.optional(Schema.Boolean);
const everywhere = "0.0.0.0/0";

export const NetworkOptions = Schema.Struct({
  allowOut: Hosts,
  denyOut: Hosts,
  allowPublicTraffic: Flag,
  allow_internet_access: Flag,
  rules: Unused,
});
export type NetworkOptions = typeof NetworkOptions.Type;

/** Undefined for no network at all. As in E2B, what is allowed wins over what is denied. */
export function rulesOf(
  options: NetworkOptions,
  internet: NetworkRules | undefined,
): NetworkRules | undefined {
  const { allowOut = [], denyOut = [], allow_internet_access: isOpen = true } = options;
  if (options.allowPublicTraffic) throw unimplemented("network.allowPublicTraffic");
  const deniesAll = !isOpen || denyOut.includes(everywhere);
  if (!deniesAll && denyOut.length > 0) {
    throw unimplemented("network.denyOut", `a list other than all traffic, ${everywhere}`);
  }
  const open = deniesAll ? undefined : internet;
  if (allowOut.length === 0) return open;
  const named = allowOut.flatMap((host) => [host, `udp://${host}`]);
  const rules = { ...open, allow: [...(open?.allow ?? []), ...named] };
  // No route's schema has seen these, and links and trajectories take no larger ones.
  if (Schema.is(NetworkRules)(rules)) return rules;
  const mostHosts = Math.floor((limits.networkRules - (open?.allow?.length ?? 0)) / 2);
  const mostLength = limits.nameLength - "udp://".length;
  const cause = `expected at most ${mostHosts} hosts, of at most ${mostLength} characters`;
  throw fieldProblem("network.allowOut", cause);
}
