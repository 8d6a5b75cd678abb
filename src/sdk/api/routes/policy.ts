import * as Endpoint from "@effect/platform/HttpApiEndpoint";
import * as Group from "@effect/platform/HttpApiGroup";
import { Description } from "@effect/platform/OpenApi";
import * as Schema from "effect/Schema";
import { Needs } from "../permissions.ts";
import * as Policy from "../policy.ts";
import { Count, param } from "./parts.ts";

const Serial = Count(1e9);

export const policy = Group.make("policy")
  .annotate(Needs, "monitor")
  .add(
    Endpoint.get("status", "/policy")
      .addSuccess(Policy.PolicyStatus)
      .annotate(Description, "The version that each gateway and edge should run, and does."),
  )
  .add(
    Endpoint.get("version", "/policy/versions/:version")
      .setPath(Schema.Struct({ version: Serial }))
      .addSuccess(Policy.PolicyVersion),
  )
  .add(
    Endpoint.get("history", "/policy/changes")
      .setUrlParams(Schema.Struct({ before: param(Serial, "The last revision of a page.") }))
      .addSuccess(Policy.PolicyHistory)
      .annotate(Description, "Up to 100, newest first."),
  )
  .add(
    Endpoint.post("apply", "/policy/apply")
      .setPayload(Policy.ApplyRequest)
      .addSuccess(Policy.PolicyChanged)
      .annotate(Needs, "operate")
      .annotate(Description, "Answers once it is stored. Gateways and edges follow in a second."),
  )
  .add(
    Endpoint.post("promote", "/policy/promote")
      .setPayload(Policy.PromoteRequest)
      .addSuccess(Policy.PolicyChanged)
      .annotate(Needs, "operate"),
  )
  .add(
    Endpoint.post("rollback", "/policy/rollback")
      .setPayload(Policy.RollbackRequest)
      .addSuccess(Policy.PolicyChanged)
      .annotate(Needs, "operate"),
  );
