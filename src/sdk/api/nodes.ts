import * as Schema from "effect/Schema";

const { Struct, Literal, String: Text, Number: Real, NullOr } = Schema;

/** `cpu` is in cores. */
export const Resources = Struct({ cpu: Real, memoryMiB: Real }).annotations({
  identifier: "Resources",
});
export type Resources = typeof Resources.Type;

export const NodeState = Literal("ready", "draining", "restarting", "unreachable", "lost");
export type NodeState = typeof NodeState.Type;

/** What a node last said of itself. */
export const NodeLoad = Struct({
  cloud: Schema.Boolean,
  capacity: Resources,
  /** The sum of the limits of its sandboxes that are not paused. */
  requested: Resources,
  used: Resources,
  sandboxes: Real,
  /** False while it drains, is full, or is short of memory. */
  isAdmitting: Schema.Boolean,
  /** Whether a drain has reached it. */
  isDraining: Schema.Boolean,
}).annotations({ identifier: "NodeLoad" });
export type NodeLoad = typeof NodeLoad.Type;

export const NodeInfo = Struct({
  /** The first number in the ids of its sandboxes. */
  node: Real,
  /** Two nodes may have the same. */
  name: Text,
  state: NodeState,
  /** In any state, since a drain outlasts restarts and losses. */
  isDraining: Schema.Boolean,
  epoch: Real,
  /** Of dsec. */
  version: Text,
  /** Null for one that is lost, or has not reported since this gateway started. */
  load: NullOr(NodeLoad),
  /** The ids of those that reach it. */
  gateways: Schema.Array(Real),
}).annotations({ identifier: "Node" });
export type NodeInfo = typeof NodeInfo.Type;

export const GatewayInfo = Struct({
  /** New at each start. */
  id: Real,
  /** Null for one that can have no others beside it. */
  url: NullOr(Text),
  /** `unreachable` is from the gateway that answers. */
  state: Literal("ready", "no-database", "unreachable"),
  version: NullOr(Text),
  /** How many nodes it reaches. */
  nodes: Real,
}).annotations({ identifier: "Gateway" });
export type GatewayInfo = typeof GatewayInfo.Type;

export const NodeList = Struct({
  nodes: Schema.Array(NodeInfo),
  /** The one that answers comes first. */
  gateways: Schema.Array(GatewayInfo),
});
export type NodeList = typeof NodeList.Type;
