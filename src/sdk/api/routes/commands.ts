import * as Endpoint from "@effect/platform/HttpApiEndpoint";
import * as Group from "@effect/platform/HttpApiGroup";
import * as HttpApiSchema from "@effect/platform/HttpApiSchema";
import { Description } from "@effect/platform/OpenApi";
import * as Schema from "effect/Schema";
import * as Commands from "../commands.ts";
import { Key } from "../fields.ts";
import { Needs } from "../permissions.ts";
import { Bytes, Flag, InSandbox, Offset, param, WaitQuery } from "./parts.ts";

const InCommand = Schema.Struct({ id: Schema.String, command: Key });

const PollQuery = Schema.Struct({
  ...WaitQuery.fields,
  resume: param(Flag, "False leaves a paused sandbox paused, as when a wait is only continued."),
});
const OutputQuery = Schema.Struct({
  stdout: param(Offset, "The offset to start from."),
  stderr: param(Offset, "The offset to start from."),
});
const StdinQuery = Schema.Struct({
  offset: param(Offset, "Bytes written before. With it, a repeated write changes nothing."),
  close: param(Flag, "End stdin after these bytes."),
});

const commandPath = "/sandboxes/:id/commands/:command";
export const commands = Group.make("commands")
  .annotate(Needs, "run")
  .add(
    Endpoint.post("run", "/sandboxes/:id/commands")
      .setPath(InSandbox)
      .setUrlParams(WaitQuery)
      .setPayload(Commands.CommandRequest)
      .addSuccess(Commands.CommandInfo),
  )
  .add(
    Endpoint.get("list", "/sandboxes/:id/commands")
      .annotate(Needs, "read")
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

export const trajectories = Group.make("trajectories")
  .annotate(Needs, "read")
  .add(
    Endpoint.get("read", "/sandboxes/:id/trajectory")
      .setPath(InSandbox)
      .setUrlParams(Schema.Struct({ from: param(Offset, "The step to start from.") }))
      .addSuccess(HttpApiSchema.Text({ contentType: "application/x-ndjson" }))
      .annotate(Description, "One TrajectoryEntry a line, up to the present. It wakes nothing."),
  );
