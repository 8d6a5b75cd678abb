/** A verification runs a command on a sandbox's workspace, in a clean sandbox with hidden tests. */
import * as Schema from "effect/Schema";
import { CallRequest, CommandEnd, Output, programFields } from "./commands.ts";
import { Env, ImageName, integer, Key, listOf, Name, oneOf, optional, Path } from "./fields.ts";
import { limits } from "./limits.ts";
import { NetworkRules } from "./network.ts";
import { DriverName, environmentFields } from "./sandboxes.ts";

/** On a verifier's sandbox. Its value is the id of the sandbox that it judges. */
export const verifierLabel = "dsec/verifies";

export const VerifyRequest = Schema.Struct({
  key: optional(Key, "A repeat joins the first run, or returns its result."),
  workspace: listOf(Path, 1, limits.excludedPaths).annotations({
    description: "The files and folders whose changes the verifier gets. It gets no others.",
  }),
  ignore: optional(
    listOf(Path, 0, limits.excludedPaths),
    "Paths whose changes are dropped, and which need not exist. `**/NAME` is that name in any folder, and may have stars.",
  ),
  layers: optional(
    listOf(ImageName, 0, limits.sandboxStack - 2),
    "Images with the hidden tests. Their files win over the sandbox's.",
  ),
  files: CallRequest.fields.files.annotations({
    description: "More hidden tests, which win over all else. They belong to root.",
  }),
  ...programFields,
  timeoutMs: optional(integer(1, 86_400_000), "Ten minutes by default."),
  cwd: optional(Path, "Where the command starts. Relative to the sandbox's."),
  env: optional(Env, "Added to the sandbox's environment, which comes without its secrets."),
  user: optional(Name, "The sandbox's user by default."),
  backend: optional(
    oneOf("container", "microvm", ...DriverName.literals),
    "The sandbox's own by default. A verifier is never privileged.",
  ),
  network: optional(
    NetworkRules,
    "Without this it has only its loopback, whatever the sandbox has.",
  ),
  cpu: environmentFields.cpu,
  memoryMiB: environmentFields.memoryMiB,
  diskMiB: environmentFields.diskMiB,
}).annotations({ identifier: "VerifyRequest" });
export type VerifyRequest = typeof VerifyRequest.Type;

/** A change in the workspace that the verifier did not get. */
export const Dropped = Schema.Struct({
  path: Schema.String,
  cause: Schema.Literal("ignored", "tests", "symlink", "special", "not-a-folder"),
});
export type Dropped = typeof Dropped.Type;

export const VerifyResult = Schema.Struct({
  /** The verifier's. Null if the agent left nothing to verify, and `end.reason` then says why. */
  sandbox: Schema.NullOr(Schema.String),
  end: CommandEnd,
  stdout: Output,
  stderr: Output,
  /** The first 100. */
  dropped: Schema.Array(Dropped),
}).annotations({ identifier: "VerifyResult" });
export type VerifyResult = typeof VerifyResult.Type;
