/** E2B opens the internet unless told otherwise. Here, that word means the operator's rules. */
import * as Schema from "effect/Schema";
import { listOf, Name } from "../../../sdk/api/fields.ts";
import { limits } from "../../../sdk/api/limits.ts";
import type { NetworkRules } from "../../../sdk/api/network.ts";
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
  return { ...open, allow: [...(open?.allow ?? []), ...named] };
}
