/** Takes a sandbox's workspace, and says what its verifier is to be. Nothing starts here. */
import { posix } from "node:path";
import { InputError } from "../../core/errors.ts";
import type { CommandRequest } from "../../sdk/api/commands.ts";
import type { LayerInfo } from "../../sdk/api/images.ts";
import { limits } from "../../sdk/api/limits.ts";
import type { CreateRequest, SandboxInfo } from "../../sdk/api/sandboxes.ts";
import { type Dropped, verifierLabel, type VerifyRequest } from "../../sdk/api/verifications.ts";
import type { edgeCalls } from "../link/messages.ts";
import { fieldProblem, quoted } from "../problem.ts";
import type { Caller } from "./caller.ts";
import { type Catalogue, noSuchImage } from "./catalogue.ts";
import type { Contents } from "./contents.ts";
import { type Environment, findImage, type ImageSources } from "./environment.ts";

/** As it is stored. */
export interface Plan {
  readonly create: CreateRequest;
  /** In place of what the names in `create` mean by now. */
  readonly environment: Environment;
  readonly command: CommandRequest;
  readonly dropped: readonly Dropped[];
}

export interface PlanParts extends ImageSources {
  readonly contents: Contents;
}

type Taken = (typeof edgeCalls)["packWorkspace"]["reply"]["Type"];
type LayeredRoot = Taken["root"];

const defaultTimeoutMs = 600_000;
// Only a gateway that never comes back leaves a verifier idle.
const idleTtlMs = 600_000;

/** Without a stack unless each has one. */
function joined(roots: readonly LayeredRoot[]): LayeredRoot {
  const layers = roots.flatMap((it) => it.layers);
  if (roots.some(({ stack = [] }) => stack.length === 0)) return { layers };
  return { layers, stack: roots.flatMap((it) => it.stack!) };
}

async function findTests(
  catalogue: Catalogue,
  caller: Caller,
  names: readonly string[],
): Promise<LayeredRoot[]> {
  const roots: LayeredRoot[] = [];
  for (const [index, name] of names.entries()) {
    const [field, image] = [`layers[${index}]`, await findImage(catalogue, caller, name)];
    if (image === undefined) throw noSuchImage(name, field);
    if (image.disk !== null) throw fieldProblem(field, `${quoted(name)} is a disk`, "unsupported");
    roots.push({ layers: image.layers, stack: image.stack });
  }
  return roots;
}

/** An edge that unpacks images names no stack, and the verifier may run on one that needs it. */
async function stacked(catalogue: Catalogue, root: LayeredRoot): Promise<LayeredRoot> {
  if (root.stack !== undefined) return root;
  const stack = await catalogue.convert(root.layers).catch((error: unknown) => {
    if (error instanceof InputError) return undefined;
    throw error;
  });
  return { ...root, stack };
}

/** Alone, so that the layers below are neither read nor converted again. */
async function rootOfChanges(catalogue: Catalogue, layer: LayerInfo): Promise<LayeredRoot> {
  const stack = await catalogue.convert([layer]).catch((error: unknown) => {
    throw error instanceof InputError
      ? fieldProblem("workspace", error.message, "conflict")
      : error;
  });
  return { layers: [layer], stack };
}

function createOf(judged: SandboxInfo, request: VerifyRequest): CreateRequest {
  const { id, image, pids, job, priority, qos, protect, privileged } = judged;
  const { cpu = judged.cpu, memoryMiB = judged.memoryMiB, diskMiB = judged.diskMiB } = request;
  const { backend = judged.backend === "container" ? judged.driver : judged.backend } = request;
  return {
    ...{ image, layers: [...judged.layers, ...(request.layers ?? [])], backend },
    ...{ cpu, memoryMiB, diskMiB, pids, priority, qos, protect, ttlMs: 0, idleTtlMs },
    job: job || undefined,
    setuid: judged.setuid && !privileged,
    labels: { ...judged.labels, [verifierLabel]: id },
    network: request.network,
  };
}

/** A `conflict` in the field `workspace` is the sandbox's own doing. */
export async function planVerification(
  { catalogue, contents, edges }: PlanParts,
  caller: Caller,
  sandbox: string,
  request: VerifyRequest,
): Promise<Plan> {
  const { workspace, ignore = [], argv, command, stdin, maxOutputBytes, mergeStderr } = request;
  if ((argv === undefined) === (command === undefined)) {
    throw fieldProblem("command", "give one of argv and command");
  }
  const { link, target } = edges.route(caller, sandbox);
  const judged = await link.ask("inspect", target);
  const tests = await findTests(catalogue, caller, request.layers ?? []);
  const files = (request.files ?? []).map(({ path, base64, mode = 0o644 }) => {
    return { path, bytes: Buffer.from(base64, "base64"), mode };
  });
  let taken!: Taken;
  const changes = await contents.adoptLayer(target.project, async () => {
    const wishes = { workspace, ignore, files, commandCwd: request.cwd ?? "." };
    const hidden = tests.length > 0 ? joined(tests) : null;
    taken = await link.ask("packWorkspace", { ...target, ...wishes, tests: hidden });
    return taken.changes;
  });
  const root = joined([
    await stacked(catalogue, taken.root),
    ...tests,
    await rootOfChanges(catalogue, changes),
  ]);
  if ((root.stack?.length ?? 0) > limits.sandboxStack) {
    const cause = `with the sandbox's and its workspace, there are ${root.stack!.length} EROFS layers, and a verifier takes ${limits.sandboxStack}`;
    throw fieldProblem("layers", cause, "too-large");
  }
  const { timeoutMs = defaultTimeoutMs, user = taken.user } = request;
  return {
    create: createOf(judged, request),
    environment: {
      root: { ...root, isPassing: true },
      env: { ...taken.env, ...request.env },
      cwd: posix.resolve(taken.cwd, request.cwd ?? "."),
      user,
    },
    command: { argv, command, stdin, timeoutMs, maxOutputBytes, mergeStderr },
    dropped: taken.dropped,
  };
}
