import * as Schema from "effect/Schema";
import { Key, listOf, Name, optional } from "./fields.ts";
import { limits } from "./limits.ts";

/** Whatever these do not name stays closed. */
export const NetworkRules = Schema.Struct({
  services: optional(
    Schema.Record({ key: Schema.String, value: Schema.Boolean }),
    "By name, such as pypi, npm or gateway. False closes one even if `allow` matches it.",
  ),
  allow: optional(
    listOf(Name, 0, limits.networkRules),
    "Each is [udp://]HOST[:PORT[-PORT]]. HOST is a domain, *.DOMAIN, an address, a CIDR block or a sandbox's id.",
  ),
}).annotations({ identifier: "NetworkRules" });
export type NetworkRules = typeof NetworkRules.Type;

export const NetworkRequest = Schema.Struct({
  key: optional(Key, "A repeat with the same key changes nothing, even after later changes."),
  ...NetworkRules.fields,
});
