/** Reads a cgroup's use cheaply enough to sample thousands of them every few seconds. */
import { closeSync, openSync, readFileSync, readSync } from "node:fs";
import { join } from "node:path";
import type { Use } from "../driver.ts";
import { folderOfMember, hierarchyOf } from "./hierarchy.ts";

/** Holds two descriptors. After the cgroup has gone, or `close`, it repeats its last values. */
export interface CgroupReader {
  read(): Use;
  /** Processes of the cgroup that any OOM killer ended, its own or one further up. */
  oomKills(): number;
  close(): void;
}

const formats = {
  1: {
    cpu: { file: "cpuacct.usage", pattern: /^(\d+)/, perMs: 1e6 },
    usageFile: "memory.usage_in_bytes",
    inactive: /^total_inactive_file (\d+)/m,
    eventsFile: "memory.oom_control",
  },
  2: {
    cpu: { file: "cpu.stat", pattern: /^usage_usec (\d+)/m, perMs: 1e3 },
    usageFile: "memory.current",
    inactive: /^inactive_file (\d+)/m,
    eventsFile: "memory.events",
  },
} as const;

const scratch = Buffer.alloc(8192);

/** Null if the cgroup is gone. */
function numberIn(file: number | string, pattern: RegExp): number | null {
  let descriptor: number | undefined;
  try {
    descriptor = typeof file === "number" ? file : openSync(file, "r");
    const length = readSync(descriptor, scratch, 0, scratch.length, 0);
    const digits = pattern.exec(scratch.toString("latin1", 0, length))?.[1];
    return digits === undefined ? null : Number(digits);
  } catch {
    return null;
  } finally {
    if (descriptor !== undefined && descriptor !== file) closeSync(descriptor);
  }
}

/** Throws if the cgroup does not exist. On v2 the two folders are the same. */
export function openCgroupReader(
  version: 1 | 2,
  cpuFolder: string,
  memoryFolder: string,
): CgroupReader {
  const { cpu, usageFile, inactive, eventsFile } = formats[version];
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
    read() {
      if (!isOpen) return last;
      const cpuTime = numberIn(cpuFd, cpu.pattern);
      const usageBytes = numberIn(usageFd, /^(\d+)/);
      if (cpuTime === null || usageBytes === null) return last;
      const cpuMs = cpuTime / cpu.perMs;
      // memory.stat is the costly file, and an idle sandbox gives no reason to read it again.
      if (usageBytes === lastUsageBytes && cpuMs === last.cpuMs) return last;
      lastUsageBytes = usageBytes;
      const inactiveBytes = numberIn(join(memoryFolder, "memory.stat"), inactive) ?? 0;
      return (last = { cpuMs, memoryMiB: Math.max(0, usageBytes - inactiveBytes) / 2 ** 20 });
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
