/** Requests that a sandbox's driver serves, rather than its agent. */
import { codeOf } from "../../archive/errors.ts";
import { InputError } from "../../core/errors.ts";
import type { LayerInfo } from "../../sdk/api/images.ts";
import { limits } from "../../sdk/api/limits.ts";
import type { Screen } from "../backends/driver.ts";
import type { Stores } from "../layers/types.ts";
import type { Handlers } from "../link/link.ts";
import { type edgeCalls, hasOwnKernel, type Target } from "../link/messages.ts";
import { messageOf, problem, type ProblemError } from "../problem.ts";
import { takeSnapshot } from "../snapshots/take.ts";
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

export function machineRequests(
  node: LiveNode,
  { tars, drafts }: Stores,
): Pick<Handlers<typeof edgeCalls>, "snapshot" | "captureScreen" | "sendInput"> {
  async function onScreen<A>(
    target: Target,
    work: (screen: Screen, sandbox: Sandbox) => Promise<A>,
  ): Promise<A> {
    const sandbox = await liveOf(await find(node, target));
    const { screen } = sandbox.inside!.instance;
    if (screen === undefined) throw unable(sandbox.record, "screen");
    return doChore(node, sandbox, () => work(screen, sandbox));
  }

  async function storeChanges(
    record: SandboxRecord,
    inside: Inside,
    exclude: readonly string[],
  ): Promise<LayerInfo> {
    const sinceMs = nowMs();
    const packChanges = (file: string): Promise<void> =>
      pack(record, inside, file).then(() => failIfEnded(record));
    const isInGuest = hasOwnKernel(record.spec.backend);
    const parts = { packChanges, line: inside.line, setup: record.setup, isInGuest, drafts, tars };
    const changes = await takeSnapshot(parts, exclude).catch((error: unknown) => {
      const fault = node.layerFault(record, sinceMs);
      throw fault === null ? error : problem("internal", fault);
    });
    failIfEnded(record);
    return changes;
  }

  return {
    async snapshot({ exclude, ...target }) {
      const sandbox = await liveOf(await find(node, target));
      const { record } = sandbox;
      const { root, env, cwd, user } = record.setup;
      if ("engineImage" in root) {
        throw problem("unsupported", "a snapshot needs an imported image, and not an Engine's own");
      }
      if ("disk" in root || sandbox.inside!.instance.packChanges === undefined) {
        throw unable(record, "snapshots");
      }
      if (root.layers.length >= limits.snapshotLayers) {
        throw problem("too-large", `an image has at most ${limits.snapshotLayers} layers`);
      }
      const changes = await doChore(node, sandbox, (it) => storeChanges(record, it, exclude));
      await sandbox.trajectory.note({ type: "snapshot" });
      return { changes, root, env, cwd, user };
    },
    captureScreen: (target) => onScreen(target, (screen) => screen.capture()),
    sendInput: ({ actions, ...target }) =>
      onScreen(target, async (screen, { trajectory }) => {
        await screen.send(actions);
        await trajectory.append({ body: { type: "input", actions } });
      }),
  };
}
