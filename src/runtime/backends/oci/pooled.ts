/** A box of the `fncall` backend. Its first process is the supervisor of guest/launcher. */
import { randomBytes } from "node:crypto";
import type { Socket } from "node:net";
import { programPath } from "../../programs.ts";
import { fullSpeed, limitsWithQos, reserveCores } from "../cgroups/qos.ts";
import type { CgroupTree } from "../cgroups/tree.ts";
import type { Blueprint, Jack } from "../driver.ts";
import { type Boxes, commandCgroupOf, Handover, pooledPrefix } from "./boxes.ts";
import {
  hostname,
  maskedPaths,
  type Mount,
  readOnlyBind,
  sharedMemoryMiB,
  sysctls,
} from "./config.ts";
import { agentArguments, commandCgroups } from "./container.ts";
import { childrenOf, type FirstProcess, pathIn } from "./first-process.ts";
import type { LowerFields } from "./lowers.ts";
import { entriesOf, type Fields, Requester } from "./requests.ts";

const controlSocket = "control";
const supervisorPath = "/dsec-launcher";
/** After the control socket and the box, the supervisor holds the cgroups' parents. */
const firstCgroupFd = 5;
const memoryCgroupsPath = "/cgroups";
const imagePath = "/image";
const releaseTimeoutMs = 30_000;

/** The path of one of our cgroup files, as the supervisor reaches it through its descriptors. */
function reach(tree: CgroupTree, path: string): string {
  const parents = tree.folders("sandboxes");
  const at = parents.findIndex((parent) => path.startsWith(`${parent}/`));
  return `/proc/self/fd/${firstCgroupFd + at}${path.slice(parents[at]?.length)}`;
}

/** Within /sys/fs/cgroup. Node reads a limit only if it finds the soft one too. */
const shownLimits = {
  1: ["memory/memory.limit_in_bytes", "memory/memory.soft_limit_in_bytes"],
  2: ["memory.max", "memory.high", "cpu.max"],
};

function callSettings(boxes: Boxes, name: string): Fields {
  const { tree } = boxes;
  const cgroup = commandCgroupOf(name);
  const handover = new Handover();
  // The memory cgroup is made anew if a call leaves charges in it. The others of v1 hold nothing
  // that a call can read, and setting a quota refills it.
  const memory = tree.folder("memory", "sandboxes", cgroup);
  const others = commandCgroups(tree, cgroup).filter((it) => it !== memory);
  const inProc = (paths: readonly string[]): string[] =>
    paths.filter((it) => it.startsWith("/proc/")).map((it) => it.slice(1));
  return {
    hostname,
    argument: [
      ...agentArguments(tree, cgroup, handover, (path) => reach(tree, path)),
      "--seal-all-proc",
    ],
    hand: handover.hands,
    cgroup: reach(tree, memory),
    "lasting-cgroup": others.map((it) => reach(tree, it)),
    unthrottle: fullSpeed(tree).map((it) => reach(tree, boxes.settingIn(cgroup, it))),
    mask: inProc(maskedPaths),
    "shown-cgroup": `${memoryCgroupsPath}/${cgroup}`,
    "shown-limit": shownLimits[tree.version],
    usage: `${reach(tree, memory)}/memory.${tree.version === 1 ? "usage_in_bytes" : "current"}`,
    sysctl: Object.entries(sysctls).map(
      ([key, value]) => `/proc/sys/${key.replaceAll(".", "/")}=${value}`,
    ),
  };
}

/** How the supervisor gets the lower folders of its calls, and where it finds them. */
function imageOf(boxes: Boxes, lower: LowerFields): { mount: Mount; folders: string[] } {
  if ("image" in lower)
    return { mount: readOnlyBind(lower.image, imagePath), folders: [imagePath] };
  return {
    mount: { ...readOnlyBind(boxes.layersFolder, imagePath), options: ["rbind", "ro", "nodev"] },
    folders: lower.layer.map((_, at) => `${imagePath}/${at}`),
  };
}

