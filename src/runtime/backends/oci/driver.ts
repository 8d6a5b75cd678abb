/** Containers and function calls on crun or runc: the dense, fast path. */
import { resolve } from "node:path";
import { refuse } from "../../../archive/errors.ts";
import type { Roots } from "../../images/types.ts";
import type { Devices } from "../../layers/types.ts";
import { joinFiles, openCgroupTree, removeTreeIfEmpty } from "../cgroups/tree.ts";
import type { Blueprint, Driver, DriverContext, Instance, LayeredRoot } from "../driver.ts";
import { Boxes, checkSandboxId } from "./boxes.ts";
import { containerInstance, startContainer } from "./container.ts";
import { openDisks } from "./disks.ts";
import { Instances } from "./instance.ts";
import { openLauncher } from "./launcher.ts";
import { lowerOf } from "./lowers.ts";
import { Pools } from "./pools.ts";
import { recover } from "./recovery.ts";
import { findRuntime } from "./tools.ts";

const backends = {
  container: { overheadMiB: 2, pool: false, pause: true, reclaim: true },
  fncall: { overheadMiB: 2, pool: true },
} as const;

function checkedRoot({ id, backend, root }: Blueprint): LayeredRoot {
  checkSandboxId(id);
  if (!(backend in backends)) refuse(`the oci driver does not serve the backend ${backend}`);
  if ("layers" in root) return root;
  return refuse("the oci driver runs imported images, not those of a Docker Engine");
}

/**
 * `runtime` is "crun", "runc" or a path. By default it is crun if installed, or else runc. Without
 * `devices`, every image is unpacked.
 */
export async function openOciDriver(
  context: DriverContext,
  options: { roots: Roots; devices?: Devices | null; runtime?: string },
): Promise<Driver> {
  const { warn } = context;
  const runtime = await findRuntime(options.runtime);
  const tree = openCgroupTree(context);
  const homes = joinFiles(tree, tree.folders("agents"));
  const launcher = await openLauncher(homes).catch((error: unknown) => {
    removeTreeIfEmpty(tree);
    throw error;
  });
  const boxes = new Boxes(context.folder, tree, launcher, runtime);
  const disks = openDisks(resolve(context.folder), launcher);
  const instances = new Instances(boxes);
  const pools = new Pools(boxes, instances, warn);
  const starts = new Set<Promise<Instance>>();
  let closing: Promise<void> | null = null;

  async function start(blueprint: Blueprint): Promise<Instance> {
    if (closing !== null) throw new Error("the driver is closed");
    const lower = await lowerOf(checkedRoot(blueprint), options.roots, options.devices ?? null);
    if (blueprint.backend === "fncall") return pools.start(blueprint, lower);
    const first = await lower.use((fields) => startContainer(boxes, disks, blueprint, fields));
    return containerInstance({ boxes, instances }, blueprint, first);
  }

  async function close(): Promise<void> {
    await Promise.allSettled(starts);
    boxes.reclaimer.close();
    await pools.close();
    await disks.close();
    await launcher.close();
    instances.close();
    const isEmpty = boxes.list().length === 0;
    boxes.close();
    if (isEmpty) removeTreeIfEmpty(tree);
  }

  return {
    name: "oci",
    backends,
    start(blueprint) {
      const started = start(blueprint);
      starts.add(started);
      return started.finally(() => starts.delete(started));
    },
    async recover(wanted) {
      return recover({ boxes, instances, pools, launcherPid: await launcher.pid(), warn }, wanted);
    },
    sizePool: (project, image, size) => pools.resize(project, image, size),
    measureOwnMiB: () => instances.agentsMiB(),
    close: () => (closing ??= close()),
  };
}
