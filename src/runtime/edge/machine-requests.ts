/** Requests that a sandbox's driver serves, rather than its agent. */
import { codeOf } from "../../archive/errors.ts";
import { InputError } from "../../core/errors.ts";
import { limits } from "../../sdk/api/limits.ts";
import type { LayeredRoot, Screen } from "../backends/driver.ts";
import type { Stores } from "../layers/types.ts";
import type { Handlers } from "../link/link.ts";
import { type edgeCalls, hasOwnKernel, type Target } from "../link/messages.ts";
import { messageOf, problem, type ProblemError } from "../problem.ts";
import { takeSnapshot } from "../snapshots/take.ts";
import { takeWorkspace } from "../snapshots/workspace/take.ts";
import { nowMs } from "../time.ts";
import { askCore, find, liveOf } from "./finding.ts";
import type { LiveNode } from "./node.ts";
import { endedProblem, type SandboxRecord } from "./record.ts";
import type { Inside } from "./inside.ts";
import type { Sandbox } from "./sandbox.ts";

function unable({ driver, spec }: SandboxRecord, lack: string): ProblemError {
  return problem("unsupported", `a ${spec.backend} on the ${driver} driver has no ${lack}`);
}

/** Resumes the sandbox first. If that ends meanwhile, the error says how. */
function doChore<A>(
  node: LiveNode,
  sandbox: Sandbox,
  work: (inside: Inside) => Promise<A>,
): Promise<A> {
  askCore(node, sandbox, "use");
  return sandbox.chores.take(async () => {
    await sandbox.pauses.untilRunning();
    return sandbox.use(work).catch(async (error: unknown) => {
      await sandbox.failIfDead();
      throw error;
    });
  });
}

/** A removal may have cut a packing short, and no longer keeps the layers beneath. */
function failIfEnded(record: SandboxRecord): void {
  if (record.end !== null) throw endedProblem(record);
}

async function pack(record: SandboxRecord, inside: Inside, file: string): Promise<void> {
  const { instance, line } = inside;
  failIfEnded(record);
  // Docker stops the agent with the rest.
  if (!hasOwnKernel(record.spec.backend)) return line.excusing(() => instance.packChanges!(file));
  // So that a guest that hangs is noticed as under a command.
  await line
    .use(() => instance.packChanges!(file))
    .catch((error: unknown) => {
      // All but the host's own calls fail at the guest's word, and a task may rule the guest.
      throw codeOf(error) === undefined ? new InputError({ message: messageOf(error) }) : error;
    });
}

/** `lack` is what the caller asked for. */
function rootToPack({ record, inside }: Sandbox, lack: string): LayeredRoot {
  const { root } = record.setup;
  if ("engineImage" in root) {
    throw problem("unsupported", `${lack} need an imported image, and not an Engine's own`);
  }
  if ("disk" in root || inside!.instance.packChanges === undefined) throw unable(record, lack);
  if (root.layers.length >= limits.snapshotLayers) {
    throw problem("too-large", `an image has at most ${limits.snapshotLayers} layers`);
  }
  return root;
}

export function machineRequests(
  node: LiveNode,
  { tars, volumes, drafts }: Stores,
): Pick<Handlers<typeof edgeCalls>, "snapshot" | "packWorkspace" | "captureScreen" | "sendInput"> {
  async function onScreen<A>(
    target: Target,
    work: (screen: Screen, sandbox: Sandbox) => Promise<A>,
  ): Promise<A> {
    const sandbox = await liveOf(await find(node, target));
    const { screen } = sandbox.inside!.instance;
    if (screen === undefined) throw unable(sandbox.record, "screen");
    return doChore(node, sandbox, () => work(screen, sandbox));
  }

  async function storeChanges<A>(
    sandbox: Sandbox,
    store: (packChanges: (file: string) => Promise<void>, inside: Inside) => Promise<A>,
  ): Promise<A> {
    const { record } = sandbox;
    const stored = await doChore(node, sandbox, async (inside) => {
      const sinceMs = nowMs();
      const packChanges = (file: string): Promise<void> =>
        pack(record, inside, file).then(() => failIfEnded(record));
      return store(packChanges, inside).catch((error: unknown) => {
        const fault = node.layerFault(record, sinceMs);
        throw fault === null ? error : problem("internal", fault);
      });
    });
    failIfEnded(record);
    await sandbox.trajectory.note({ type: "snapshot" });
    return stored;
  }

  return {
    async snapshot({ exclude, ...target }) {
      const sandbox = await liveOf(await find(node, target));
      const { setup, spec } = sandbox.record;
      const [root, isInGuest] = [rootToPack(sandbox, "snapshots"), hasOwnKernel(spec.backend)];
      const changes = await storeChanges(sandbox, (packChanges, { line }) =>
        takeSnapshot({ packChanges, line, setup, isInGuest, drafts, tars }, exclude),
      );
      return { changes, root, env: setup.env, cwd: setup.cwd, user: setup.user };
    },
    async packWorkspace(request) {
      const sandbox = await liveOf(await find(node, request));
      const { env, cwd, user, protect = [] } = sandbox.record.setup;
      const root = rootToPack(sandbox, "verifications");
      const parts = { root, tests: request.tests, drafts, tars, volumes };
      const taken = await storeChanges(sandbox, (packChanges) =>
        takeWorkspace({ ...parts, packChanges }, { ...request, cwd, protect }),
      );
      return { ...taken, root, env, cwd, user };
    },
    captureScreen: (target) => onScreen(target, (screen) => screen.capture()),
    sendInput: ({ actions, ...target }) =>
      onScreen(target, async (screen, { trajectory }) => {
        await screen.send(actions);
        await trajectory.append({ body: { type: "input", actions } });
      }),
  };
}
