/**
 * The OCI runtime's config.json. The agent adds the rest before it serves: seccomp, no_new_privs,
 * the read-only parts of /proc, and the cgroup namespace.
 */
import { agentCapabilities } from "../../agent/capabilities.ts";
import { programPath } from "../../programs.ts";

export const hostname = "sandbox";
/** On the container's own tmpfs, so that it needs nothing of the image and is in no snapshot. */
export const agentPath = "/dev/dsec-agent";

/** Docker's list, and what tells of neighbours: the cgroup of each page, and the disks. */
export const maskedPaths = [
  ...["acpi", "asound", "interrupts", "kcore", "keys", "latency_stats", "sched_debug", "scsi"],
  ...["timer_list", "timer_stats", "kpagecgroup", "kpagecount", "kpageflags"],
]
  .map((name) => `/proc/${name}`)
  .concat("/sys/firmware", "/sys/devices/virtual/powercap", "/sys/devices/virtual/block");

/** As in Docker: any user may listen on a low port, and ping without raw sockets. */
export const sysctls = {
  "net.ipv4.ip_unprivileged_port_start": "0",
  "net.ipv4.ping_group_range": "0 2147483647",
};

export interface Mount {
  readonly destination: string;
  readonly type: string;
  readonly source: string;
  readonly options: readonly string[];
}

const inert = ["nosuid", "nodev", "noexec"];

export function newMount(type: string, destination: string, ...options: string[]): Mount {
  return { destination, type, source: type, options };
}

export function readOnlyBind(source: string, destination: string): Mount {
  return { destination, type: "bind", source, options: ["bind", "ro", "nosuid", "nodev"] };
}

/** Half of the sandbox's memory, as on a machine of that size. */
export function sharedMemoryMiB(memoryMiB: number): number {
  return Math.ceil(memoryMiB / 2);
}

/** guest/launcher/call.c makes the same for a call. */
export function sandboxDevices(memoryMiB: number): Mount[] {
  // All containers of a machine draw on one supply of terminals, hence the maximum.
  const terminals = ["newinstance", "ptmxmode=0666", "mode=0620", "gid=5", "max=64"];
  return [
    newMount("devpts", "/dev/pts", "nosuid", "noexec", ...terminals),
    newMount("tmpfs", "/dev/shm", ...inert, "mode=1777", `size=${sharedMemoryMiB(memoryMiB)}m`),
    newMount("mqueue", "/dev/mqueue", ...inert),
  ];
}

export interface ContainerPlan {
  readonly args: readonly string[];
  readonly mounts: readonly Mount[];
  /** Beyond what the agent needs. */
  readonly capabilities: readonly string[];
  /** False if no command sees this /proc. Its masks would then only be copied for every call. */
  readonly isProcShown: boolean;
}

export function configOf(plan: ContainerPlan, cgroupsPath: string): string {
  const capabilities = [...new Set([...agentCapabilities, "CAP_SYS_ADMIN", ...plan.capabilities])];
  return JSON.stringify({
    ociVersion: "1.0.2",
    hostname,
    root: { path: "root" },
    process: {
      args: plan.args,
      cwd: "/",
      // With a HOME, the runtime has no need to look for one in the image.
      env: ["HOME=/"],
      user: { uid: 0, gid: 0 },
      // A real-time task would pass by every cgroup's weight and quota.
      rlimits: [{ type: "RLIMIT_RTPRIO", soft: 0, hard: 0 }],
      capabilities: { bounding: capabilities, effective: capabilities, permitted: capabilities },
    },
    mounts: [
      newMount("proc", "/proc", ...inert),
      newMount("tmpfs", "/dev", "nosuid", "noexec", "mode=755", "size=1m"),
      readOnlyBind(programPath("dsec-agent"), agentPath),
      newMount("sysfs", "/sys", ...inert, "ro"),
      ...plan.mounts,
    ],
    linux: {
      namespaces: ["pid", "mount", "ipc", "uts", "network"].map((type) => ({ type })),
      cgroupsPath,
      maskedPaths: maskedPaths.filter((it) => plan.isProcShown || !it.startsWith("/proc/")),
      sysctl: sysctls,
    },
  });
}
