/**
 * The HTTP API, from which the gateway's router and its OpenAPI document are both made. A request
 * carries its key as `Authorization: Bearer KEY`. Repeating any request is safe if it has a `key`.
 */
import * as HttpApi from "@effect/platform/HttpApi";
import * as Endpoint from "@effect/platform/HttpApiEndpoint";
import * as Group from "@effect/platform/HttpApiGroup";
import * as HttpApiSchema from "@effect/platform/HttpApiSchema";
import * as OpenApi from "@effect/platform/OpenApi";
import * as Schema from "effect/Schema";
import * as Commands from "./commands.ts";
import { Digest, ImageName, Key, Name, Path } from "./fields.ts";
import * as Images from "./images.ts";
import * as Jobs from "./jobs.ts";
import { KeyList, KeyRequest, NewKey } from "./keys.ts";
import { NetworkRequest } from "./network.ts";
import { Created, CreateRequest, Removed, SandboxInfo, SandboxList } from "./sandboxes.ts";
import { InputRequest } from "./screen.ts";
import { VerifyRequest, VerifyResult } from "./verifications.ts";

const { Description } = OpenApi;
const { ImageInfo, LayerInfo } = Images;

function param<A, I extends string>(
  schema: Schema.Schema<A, I>,
  description: string,
): Schema.optional<Schema.Schema<A, I>> {
  return Schema.optional(schema).annotations({ description });
}

function Count(max: number): Schema.Schema<number, string> {
  const digits = Schema.String.pipe(
    Schema.filter((it) => /^\d+$/.test(it) && Number(it) <= max, {
      message: ({ actual }) =>
        `expected a whole number from 0 to ${max}, got ${JSON.stringify(actual)}`,
    }),
  ).annotations({ jsonSchema: { type: "integer", minimum: 0, maximum: max } });
  return Schema.transform(digits, Schema.Number, { decode: Number, encode: String });
}

const Offset = Count(Number.MAX_SAFE_INTEGER);
const Flag = Schema.BooleanFromString;
const Bytes = HttpApiSchema.Uint8Array();
const Tar = HttpApiSchema.Uint8Array({ contentType: "application/x-tar" });

const InSandbox = Schema.Struct({ id: Schema.String });
const InCommand = Schema.Struct({ id: Schema.String, command: Key });

const selectorFields = {
  label: Schema.optional(Schema.Array(Schema.String)).annotations({
    description: "NAME=VALUE, or NAME for any value. Repeat it to ask for several at once.",
  }),
  job: param(Name, "Only this job's."),
};
export const ListQuery = Schema.Struct({
  ...selectorFields,
  ended: param(Flag, "Include those that have ended."),
  after: param(Schema.String, "The `next` of the page before."),
});
export const RemoveQuery = Schema.Struct({
  ...selectorFields,
  all: param(Flag, "Needed when there is no label and no job."),
});
export const WaitQuery = Schema.Struct({
  waitMs: param(
    Count(86_400_000),
    "Answer after this long even if it still runs. By default, at its end.",
  ),
});
const PollQuery = Schema.Struct({
  ...WaitQuery.fields,
  resume: param(Flag, "False leaves a paused sandbox paused, as when a wait is only continued."),
});
export const OutputQuery = Schema.Struct({
  stdout: param(Offset, "The offset to start from."),
  stderr: param(Offset, "The offset to start from."),
});
export const StdinQuery = Schema.Struct({
  offset: param(Offset, "Bytes written before. With it, a repeated write changes nothing."),
  close: param(Flag, "End stdin after these bytes."),
});
const transferFields = {
  path: Path.annotations({ description: "Relative to the sandbox's working folder." }),
  user: param(Name, "Whose rights apply, and who owns new files. The sandbox's user by default."),
};
export const TransferQuery = Schema.Struct(transferFields);
const UnpackQuery = Schema.Struct({
  ...transferFields,
  key: param(Key, "A repeat with the same key and content writes nothing."),
});
export const UploadQuery = Schema.Struct({
  ...UnpackQuery.fields,
  mode: param(
    Count(0o7777),
    "In decimal. By default an old file keeps its own, and a new one gets 0644.",
  ),
});

