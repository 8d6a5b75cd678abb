import * as Endpoint from "@effect/platform/HttpApiEndpoint";
import * as Group from "@effect/platform/HttpApiGroup";
import { Description } from "@effect/platform/OpenApi";
import * as Schema from "effect/Schema";
import { NodeInfo, NodeList } from "../nodes.ts";
import { Overview } from "../overview.ts";
import { Needs } from "../permissions.ts";

const OfNode = Schema.Struct({
  node: Schema.String.annotations({ description: "Its number, or a name that only it has." }),
});

export const nodes = Group.make("nodes")
  .add(Endpoint.get("list", "/nodes").addSuccess(NodeList).annotate(Needs, "monitor"))
  .add(Endpoint.post("drain", "/nodes/:node/drain").setPath(OfNode).addSuccess(NodeInfo))
  .add(Endpoint.post("undrain", "/nodes/:node/undrain").setPath(OfNode).addSuccess(NodeInfo))
  .add(Endpoint.del("remove", "/nodes/:node").setPath(OfNode))
  .annotate(Needs, "operate");

export const overview = Group.make("overview").add(
  Endpoint.get("get", "/overview")
    .addSuccess(Overview)
    .annotate(Needs, "any")
    .annotate(
      Description,
      "The whole cluster with the permission monitor. With read, the key's project's part.",
    ),
);