function sizesOf({ diskMiB, memoryMiB }: Blueprint): Fields {
  return {
    "disk-mib": diskMiB,
    "memory-mib": memoryMiB,
    "shared-memory-mib": sharedMemoryMiB(memoryMiB),
  };
}

export class PooledBox {
  readonly name: string;
  readonly #boxes: Boxes;
  readonly #first: FirstProcess;
  readonly #socket: Socket;
  readonly #supervisor: Requester;

  private constructor(boxes: Boxes, name: string, first: FirstProcess, socket: Socket) {
    this.name = name;
    this.#boxes = boxes;
    this.#first = first;
    this.#socket = socket;
    this.#supervisor = new Requester(
      socket,
      socket,
      () => new Error(`the pooled container ended: ${boxes.complaintOf(name) || "it was killed"}`),
    );
  }

  /** Removes the box if it does not answer. */
  static async attach(boxes: Boxes, name: string, first: FirstProcess): Promise<PooledBox> {
    try {
      return new PooledBox(boxes, name, first, await boxes.connect(name, controlSocket));
    } catch (error) {
      const complaint = boxes.complaintOf(name);
      await boxes.remove(name, first);
      throw complaint === "" ? error : new Error(complaint, { cause: error });
    }
  }

  static async start(boxes: Boxes, lower: LowerFields): Promise<PooledBox> {
    const name = pooledPrefix + randomBytes(8).toString("hex");
    const handover = new Handover();
    handover.add("socket", controlSocket);
    handover.add("folder", boxes.folderOf(name));
    for (const parent of boxes.tree.folders("sandboxes")) handover.add("folder", parent);
    const homes = boxes.homes().map((home) => handover.add("file", home));
    const image = imageOf(boxes, lower);
    const settings = entriesOf({
      "home-fd": homes,
      lower: image.folders,
      ...callSettings(boxes, name),
    });
    const plan = {
      args: [supervisorPath, "supervise", ...settings],
      mounts: [
        readOnlyBind(programPath("dsec-launcher"), supervisorPath),
        image.mount,
        readOnlyBind(boxes.tree.folder("memory", "sandboxes"), memoryCgroupsPath),
      ],
      // For each call's devices and the overlay's deletions, and for its loopback.
      capabilities: ["CAP_MKNOD", "CAP_NET_ADMIN"],
      isProcShown: false,
    };
    return PooledBox.attach(boxes, name, await boxes.start(name, plan, handover, lower));
  }

  /** The id of the call that holds it, or null. */
  async holder(): Promise<string | null> {
    return (await this.#supervisor.ask("ping")) || null;
  }

  /** No later call gets that namespace. It rides on a ping, whose answer names the holder. */
  async jack(): Promise<Jack> {
    const [, descriptor] = (await this.#supervisor.ask("ping", { "lend-network": 1 })).split(" ");
    if (descriptor === undefined) {
      throw new Error("the call has ended, so it has no network to lend");
    }
    return { namespace: pathIn(this.#first, `fd/${descriptor}`), tap: null };
  }

  async prepare(like: Blueprint): Promise<void> {
    await this.#supervisor.ask("prepare", sizesOf(like));
  }

  async claim(blueprint: Blueprint): Promise<void> {
    const { tree } = this.#boxes;
    const limit = limitsWithQos(tree, blueprint).map((setting) =>
      reach(tree, this.#boxes.settingIn(commandCgroupOf(this.name), setting)),
    );
    await this.#supervisor.ask("claim", { id: blueprint.id, limit, ...sizesOf(blueprint) });
    // The supervisor's one child is the call's agent.
    await reserveCores(blueprint.qos, () => childrenOf(this.#first));
  }

  /** Resolves when nothing of the call is left. After a rejection the box must be removed. */
  async release(): Promise<void> {
    const timer = setTimeout(() => this.detach(), releaseTimeoutMs);
    await this.#supervisor.ask("release").finally(() => clearTimeout(timer));
  }

  /** Leaves it running. */
  detach(): void {
    this.#socket.destroy();
  }

  remove(): Promise<void> {
    this.detach();
    return this.#boxes.remove(this.name, this.#first);
  }
}
