/** The `network:` block of a daemon's configuration. */
import { isIP } from "node:net";
import * as Schema from "effect/Schema";
import { integerBetween, withDefault } from "../../core/fields.ts";
import { messageOf } from "../problem.ts";
import { overlaps, ownBlock, parseBlock } from "./blocks.ts";
import { parseEntry } from "./entries.ts";

/** Text of which `complain` neither says nor throws anything. */
function textThat(complain: (text: string) => string | undefined): Schema.Schema<string> {
  return Schema.String.pipe(
    Schema.filter((text) => {
      try {
        return complain(text);
      } catch (error) {
        return messageOf(error);
      }
    }),
  );
}

const ServiceEntry = textThat((text) =>
  parseEntry(text).kind === "sandbox" ? "a service cannot name a sandbox" : undefined,
);

const Services = Schema.Record({ key: Schema.String, value: Schema.Array(ServiceEntry) }).pipe(
  Schema.filter((it) => ("gateway" in it ? "the service gateway is built in" : undefined)),
);

const Resolver = textThat((text) => {
  const [, v6, v4, port = "53"] = /^(?:\[(.*)\]|([\d.]*)):(\d+)$/.exec(text) ?? [];
  const isValid = isIP(v6 ?? v4 ?? text) !== 0 && Number(port) >= 1 && Number(port) <= 65_535;
  return isValid ? undefined : "expected an address, such as 192.0.2.53 or 192.0.2.53:5353";
});

const Range = textThat((text) => {
  const block = parseBlock(text);
  if (block.prefix < 8 || block.prefix > 29) return "expected a block from /8 to /29";
  return overlaps(block, ownBlock) ? "198.18.0.0/29 is taken by the sandboxes' router" : undefined;
});

export const NetworkSettings = Schema.Struct({
  /** What `services: { NAME: true }` opens, written as in `allow`. */
  services: withDefault(Services, {}),
  /** Asked for the names that are allowed. By default, those of /etc/resolv.conf. */
  resolvers: withDefault(Schema.Array(Resolver), []),
  /** Blocks that no rule opens. */
  forbidden: withDefault(Schema.Array(textThat((text) => void parseBlock(text))), []),
  /** The sandboxes' addresses. The host never sees them. */
  pool: withDefault(Range, "198.19.0.0/16"),
  /** The link between the router and the host takes a free /29 of this. */
  uplinks: withDefault(Range, "198.18.128.0/17"),
  /** Whether the daemon may turn on net.ipv4.ip_forward, a setting of the whole machine. */
  enableForwarding: withDefault(Schema.Boolean, false),
  /** For each sandbox. */
  maxConnections: withDefault(integerBetween(1, 65_535), 1024),
  connectionsPerSecond: withDefault(integerBetween(1, 100_000), 100),
}).pipe(
  Schema.filter(({ pool, uplinks }) =>
    overlaps(parseBlock(pool), parseBlock(uplinks)) ? "pool and uplinks overlap" : undefined,
  ),
);
export type NetworkSettings = typeof NetworkSettings.Type;
