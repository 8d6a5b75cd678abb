/** How an edge joins a gateway, and the standing orders that it gets from all of them. */
import * as Schema from "effect/Schema";
import { Following, PolicyVersion } from "../../sdk/api/policy.ts";
import { shippingCalls } from "./shipments.ts";

const { Struct, TaggedStruct: Tagged, String: Text, Number: Real } = Schema;

// Gateways hear of a change at different times, so an edge heeds only the highest `revision`.
export const DrainOrder = Tagged("DrainOrder", { revision: Real, isDraining: Schema.Boolean });
export type DrainOrder = typeof DrainOrder.Type;
const OrderedPolicy = PolicyVersion.pick("version", "policy", "module");
export type OrderedPolicy = typeof OrderedPolicy.Type;
export const PolicyOrder = Tagged("PolicyOrder", { revision: Real, ...OrderedPolicy.fields });
export type PolicyOrder = typeof PolicyOrder.Type;
/** An edge tells each gateway what it really runs, when it links and when that changes. */
export const PolicyNews = Tagged("PolicyNews", { following: Following });
export type PolicyNews = typeof PolicyNews.Type;

export const GatewayAddress = Struct({ id: Real, url: Text });
export type GatewayAddress = typeof GatewayAddress.Type;
/** Empty from a gateway that can have no others beside it. */
export const GatewayList = Tagged("GatewayList", { gateways: Schema.Array(GatewayAddress) });
export type GatewayList = typeof GatewayList.Type;

export const Hello = Struct({
  /** Stands for its data folder, as does the secret. */
  identity: Text,
  secret: Text,
  /** For people. Two edges may have the same. */
  name: Text,
  /** Tells this process from others. */
  run: Text,
  version: Text,
  /** Whether it has ever admitted a sandbox, whose id would then name some node. */
  hasServed: Schema.Boolean,
  /** The newest that it knows itself to have had, or 0. */
  epoch: Real,
  /** The gateways to which it has a link already. An address may lead to any of them. */
  linked: Schema.Array(Real),
  atMs: Real,
});
export type Hello = typeof Hello.Type;

/** What an edge takes from its cluster, so that it needs no configuration of its own. */
const SharedSettings = Struct({
  /** What the owner of its layer store is called. */
  deployment: Text,
  /** Null if only the gateways can reach it. */
  store: Schema.Union(
    Schema.Null,
    Struct({ folder: Text }),
    Struct({
      ...{ bucket: Text, prefix: Text },
      ...{ endpoint: Schema.optional(Text), region: Schema.optional(Text) },
    }),
  ),
  services: Schema.Record({ key: Text, value: Schema.Array(Text) }),
});
export type SharedSettings = typeof SharedSettings.Type;

export const Welcome = Struct({
  gateway: Real,
  node: Real,
  epoch: Real,
  shared: SharedSettings,
  drain: DrainOrder,
  policy: PolicyOrder,
  gateways: GatewayList,
});
export type Welcome = typeof Welcome.Type;

export const gatewayCalls = {
  /** An edge that comes back keeps its node, and its epoch unless it has been declared lost. */
  join: { request: Hello, reply: Schema.NullOr(Welcome) },
  /** Its sandboxes run on, so it is not to be taken for lost. Answers for how many ms. */
  announceRestart: { request: Schema.Void, reply: Real },
  /** It stops without ever having served, so nothing need wait for it. */
  resign: { request: Schema.Void, reply: Schema.Void },
  ...shippingCalls,
};