const sandboxes = Group.make("sandboxes")
  .add(
    Endpoint.post("create", "/sandboxes")
      .setPayload(CreateRequest)
      .addSuccess(Created, { status: 201 })
      .annotate(Description, "Waits in the queue if need be, and answers when all are ready."),
  )
  .add(Endpoint.get("list", "/sandboxes").setUrlParams(ListQuery).addSuccess(SandboxList))
  .add(Endpoint.del("removeMany", "/sandboxes").setUrlParams(RemoveQuery).addSuccess(Removed))
  .add(Endpoint.get("inspect", "/sandboxes/:id").setPath(InSandbox).addSuccess(SandboxInfo))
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
    Endpoint.put("setNetwork", "/sandboxes/:id/network")
      .setPath(InSandbox)
      .setPayload(NetworkRequest)
      .addSuccess(SandboxInfo)
      .annotate(Description, "Replaces its rules, and cuts the connections that they forbid."),
  )
  .add(
    Endpoint.post("snapshot", "/sandboxes/:id/snapshots")
      .setPath(InSandbox)
      .setPayload(Images.SnapshotRequest)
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

const commandPath = "/sandboxes/:id/commands/:command";
const commands = Group.make("commands")
  .add(
    Endpoint.post("run", "/sandboxes/:id/commands")
      .setPath(InSandbox)
      .setUrlParams(WaitQuery)
      .setPayload(Commands.CommandRequest)
      .addSuccess(Commands.CommandInfo),
  )
  .add(
    Endpoint.get("list", "/sandboxes/:id/commands")
      .setPath(InSandbox)
      .addSuccess(Commands.CommandList),
  )
  .add(
    Endpoint.get("wait", commandPath)
      .setPath(InCommand)
      .setUrlParams(PollQuery)
      .addSuccess(Commands.CommandInfo),
  )
  .add(
    Endpoint.get("output", `${commandPath}/output`)
      .setPath(InCommand)
      .setUrlParams(OutputQuery)
      .addSuccess(HttpApiSchema.Text({ contentType: "application/x-ndjson" }))
      .annotate(Description, "One OutputEvent a line, up to `end`. If it breaks off, ask again."),
  )
  .add(
    Endpoint.post("write", `${commandPath}/stdin`)
      .setPath(InCommand)
      .setUrlParams(StdinQuery)
      .setPayload(Bytes)
      .annotate(Description, "Answers when the command has taken the bytes, or has closed stdin."),
  )
  .add(
    Endpoint.post("resize", `${commandPath}/resize`)
      .setPath(InCommand)
      .setPayload(Commands.TerminalSize),
  )
  .add(
    Endpoint.post("kill", `${commandPath}/kill`)
      .setPath(InCommand)
      .setPayload(Commands.KillRequest)
      .annotate(Description, "Also reaches what a finished command left in the background."),
  );

const files = Group.make("files")
  .add(
    Endpoint.get("read", "/sandboxes/:id/file")
      .setPath(InSandbox)
      .setUrlParams(TransferQuery)
      .addSuccess(Bytes),
  )
  .add(
    Endpoint.put("write", "/sandboxes/:id/file")
      .setPath(InSandbox)
      .setUrlParams(UploadQuery)
      .setPayload(Bytes)
      .annotate(Description, "Makes missing folders. An upload that breaks off changes no file."),
  )
  .add(
    Endpoint.get("pack", "/sandboxes/:id/archive")
      .setPath(InSandbox)
      .setUrlParams(TransferQuery)
      .addSuccess(Tar)
      .annotate(Description, "A folder as the entry `./` and all below it; a file under its name."),
  )
  .add(
    Endpoint.put("unpack", "/sandboxes/:id/archive")
      .setPath(InSandbox)
      .setUrlParams(UnpackQuery)
      .setPayload(Tar)
      .annotate(Description, "Unpacks a tar into a folder, which it makes if need be."),
  );

const screens = Group.make("screens")
  .add(
    Endpoint.get("capture", "/sandboxes/:id/screen")
      .setPath(InSandbox)
      .addSuccess(HttpApiSchema.Uint8Array({ contentType: "image/png" })),
  )
  .add(
    Endpoint.post("send", "/sandboxes/:id/screen/input")
      .setPath(InSandbox)
      .setPayload(InputRequest)
      .annotate(Description, "Keyboard and pointer. A repeat does it all again."),
  );

const trajectories = Group.make("trajectories").add(
  Endpoint.get("read", "/sandboxes/:id/trajectory")
    .setPath(InSandbox)
    .setUrlParams(Schema.Struct({ from: param(Offset, "The step to start from.") }))
    .addSuccess(HttpApiSchema.Text({ contentType: "application/x-ndjson" }))
    .annotate(Description, "One TrajectoryEntry a line, up to the present. It wakes nothing."),
);

const InJob = Schema.Struct({ job: Name });
const InRollout = Schema.Struct({ job: Name, rollout: Key });
const rolloutPath = "/jobs/:job/rollouts/:rollout";
const jobs = Group.make("jobs")
  .add(Endpoint.get("list", "/jobs").addSuccess(Jobs.JobList))
  .add(Endpoint.get("inspect", "/jobs/:job").setPath(InJob).addSuccess(Jobs.JobInfo))
  .add(
    Endpoint.del("remove", "/jobs/:job")
      .setPath(InJob)
      .addSuccess(Jobs.JobInfo)
      .annotate(Description, "Ends its lease, and removes its sandboxes. Their records stay."),
  )
  .add(Endpoint.post("pause", "/jobs/:job/pause").setPath(InJob).addSuccess(Jobs.JobChange))
  .add(Endpoint.post("resume", "/jobs/:job/resume").setPath(InJob).addSuccess(Jobs.JobChange))
  .add(
    Endpoint.put("lease", "/jobs/:job/lease")
      .setPath(InJob)
      .setPayload(Jobs.LeaseRequest)
      .addSuccess(Jobs.JobInfo)
      .annotate(Description, "Takes the lease from any other holder, and resumes the job."),
  )
  .add(
    Endpoint.post("renew", "/jobs/:job/lease/renew")
      .setPath(InJob)
      .setPayload(Jobs.RenewRequest)
      .annotate(Description, "A conflict once the lease has another holder, or the job has ended."),
  )
  .add(
    Endpoint.get("listRollouts", "/jobs/:job/rollouts")
      .setPath(InJob)
      .setUrlParams(ListQuery.pick("after"))
      .addSuccess(Jobs.RolloutList),
  )
  .add(
    Endpoint.put("startRollout", rolloutPath)
      .setPath(InRollout)
      .setPayload(Jobs.RolloutRequest)
      .addSuccess(Jobs.RolloutInfo)
      .annotate(Description, "Answers once its worker's command runs. A repeat starts nothing."),
  )
  .add(
    Endpoint.get("waitForRollout", rolloutPath)
      .setPath(InRollout)
      .setUrlParams(WaitQuery)
      .addSuccess(Jobs.RolloutInfo),
  )
  .add(
    Endpoint.del("cancelRollout", rolloutPath)
      .setPath(InRollout)
      .annotate(Description, "Removes its worker and its sandboxes. Its record stays."),
  );

const NamedImage = Schema.Struct({ name: ImageName });
const images = Group.make("images")
  .add(Endpoint.get("list", "/images").addSuccess(Images.ImageList))
  .add(Endpoint.get("inspect", "/images/:name").setPath(NamedImage).addSuccess(ImageInfo))
  .add(
    Endpoint.put("put", "/images/:name")
      .setPath(NamedImage)
      .setPayload(Images.ImageRequest)
      .addSuccess(ImageInfo),
  )
  .add(Endpoint.del("remove", "/images/:name").setPath(NamedImage))
  .add(
    Endpoint.post("check", "/images/:name/check")
      .setPath(NamedImage)
      .addSuccess(Images.ImageCheck)
      .annotate(
        Description,
        "Reads all of it, and makes damaged EROFS layers again from its tars.",
      ),
  )
  .add(
    Endpoint.post("addDisk", "/disks")
      .setPayload(Bytes)
      .addSuccess(Images.DiskInfo, { status: 201 })
      .annotate(
        Description,
        "A bootable disk, raw or qcow2, plain or compressed with gzip or zstd.",
      ),
  )
  .add(
    Endpoint.post("addLayer", "/layers")
      .setPayload(Tar)
      .addSuccess(LayerInfo, { status: 201 })
      .annotate(Description, "A tar, plain or compressed with gzip or zstd."),
  )
  .add(
    Endpoint.get("inspectLayer", "/layers/:digest")
      .setPath(Schema.Struct({ digest: Digest }))
      .addSuccess(LayerInfo),
  );

const keys = Group.make("keys")
  .add(Endpoint.post("create", "/keys").setPayload(KeyRequest).addSuccess(NewKey, { status: 201 }))
  .add(Endpoint.get("list", "/keys").addSuccess(KeyList))
  .add(Endpoint.del("revoke", "/keys/:id").setPath(Schema.Struct({ id: Schema.String })));

export const api = HttpApi.make("dsec")
  .add(sandboxes)
  .add(commands)
  .add(files)
  .add(screens)
  .add(trajectories)
  .add(jobs)
  .add(images)
  .add(keys)
  .prefix("/v1");
