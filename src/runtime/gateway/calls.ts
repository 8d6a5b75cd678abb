/** A function call is a `fncall` sandbox that gets its files, runs one command, and is removed. */
import { posix } from "node:path";
import type { CallRequest, CallResult, CommandRequest, Language } from "../../sdk/api/commands.ts";
import type { CreateRequest } from "../../sdk/api/sandboxes.ts";
import type { GivenFile } from "../link/messages.ts";
import { fieldProblem, hasCode, problem, ProblemError, quoted } from "../problem.ts";
import { ignore } from "../promises.ts";
import type { CreateKey } from "./bindings.ts";
import type { Caller } from "./caller.ts";
import { type CreateParts, keyOf, makeSandboxes } from "./creates.ts";
import { type IsWanted, JointRequests } from "./joint.ts";

const callFolder = "/work";
const commandId = "call";
const defaultTimeoutMs = 60_000;
// A call whose client has been away this long is given up.
const returnWithinMs = 3000;
// Only a gateway that died leaves a call's sandbox idle. Its client may still come back.
const idleTtlMs = 120_000;

const runners: Record<Language, readonly [program: string, file: string]> = {
  python: ["python3", "main.py"],
  node: ["node", "main.js"],
  bash: ["bash", "main.sh"],
  sh: ["sh", "main.sh"],
};

interface Plan {
  readonly create: CreateRequest;
  readonly files: readonly GivenFile[];
  readonly command: CommandRequest;
}

function planOf(request: CallRequest): Plan {
  const {
    code,
    language,
    files: given = [],
    argv,
    command,
    stdin,
    maxOutputBytes,
    mergeStderr,
    ...rest
  } = request;
  const { timeoutMs = defaultTimeoutMs, cwd = callFolder, ...environment } = rest;
  if ([code, argv, command].filter((it) => it !== undefined).length !== 1) {
    throw fieldProblem("code", "give one of code, argv and command");
  }
  if (code === undefined && language !== undefined)
    throw fieldProblem("language", "applies only to code");
  const [program, mainFile] = runners[language ?? "python"];
  const files = given.map(({ path, base64, mode = 0o644 }, index) => {
    const normal = posix.normalize(path);
    const refuse = (cause: string): Error =>
      fieldProblem(`files[${index}].path`, `${quoted(path)} ${cause}`);
    if (/(^|\/)\.\.?(\/|$)|\/$/.test(normal))
      throw refuse("must name a file, within cwd or from /");
    if (code !== undefined && normal === mainFile) throw refuse("is where code goes");
    return { path: normal, bytes: Buffer.from(base64, "base64"), mode };
  });
  if (code !== undefined) files.push({ path: mainFile, bytes: Buffer.from(code), mode: 0o644 });
  const what = code === undefined ? { argv, command } : { argv: [program, mainFile] };
  return {
    create: {
      ...environment,
      cwd,
      backend: "fncall",
      idleTtlMs,
      ...(timeoutMs > 0 && { ttlMs: 0 }),
    },
    files,
    command: { ...what, stdin, timeoutMs, maxOutputBytes, mergeStderr },
  };
}

async function call(
  parts: CreateParts,
  key: CreateKey,
  plan: Plan,
  isWanted: IsWanted,
): Promise<CallResult> {
  const sandboxes = await makeSandboxes(parts, key, plan.create, isWanted);
  const sandbox = sandboxes[0]!.id;
  const { link, target } = parts.edges.route(key, sandbox);
  let staysForRepeat = false;
  try {
    const command = { ...target, command: commandId, waitMs: returnWithinMs };
    let info = await link
      .ask("run", { ...command, request: plan.command, files: plan.files })
      .catch((error: unknown) => {
        // An earlier try may have begun it, so that is its result.
        if (!(error instanceof ProblemError && error.problem.outcome === "lost")) throw error;
        return link.ask("wait", { ...command, resumes: false }).catch(() => Promise.reject(error));
      });
    while (info.end === null) {
      const wasWanted = isWanted();
      info = await link.ask("wait", { ...command, resumes: true });
      const isAbandoned = info.end === null && !wasWanted && !isWanted();
      // First, as a client that comes back must not take the removal for its call's result.
      if (isAbandoned && (await parts.bindings.giveUp(key))) {
        await link.ask("remove", target);
        throw problem("unavailable", "the client left before the call had ended");
      }
    }
    return { sandbox, end: info.end, stdout: info.stdout!, stderr: info.stderr! };
  } catch (error) {
    staysForRepeat = hasCode(error, "unavailable");
    throw error;
  } finally {
    // The result stands even if the removal is slow.
    if (!staysForRepeat) await link.ask("remove", target).catch(ignore);
  }
}

export class Calls {
  private readonly parts: CreateParts;
  private readonly joint = new JointRequests<CallResult>();

  constructor(parts: CreateParts) {
    this.parts = parts;
  }

  async call(caller: Caller, request: CallRequest, client: IsWanted): Promise<CallResult> {
    const plan = planOf(request);
    const key = keyOf(caller, request);
    return this.joint.run(key, client, (isWanted) => call(this.parts, key, plan, isWanted));
  }
}
