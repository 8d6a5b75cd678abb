import * as Endpoint from "@effect/platform/HttpApiEndpoint";
import * as Group from "@effect/platform/HttpApiGroup";
import { Description } from "@effect/platform/OpenApi";
import * as Schema from "effect/Schema";
import * as Commands from "../commands.ts";
import { Key, Name } from "../fields.ts";
import { History } from "../history.ts";
import { ImageInfo, SnapshotRequest } from "../images.ts";
import { NetworkRequest } from "../network.ts";
import { Needs } from "../permissions.ts";
import {
  BoundCreate,
  Created,
  CreateRequest,
  Removed,
  SandboxInfo,
  SandboxList,
  TtlRequest,
} from "../sandboxes.ts";
import { VerifyRequest, VerifyResult } from "../verifications.ts";
import { after, Flag, InSandbox, Offset, param } from "./parts.ts";

const selectorFields = {
  label: Schema.optional(Schema.Array(Schema.String)).annotations({
    description: "NAME=VALUE, or NAME for any value. Repeat it to ask for several at once.",
  }),
  job: param(Name, "Only this job's."),
};
export const ListQuery = Schema.Struct({
  ...selectorFields,
  ended: param(Flag, "Include those that have ended."),
  after,
});
export const HistoryQuery = Schema.Struct({
  ...selectorFields,
  sinceMs: param(Offset, "Only those requested at or after this time, in milliseconds since 1970."),
  after,
});
const RemoveQuery = Schema.Struct({
  ...selectorFields,
  all: param(Flag, "Needed when there is no label and no job."),
});

export const sandboxes = Group.make("sandboxes")
  .annotate(Needs, "run")
  .add(
    Endpoint.post("create", "/sandboxes")
      .setPayload(CreateRequest)
      .addSuccess(Created, { status: 201 })
      .annotate(Description, "Waits in the queue if need be, and answers when all are ready."),
  )
  .add(
    Endpoint.get("findCreate", "/creates/:key")
      .annotate(Needs, "read")
      .setPath(Schema.Struct({ key: Key }))
      .addSuccess(BoundCreate)
      .annotate(Description, "What the key of a create or a call stands for. It starts nothing."),
  )
  .add(
    Endpoint.get("list", "/sandboxes")
      .annotate(Needs, "read")
      .setUrlParams(ListQuery)
      .addSuccess(SandboxList),
  )
  .add(
    Endpoint.get("history", "/history")
      .annotate(Needs, "read")
      .setUrlParams(HistoryQuery)
      .addSuccess(History)
      .annotate(Description, "What each sandbox asked for and used, for a trace."),
  )
  .add(Endpoint.del("removeMany", "/sandboxes").setUrlParams(RemoveQuery).addSuccess(Removed))
  .add(
    Endpoint.get("inspect", "/sandboxes/:id")
      .annotate(Needs, "read")
      .setPath(InSandbox)
      .addSuccess(SandboxInfo),
  )
  .add(
    Endpoint.del("remove", "/sandboxes/:id")
      .setPath(InSandbox)
      .addSuccess(SandboxInfo)
      .annotate(Description, "Answers when nothing of it is left. Its record stays."),
  )
  .add(
    Endpoint.post("pause", "/sandboxes/:id/pause")
      .setPath(InSandbox)
      .addSuccess(SandboxInfo)
      .annotate(Description, "Answers when it is paused. Any later use of it resumes it."),
  )
  .add(
    Endpoint.post("resume", "/sandboxes/:id/resume")
      .setPath(InSandbox)
      .addSuccess(SandboxInfo)
      .annotate(Description, "Waits for room on its node, and answers when it runs."),
  )
  .add(
    Endpoint.put("setTtl", "/sandboxes/:id/ttl")
      .setPath(InSandbox)
      .setPayload(TtlRequest)
      .addSuccess(SandboxInfo)
      .annotate(Description, "Says how much longer it may run. A paused one stays paused."),
  )
  .add(
    Endpoint.put("setNetwork", "/sandboxes/:id/network")
      .setPath(InSandbox)
      .setPayload(NetworkRequest)
      .addSuccess(SandboxInfo)
      .annotate(Description, "Replaces its rules, and cuts the connections that they forbid."),
  )
  .add(
    Endpoint.post("snapshot", "/sandboxes/:id/snapshots")
      .annotate(Needs, "images")
      .setPath(InSandbox)
      .setPayload(SnapshotRequest)
      .addSuccess(ImageInfo, { status: 201 })
      .annotate(Description, "Makes an image of its layers, and a new one with its changes."),
  )
  .add(
    Endpoint.post("verify", "/sandboxes/:id/verifications")
      .setPath(InSandbox)
      .setPayload(VerifyRequest)
      .addSuccess(VerifyResult)
      .annotate(Description, "Runs hidden tests on its workspace, in a clean sandbox."),
  )
  .add(
    Endpoint.post("call", "/calls")
      .setPayload(Commands.CallRequest)
      .addSuccess(Commands.CallResult)
      .annotate(Description, "Runs one command in a new `fncall` sandbox, and removes that."),
  );
