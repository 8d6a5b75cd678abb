import * as Endpoint from "@effect/platform/HttpApiEndpoint";
import * as Group from "@effect/platform/HttpApiGroup";
import * as Schema from "effect/Schema";
import { KeyList, KeyRequest, NewKey } from "../keys.ts";
import { Needs } from "../permissions.ts";

export const keys = Group.make("keys")
  .annotate(Needs, "delegate")
  .add(Endpoint.post("create", "/keys").setPayload(KeyRequest).addSuccess(NewKey, { status: 201 }))
  .add(Endpoint.get("list", "/keys").addSuccess(KeyList))
  .add(Endpoint.del("revoke", "/keys/:id").setPath(Schema.Struct({ id: Schema.String })));
