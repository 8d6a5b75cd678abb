/** The memory of all of an edge's cgroups together, which is cheap enough to read very often. */
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { hierarchyOf } from "./hierarchy.ts";

export interface NodeMemoryReading {
  /** What the kernel cannot drop: all but the page cache. */
  readonly heldMiB: number;
  readonly activeCacheMiB: number;
}

const formats = {
  1: { usage: "memory.usage_in_bytes", limit: "memory.limit_in_bytes", prefix: "total_" },
  2: { usage: "memory.current", limit: "memory.max", prefix: "" },
} as const;

// The kernel's delay grows with the square of the excess. At 3% it is 57 ms for each 256 KiB: long
// enough for the ladder, and short enough that without a daemon the limit is still reached.
const slowedShareOfLimit = 0.03;

export class NodeMemory {
  readonly #version: 1 | 2;
  readonly #folder: string;

  private constructor(version: 1 | 2, folder: string) {
    this.#version = version;
    this.#folder = folder;
  }

  /** Null if no driver of this edge has made cgroups. */
  static find(edgeName: string): NodeMemory | null {
    const hierarchy = hierarchyOf("memory");
    if (hierarchy === undefined) return null;
    const folder = join(hierarchy.mountPoint, `dsec-${edgeName}`);
    return existsSync(folder) ? new NodeMemory(hierarchy.version, folder) : null;
  }

  /** Where the kernel kills. */
  get limitMiB(): number {
    return this.#readMiB(join("sandboxes", formats[this.#version].limit));
  }

  read(): NodeMemoryReading {
    const { usage, prefix } = formats[this.#version];
    const stat = readFileSync(join(this.#folder, "memory.stat"), "latin1");
    const statMiB = (name: string): number =>
      Number(new RegExp(`^${prefix}${name} (\\d+)`, "m").exec(stat)?.[1] ?? 0) / 2 ** 20;
    const activeCacheMiB = statMiB("active_file");
    const heldMiB = this.#readMiB(usage) - activeCacheMiB - statMiB("inactive_file");
    return { heldMiB: Math.max(0, heldMiB), activeCacheMiB };
  }

  /**
   * Has v2 slow down allocations just under the limit, but never under `leastMiB`. v1 could only
   * switch its killer off, which fails system calls with ENOMEM, and hangs all without a daemon.
   */
  slowNearLimit(leastMiB: number): void {
    if (this.#version === 1) return;
    const { limitMiB } = this;
    const highMiB = Math.ceil(Math.max(leastMiB, (1 - slowedShareOfLimit) * limitMiB));
    const high = highMiB < limitMiB ? String(highMiB * 2 ** 20) : "max";
    writeFileSync(join(this.#folder, "sandboxes", "memory.high"), high);
  }

  #readMiB(file: string): number {
    const text = readFileSync(join(this.#folder, file), "latin1");
    return text.startsWith("max") ? Infinity : Number(text) / 2 ** 20;
  }
}
