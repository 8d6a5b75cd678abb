/** Starts a sandbox of the `container` backend: a box whose first process is the agent. */
import { basename, dirname } from "node:path";
import { limitsWithQos, reserveCores } from "../cgroups/qos.ts";
import { type CgroupTree, joinFile, neededControllers } from "../cgroups/tree.ts";
import type { Blueprint, Instance } from "../driver.ts";
import { type Boxes, Handover } from "./boxes.ts";
import { withChanges } from "./changes.ts";
import {
  agentPath,
  hostname,
  type Mount,
  newMount,
  readOnlyBind,
  sandboxDevices,
} from "./config.ts";
import type { Disks } from "./disks.ts";
import { type FirstProcess, pathIn } from "./first-process.ts";
import { agentSocket, type Instances } from "./instance.ts";
import type { LowerFields } from "./lowers.ts";
import { pauseOf } from "./pauses.ts";

/** The cgroups that a sandbox's commands join, one in each hierarchy. */
export function commandCgroups(tree: CgroupTree, name: string): string[] {
  return tree.folders(`sandboxes/${name}`, [...neededControllers, "freezer"]);
}

/** The agent's command line. `reach` gives a cgroup's path as the opening process sees it. */
export function agentArguments(
  tree: CgroupTree,
  name: string,
  handover: Handover,
  reach = (path: string): string => path,
): string[] {
  const listener = handover.add("socket", agentSocket);
  const joins = commandCgroups(tree, name).flatMap((folder) =>
    tree.version === 1
      ? ["--join-fd", handover.add("file", reach(joinFile(1, folder)))]
      : ["--cgroup-fd", handover.add("folder", reach(folder))],
  );
  const memory = handover.add("folder", reach(tree.folder("memory", "sandboxes", name)));
  const pids = handover.add("folder", reach(tree.folder("pids", "sandboxes", name)));
  return [agentPath, "--listen-fd", listener, ...joins, "--memory-fd", memory, "--pids-fd", pids];
}

/** The JVM, Node and Go size themselves by what they find in /sys/fs/cgroup. */
function cgroupMounts(tree: CgroupTree, id: string): Mount[] {
  const own = (controller: (typeof neededControllers)[number]): string =>
    tree.folder(controller, "sandboxes", id);
  if (tree.version === 2) return [readOnlyBind(own("memory"), "/sys/fs/cgroup")];
  // Where cpu and cpuacct share a hierarchy, programs look under all three names.
  const sources = new Map<string, string>();
  for (const controller of neededControllers) {
    sources.set(basename(dirname(tree.folder(controller))), own(controller));
    sources.set(controller, own(controller));
  }
  // The JVM ignores every v1 limit unless it finds a cpuset. Commands stay in that of the agents.
  for (const cpuset of tree.folders("agents", ["cpuset"])) sources.set("cpuset", cpuset);
  return [
    // Not by `readonlyPaths`: under a path named there, crun leaves read-only binds writable.
    newMount("tmpfs", "/sys/fs/cgroup", "ro", "nosuid", "nodev", "noexec", "mode=755", "size=4k"),
    ...[...sources].map(([name, source]) => readOnlyBind(source, `/sys/fs/cgroup/${name}`)),
  ];
}

export async function startContainer(
  boxes: Boxes,
  disks: Disks,
  blueprint: Blueprint,
  lower: LowerFields,
): Promise<FirstProcess> {
  const { tree } = boxes;
  const { id } = blueprint;
  const handover = new Handover();
  const plan = {
    args: [
      ...agentArguments(tree, id, handover),
      ...boxes.homes().flatMap((home) => ["--home-fd", handover.add("file", home)]),
    ],
    mounts: [...sandboxDevices(blueprint.memoryMiB), ...cgroupMounts(tree, id)],
    capabilities: [],
    isProcShown: true,
  };
  const cgroup = commandCgroups(tree, id);
  const limit = limitsWithQos(tree, blueprint).map((it) => boxes.settingIn(id, it));
  const first = await disks.withDisk(blueprint.diskMiB, (disk) =>
    boxes.start(id, plan, handover, { ...lower, hostname, cgroup, limit, ...disk }),
  );
  await reserveCores(blueprint.qos, () => [first.pid]).catch(async (error: unknown) => {
    await boxes.remove(id, first);
    throw error;
  });
  return first;
}

/** `first` is null if it has ended. An adopted one serves only after `adopt`. */
export function containerInstance(
  { boxes, instances }: { readonly boxes: Boxes; readonly instances: Instances },
  blueprint: Blueprint,
  first: FirstProcess | null,
  isAdopted = false,
): Instance & { adopt(): Promise<void> } {
  const { id } = blueprint;
  const plain = instances.make(id, id, () => boxes.remove(id, first), isAdopted);
  const pause = pauseOf(boxes, blueprint, first, plain);
  return withChanges(boxes, id, pause, {
    ...plain,
    ...pause.methods,
    adopt: () => pause.adopt(),
    measure: () => pause.measure(),
    jack: () => Promise.resolve().then(() => ({ namespace: pathIn(first, "ns/net"), tap: null })),
    async remove() {
      await pause.stopWork();
      // On cgroup v1 a frozen process cannot die.
      boxes.thaw(id);
      return plain.remove();
    },
  });
}
