import * as Endpoint from "@effect/platform/HttpApiEndpoint";
import * as Group from "@effect/platform/HttpApiGroup";
import { Description } from "@effect/platform/OpenApi";
import * as Schema from "effect/Schema";
import * as Keys from "../keys.ts";
import { Needs } from "../permissions.ts";
import { Flag, param } from "./parts.ts";

const WithId = Schema.Struct({ id: Schema.String });
const RevokeQuery = Schema.Struct({
  adopt: param(Flag, "Keep the keys that it made, as if the caller had made them."),
});

export const keys = Group.make("keys")
  .annotate(Needs, "delegate")
  .add(
    Endpoint.post("create", "/keys")
      .setPayload(Keys.KeyRequest)
      .addSuccess(Keys.NewKey, { status: 201 })
      .annotate(Description, "For the caller's project or one below, with no more than it has."),
  )
  .add(Endpoint.get("list", "/keys").addSuccess(Keys.KeyList))
  .add(Endpoint.get("self", "/keys/self").annotate(Needs, "any").addSuccess(Keys.KeyInfo))
  .add(
    Endpoint.del("revoke", "/keys/:id")
      .setPath(WithId)
      .setUrlParams(RevokeQuery)
      .annotate(Description, "Also revokes the keys that it made, and theirs."),
  );

export const joinTokens = Group.make("joinTokens")
  .annotate(Needs, "operate")
  .add(
    Endpoint.post("create", "/join-tokens")
      .setPayload(Keys.JoinTokenRequest)
      .addSuccess(Keys.NewJoinToken, { status: 201 }),
  )
  .add(Endpoint.get("list", "/join-tokens").addSuccess(Keys.JoinTokenList))
  .add(
    Endpoint.del("revoke", "/join-tokens/:id")
      .setPath(WithId)
      .annotate(Description, "It opens no new link. Those that are open stay."),
  );
