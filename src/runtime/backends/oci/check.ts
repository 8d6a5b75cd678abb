/** Whether the oci driver can work on this machine, and if not, how to mend that. */
import { accessSync, closeSync, constants, existsSync, openSync, readFileSync } from "node:fs";
import { release } from "node:os";
import { join } from "node:path";
import { programPath } from "../../programs.ts";
import { isKernelOlderThan, qosFinding, swapFinding } from "../cgroups/findings.ts";
import { hierarchyOf } from "../cgroups/hierarchy.ts";
import { neededControllers } from "../cgroups/tree.ts";
import type { Finding } from "../driver.ts";
import { findRuntime, findTool, runTool } from "./tools.ts";

export interface Check {
  readonly subject: string;
  readonly remedy: string;
  /** Says what it found, or throws what is missing. */
  probe(): string | Promise<string>;
}

const capabilityBits = { CAP_NET_ADMIN: 12n, CAP_SYS_ADMIN: 21n, CAP_MKNOD: 27n };

function probeKernel(): string {
  if (process.platform !== "linux") throw new Error(`this is ${process.platform}`);
  if (isKernelOlderThan(5, 10)) throw new Error(`Linux ${release()} is older than 5.10`);
  return `Linux ${release()}`;
}

function probePrivileges(): string {
  if (process.geteuid?.() !== 0) throw new Error("not running as root");
  const status = readFileSync("/proc/self/status", "utf8");
  const held = BigInt(`0x${/^CapEff:\s*(\w+)/m.exec(status)?.[1] ?? "0"}`);
  const lacking = Object.entries(capabilityBits).filter(([, bit]) => ((held >> bit) & 1n) === 0n);
  if (lacking.length > 0) throw new Error(`root lacks ${lacking.map(([it]) => it).join(", ")}`);
  const userMap = existsSync("/proc/self/uid_map") && readFileSync("/proc/self/uid_map", "utf8");
  if (userMap && !userMap.includes("4294967295")) throw new Error("root of a user namespace only");
  return "running as root";
}

async function probeFileSystem(name: string): Promise<string> {
  const isLoaded = readFileSync("/proc/filesystems", "utf8").includes(`\t${name}\n`);
  if (isLoaded) return "in the kernel";
  // The first mount loads the module, if there is one.
  await runTool(findTool("modprobe") ?? "modprobe", ["--dry-run", name]).catch(() => {
    throw new Error(`the kernel has no ${name} file system`);
  });
  return "a kernel module";
}

function probeLoopDevices(): string {
  closeSync(openSync("/dev/loop-control", "r+"));
  return "/dev/loop-control";
}

function probeCgroups(): string {
  const version = hierarchyOf("memory")?.version;
  for (const controller of neededControllers) {
    const hierarchy = hierarchyOf(controller);
    if (hierarchy === undefined || hierarchy.version !== version) {
      throw new Error(`no ${controller} cgroup is mounted`);
    }
    accessSync(hierarchy.mountPoint, constants.W_OK);
    if (version === 1 || controller === "cpuacct") continue;
    const read = (file: string): string[] =>
      readFileSync(join(hierarchy.mountPoint, file), "utf8").match(/\S+/g) ?? [];
    if (!read("cgroup.controllers").includes(controller)) {
      throw new Error(`the ${controller} controller is not available`);
    }
    // Only the machine's true root, which has no type, may hold processes and hand controllers on.
    const isNested = existsSync(join(hierarchy.mountPoint, "cgroup.type"));
    if (isNested && read("cgroup.procs").length > 0) {
      throw new Error(`${hierarchy.mountPoint} holds processes, so it cannot hand on controllers`);
    }
  }
  return `cgroup v${version}`;
}

export function probeProgram(path: string | undefined, name: string): string {
  if (path === undefined || findTool(path) === undefined) throw new Error(`${name} is missing`);
  return path;
}

export function fileSystemCheck(name: string): Check {
  const remedy = `Load it: modprobe ${name}`;
  return { subject: `${name} file system`, probe: () => probeFileSystem(name), remedy };
}

export function guestProgramCheck(name: Parameters<typeof programPath>[0]): Check {
  return {
    subject: name,
    probe: () => probeProgram(programPath(name), programPath(name)),
    remedy: "Install a C compiler and build: apt-get install musl-tools && npm run build",
  };
}

/** What layers on demand and VMs need as well. */
export const hostChecks = {
  root: {
    subject: "root",
    probe: probePrivileges,
    remedy: "Run dsec with sudo, or in a privileged container.",
  },
  loops: { subject: "loop devices", probe: probeLoopDevices, remedy: "Load them: modprobe loop" },
  mkfs: {
    subject: "mkfs.ext4",
    probe: () => probeProgram(findTool("mkfs.ext4"), "mkfs.ext4"),
    remedy: "Install it: apt-get install e2fsprogs",
  },
  cgroups: {
    subject: "cgroups",
    probe: probeCgroups,
    remedy:
      "Mount cgroups writable, with the cpu, memory and pids controllers. " +
      "In a container, share the host's: docker run --privileged --cgroupns=host",
  },
  launcher: guestProgramCheck("dsec-launcher"),
};

function checksOf(runtime: string | undefined): Check[] {
  return [
    hostChecks.root,
    {
      subject: "OCI runtime",
      probe: async () => (await findRuntime(runtime)).version,
      remedy: "Install crun (the faster) or runc: apt-get install crun",
    },
    ...["overlay", "ext4"].map(fileSystemCheck),
    hostChecks.loops,
    hostChecks.mkfs,
    hostChecks.cgroups,
    guestProgramCheck("dsec-agent"),
    hostChecks.launcher,
  ];
}

export async function findingOf(check: Check): Promise<Finding> {
  const { subject, remedy } = check;
  try {
    return { subject, ok: true, detail: await check.probe() };
  } catch (error) {
    return { subject, ok: false, detail: (error as Error).message, remedy };
  }
}

/** The kernel comes first, with this `remedy`. */
export async function checkHost(remedy: string, checks: readonly Check[]): Promise<Finding[]> {
  const kernel = await findingOf({ subject: "Linux", probe: probeKernel, remedy });
  if (process.platform !== "linux") return [kernel];
  return [kernel, ...(await Promise.all(checks.map(findingOf)))];
}

/** Containers run without it, so the operator would not otherwise learn that a guard is absent. */
export async function landlockFinding(): Promise<Finding> {
  const found = { subject: "Landlock", ok: true };
  try {
    await runTool(programPath("dsec-launcher"), ["has-landlock"]);
    return { ...found, detail: "a sandbox's commands cannot trace each other" };
  } catch {
    const detail = "absent, so a background process can forge a later command's result";
    return { ...found, detail, remedy: "Use Linux 5.19 or newer, with landlock in its lsm= list." };
  }
}

export async function checkOci(runtime?: string): Promise<Finding[]> {
  const found = await checkHost(
    "Use Linux 5.10 or newer, or the docker driver.",
    checksOf(runtime),
  );
  if (!found.every(({ ok }) => ok)) return found;
  return [...found, swapFinding(), ...(await Promise.all([qosFinding(), landlockFinding()]))];
}
