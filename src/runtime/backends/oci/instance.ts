/** What a container and a call have in common, once they run. */
import { type CgroupReader, openCgroupReader } from "../cgroups/usage.ts";
import type { Ending, Instance, Use } from "../driver.ts";
import type { Boxes } from "./boxes.ts";

export const agentSocket = "agent";

/** Makes instances, and keeps their descriptors and what they know of the agents' cgroup. */
export class Instances {
  readonly #boxes: Boxes;
  readonly #agents: CgroupReader;
  readonly #readers = new Set<CgroupReader>();
  /** Each OOM kill among the agents explains one end at most. */
  #explainedKills = 0;

  constructor(boxes: Boxes) {
    this.#boxes = boxes;
    this.#agents = this.#open("agents");
  }

  /** `destroy` is called until it succeeds, and never twice at once. */
  make(box: string, cgroup: string, destroy: () => Promise<void>, isAdopted = false): Instance {
    // A call's box and cgroup serve the next call, so nothing here may touch them after `remove`.
    let isRemoved = false;
    let removal: Promise<void> | null = null;
    let reader: CgroupReader | null = null;
    let use: Use = { cpuMs: 0, memoryMiB: 0 };
    let ending: Ending | null = null;
    const killsAtStart = isAdopted ? 0 : this.#agents.oomKills();
    return {
      connect: async () => {
        if (isRemoved) throw new Error("the sandbox has been removed");
        return { stream: await this.#boxes.connect(box, agentSocket), isReused: false };
      },
      measure: () => {
        // Opened late, since most calls end before any sample.
        if (!isRemoved) use = (reader ??= this.#openIfThere(cgroup))?.read() ?? use;
        return Promise.resolve(use);
      },
      measureDiskMiB: () => this.#boxes.diskMiBOf(box),
      explainEnd: () => Promise.resolve((ending ??= this.#explain(box, killsAtStart))),
      remove: () => {
        isRemoved = true;
        if (reader !== null) this.#readers.delete(reader);
        reader?.close();
        return (removal ??= destroy().catch((error: unknown) => {
          removal = null;
          throw error;
        }));
      },
    };
  }

  agentsMiB(): number {
    return this.#agents.read().memoryMiB;
  }

  close(): void {
    for (const reader of this.#readers) reader.close();
  }

  /** No task can signal the agent or share its cgroup, so its end is never the task's doing. */
  #explain(box: string, killsAtStart: number): Ending {
    if (this.#agents.oomKills() > Math.max(killsAtStart, this.#explainedKills)) {
      this.#explainedKills = Math.max(killsAtStart, this.#explainedKills) + 1;
      return { outcome: "evicted", reason: "the node ran out of memory, and killed the agent" };
    }
    const complaint = this.#boxes.complaintOf(box);
    return { outcome: "lost", reason: `the agent is gone${complaint && `: ${complaint}`}` };
  }

  #open(path: string): CgroupReader {
    const { tree } = this.#boxes;
    const folders = [tree.folder("cpuacct", path), tree.folder("memory", path)] as const;
    const reader = openCgroupReader(tree.version, ...folders);
    this.#readers.add(reader);
    return reader;
  }

  #openIfThere(cgroup: string): CgroupReader | null {
    try {
      return this.#open(`sandboxes/${cgroup}`);
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code === "ENOENT") return null;
      throw error;
    }
  }
}
