import { randomUUID } from "node:crypto";
import type { Dropped, VerifyRequest, VerifyResult } from "./api/verifications.ts";
import { type CallOptions, encodeInputs } from "./call.ts";
import { type Program, programFields } from "./launch.ts";
import { type Abortable, refuseUnknown } from "./options.ts";
import { type CommandResult, resultOf } from "./result.ts";
import type { Transport } from "./transport.ts";

/** A `signal` ends the wait, and not the verifier: its result is kept for its `key`. */
export interface VerifyOptions
  extends
    Omit<VerifyRequest, "workspace" | "files" | "stdin" | "argv" | "command">,
    Pick<CallOptions, "files" | "stdin">,
    Abortable {
  /** The files and folders whose changes the verifier gets. It gets no others. */
  readonly workspace: string | readonly string[];
}

/** Its `id` is the verification's key. */
export interface Verification extends CommandResult {
  /** The verifier's, which has ended. Null if the agent left nothing to verify; see `reason`. */
  readonly sandbox: string | null;
  /** The first 100 changes in the workspace that the verifier did not get. */
  readonly dropped: readonly Dropped[];
}

export async function verify(
  transport: Transport,
  sandboxPath: string,
  program: Program,
  options: VerifyOptions,
): Promise<Verification> {
  const { key = randomUUID(), workspace, files, stdin, signal, ...rest } = { ...options };
  const { argv, command } = rest as Partial<VerifyRequest>;
  refuseUnknown({ argv, command });
  const json = {
    ...{ ...rest, ...programFields(program), ...encodeInputs({ files, stdin }), key },
    workspace: typeof workspace === "string" ? [workspace] : workspace,
  };
  const call = { method: "POST", path: `${sandboxPath}/verifications`, json, signal };
  const { sandbox, dropped, end, stdout, stderr } = await transport.json<VerifyResult>(call);
  return Object.assign(resultOf(key, end, stdout, stderr), { sandbox, dropped });
}
