/** Reads a cgroup's use cheaply enough to sample thousands of them every few seconds. */
import { closeSync, openSync, readFileSync, readSync } from "node:fs";
import { join } from "node:path";
import type { Use } from "../driver.ts";
import { folderOfMember, hierarchyOf } from "./hierarchy.ts";

/** Holds two descriptors. After the cgroup has gone, or `close`, it repeats its last values. */
export interface CgroupReader {
  readonly version: 1 | 2;
  readonly memoryFolder: string;
  read(): Use;
  /** Processes of the cgroup that any OOM killer ended, its own or one further up. */
  oomKills(): number;
  close(): void;
}

const formats = {
  1: {
    cpu: { file: "cpuacct.usage", pattern: /^(\d+)/, perMs: 1e6 },
    usageFile: "memory.usage_in_bytes",
    eventsFile: "memory.oom_control",
  },
  2: {
    cpu: { file: "cpu.stat", pattern: /^usage_usec (\d+)/m, perMs: 1e3 },
    usageFile: "memory.current",
    eventsFile: "memory.events",
  },
} as const;

const scratch = Buffer.alloc(8192);

/** Empty if the cgroup is gone. */
function textOf(file: number | string): string {
  let descriptor: number | undefined;
  try {
    descriptor = typeof file === "number" ? file : openSync(file, "r");
    const length = readSync(descriptor, scratch, 0, scratch.length, 0);
    return scratch.toString("latin1", 0, length);
  } catch {
    return "";
  } finally {
    if (descriptor !== undefined && descriptor !== file) closeSync(descriptor);
  }
}

function numberIn(file: number | string, pattern: RegExp): number | null {
  const digits = pattern.exec(textOf(file))?.[1];
  return digits === undefined ? null : Number(digits);
}

export interface MemoryStat {
  readonly inactiveMiB: number;
  /** Active page cache that is clean, and that no process maps. */
  readonly coldMiB: number;
  readonly dirtyMiB: number;
  readonly writebackMiB: number;
  /** What only swap can take: processes' own memory, and shared memory. */
  readonly anonMiB: number;
  readonly lockedMiB: number;
  readonly swapMiB: number;
  /** On v2, what is in RAM and in swap both. */
  readonly swapCachedMiB: number;
  /** On v2, the RAM that its compressed pages take. */
  readonly zswapMiB: number;
}

/** All zeros if the cgroup is gone. On v2, swap is in a file of its own, and is read only if asked. */
export function readMemoryStat(version: 1 | 2, folder: string, withSwap = false): MemoryStat {
  const text = `\n${textOf(join(folder, "memory.stat"))}`;
  const mib = (name: string, v1Name = name): number => {
    const label = version === 1 ? `\ntotal_${v1Name} ` : `\n${name} `;
    const at = text.indexOf(label);
    return at < 0 ? 0 : parseInt(text.slice(at + label.length, at + label.length + 20)) / 2 ** 20;
  };
  // After the rest, so that a page on its way in is missed rather than counted twice.
  const swapBytes = version === 2 && withSwap ? textOf(join(folder, "memory.swap.current")) : 0;
  const dirtyMiB = mib("file_dirty", "dirty");
  return {
    inactiveMiB: mib("inactive_file"),
    coldMiB: Math.max(0, mib("active_file") - mib("file_mapped", "mapped_file") - dirtyMiB),
    dirtyMiB,
    writebackMiB: mib("file_writeback", "writeback"),
    anonMiB: mib("active_anon") + mib("inactive_anon"),
    lockedMiB: mib("unevictable"),
    swapMiB: version === 1 ? mib("swap") : Number(swapBytes) / 2 ** 20,
    swapCachedMiB: mib("swapcached"),
    zswapMiB: mib("zswap"),
  };
}

export function usageFileOf(version: 1 | 2): string {
  return formats[version].usageFile;
}

/** All that is charged to it, with the inactive page cache. */
export function readUsageMiB(version: 1 | 2, folder: string): number {
  return Number(textOf(join(folder, usageFileOf(version)))) / 2 ** 20;
}

/** Throws if the cgroup does not exist. On v2 the two folders are the same. */
export function openCgroupReader(
  version: 1 | 2,
  cpuFolder: string,
  memoryFolder: string,
): CgroupReader {
  const { cpu, usageFile, eventsFile } = formats[version];
  const cpuFd = openSync(join(cpuFolder, cpu.file), "r");
  let usageFd: number;
  try {
    usageFd = openSync(join(memoryFolder, usageFile), "r");
  } catch (error) {
    closeSync(cpuFd);
    throw error;
  }
  let isOpen = true;
  let last: Use = { cpuMs: 0, memoryMiB: 0 };
  let lastUsageBytes = 0;
  let oomKills = 0;
  return {
    version,
    memoryFolder,
    read() {
      if (!isOpen) return last;
      const cpuTime = numberIn(cpuFd, cpu.pattern);
      const usageBytes = numberIn(usageFd, /^(\d+)/);
      if (cpuTime === null || usageBytes === null) return last;
      const cpuMs = cpuTime / cpu.perMs;
      // memory.stat is the costly file, and an idle sandbox gives no reason to read it again.
      if (usageBytes === lastUsageBytes && cpuMs === last.cpuMs) return last;
      lastUsageBytes = usageBytes;
      const { inactiveMiB, coldMiB } = readMemoryStat(version, memoryFolder);
      const memoryMiB = Math.max(0, usageBytes / 2 ** 20 - inactiveMiB);
      return (last = { cpuMs, memoryMiB, coldMiB: Math.min(coldMiB, memoryMiB) });
    },
    oomKills() {
      return (oomKills = numberIn(join(memoryFolder, eventsFile), /^oom_kill (\d+)/m) ?? oomKills);
    },
    close() {
      if (!isOpen) return;
      isOpen = false;
      closeSync(cpuFd);
      closeSync(usageFd);
    },
  };
}

/** Null if the process is gone, or its cgroups are not mounted here. */
export function cgroupReaderOf(pid: number): CgroupReader | null {
  try {
    const membership = readFileSync(`/proc/${pid}/cgroup`, "utf8");
    const version = hierarchyOf("memory")?.version;
    const cpuFolder = folderOfMember(membership, "cpuacct");
    const memoryFolder = folderOfMember(membership, "memory");
    if (version === undefined || cpuFolder === null || memoryFolder === null) return null;
    return openCgroupReader(version, cpuFolder, memoryFolder);
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    if (code === "ENOENT" || code === "ESRCH" || code === "ENODEV") return null;
    throw error;
  }
}
