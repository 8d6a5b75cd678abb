/** A `policy:` block as it is stored and sent: as a user would write it, so any release can read it. */
import { isRecord } from "effect/Predicate";
import * as Schema from "effect/Schema";
import { isDeepStrictEqual } from "node:util";
import { loadConfig } from "../../config/load.ts";
import { withDefault } from "../../core/fields.ts";
import { PolicySettings } from "../../core/settings.ts";
import type { Difference, PolicyBlock } from "../../sdk/api/policy.ts";
import { LiveConfig } from "../config.ts";

const OnlyPolicy = Schema.Struct({ policy: withDefault(PolicySettings, {}) });

// prettier-ignore
const largerUnits: Readonly<Record<string, readonly (readonly [string, number])[]>> = {
  ms: [["h", 3_600_000], ["m", 60_000], ["s", 1000]],
  MiB: [["TiB", 2 ** 20], ["GiB", 1024]],
};

/** Which machine reads each setting. One that is not here, by its path or its first key, is the node's. */
const readers: Readonly<Record<string, Difference["actsOn"]>> = {
  ...{ placement: "gateways", queueing: "gateways", cloudThreshold: "gateways" },
  ...{ queueTimeout: "gateways", queueLimit: "gateways", projects: "gateways" },
  "protocol.replyTimeout": "gateways",
  ...{ "protocol.maxResends": "gateways", "protocol.leaseTerm": "gateways" },
  ...{ "protocol.leaseBlock": "gateways", module: "both", userIsolation: "both" },
};

function inLargestUnit(_: string, value: unknown): unknown {
  const [, digits, unit = ""] = (typeof value === "string" && /^(\d+)(ms|MiB)$/.exec(value)) || [];
  const amount = Number(digits);
  const larger = largerUnits[unit]?.find(([, size]) => amount > 0 && amount % size === 0);
  return larger === undefined ? value : `${amount / larger[1]}${larger[0]}`;
}

/** With every default spelt out, so that it means the same to a release with other defaults. */
export function blockOf(settings: PolicySettings): PolicyBlock {
  const encoded = Schema.encodeSync(PolicySettings)(settings);
  return JSON.parse(JSON.stringify(encoded, inLargestUnit)) as PolicyBlock;
}

/** Throws an `InputError` that names the setting. */
export function settingsOf(block: PolicyBlock): PolicySettings {
  return loadConfig(OnlyPolicy, { value: { policy: block } }).value.policy;
}

export function hasPolicyBlock({ policy }: LiveConfig): boolean {
  return !isDeepStrictEqual(policy, Schema.decodeSync(LiveConfig)({}).policy);
}

function leavesOf(block: PolicyBlock, prefix = ""): [string, string][] {
  return Object.entries(block).flatMap(([key, value]): [string, string][] =>
    isRecord(value) ? leavesOf(value, `${prefix}${key}.`) : [[prefix + key, String(value)]],
  );
}

export function differencesBetween(before: PolicyBlock, after: PolicyBlock): Difference[] {
  const [old, next] = [new Map(leavesOf(before)), new Map(leavesOf(after))];
  return [...new Set([...next.keys(), ...old.keys()])].sort().flatMap((setting) => {
    const [from, to] = [old.get(setting) ?? null, next.get(setting) ?? null];
    const actsOn = readers[setting] ?? readers[setting.split(".")[0]!] ?? "edges";
    return from === to ? [] : [{ setting, from, to, actsOn }];
  });
}
