/** The two classes of CPU service. Sandboxes' cgroups are siblings, so one class yields to the other. */
import { spawn } from "node:child_process";
import { readFileSync } from "node:fs";
import type { Socket } from "node:net";
import type { Qos } from "../../../core/model.ts";
import { messageOf } from "../../problem.ts";
import { programPath } from "../../programs.ts";
import { ignore } from "../../promises.ts";
import type { Blueprint } from "../driver.ts";
import { Requester } from "../oci/requests.ts";
import { type CgroupTree, limitsOf, noCpuLimit, type Setting } from "./tree.ts";

type Kernel = Pick<CgroupTree, "version" | "countsSwap" | "hasIdle">;
type Sizes = Pick<Blueprint, "cpuMilli" | "memoryMiB" | "pids" | "qos">;

function weightOf(version: 1 | 2, which: "least" | "default"): Setting {
  return version === 1
    ? { controller: "cpu", file: "cpu.shares", value: which === "least" ? 2 : 1024 }
    : { controller: "cpu", file: "cpu.weight", value: which === "least" ? 1 : 100 };
}

function idleSetting(value: 0 | 1): Setting {
  return { controller: "cpu", file: "cpu.idle", value };
}

/** Without `cpu.idle`, the least weight gives way as far, but a waking task does not preempt it. */
export function bestEffort({ version, hasIdle }: Kernel): Setting {
  return hasIdle ? idleSetting(1) : weightOf(version, "least");
}

export function normalPriority({ version, hasIdle }: Kernel): Setting {
  return hasIdle ? idleSetting(0) : weightOf(version, "default");
}

/** As `limitsOf`, and also for a cgroup that served the other class: an idle one takes no weight. */
export function limitsWithQos(kernel: Kernel, sizes: Sizes): Setting[] {
  const limits = limitsOf(kernel, sizes);
  if (sizes.qos !== "best-effort") return kernel.hasIdle ? [idleSetting(0), ...limits] : limits;
  const { file } = weightOf(kernel.version, "least");
  return [...limits.filter((it) => it.file !== file), bestEffort(kernel)];
}

/** For a cgroup about to be killed: dying takes CPU time, which a quota or a busy node would stretch. */
export function fullSpeed(kernel: Kernel): Setting[] {
  return [noCpuLimit(kernel.version), normalPriority(kernel)];
}

let holder: Requester | null = null;
let lack: Promise<string | null> | null = null;

/** It ends with us, at the end of its input. The kernel keeps the cookie for those who have it. */
function askHolder(pids: readonly number[]): Promise<string> {
  if (holder === null || holder.isClosed) {
    const child = spawn(programPath("dsec-launcher"), ["cores"], {
      cwd: "/",
      detached: true,
      stdio: ["pipe", "pipe", "ignore"],
    }).on("error", ignore);
    for (const it of [child, child.stdin as Socket, child.stdout as Socket]) it.unref();
    holder = new Requester(child.stdin, child.stdout, () => new Error("dsec-launcher ended"));
  }
  const keepAlive = setInterval(ignore, 60_000);
  return holder.ask("share", { pid: pids.map(String) }).finally(() => clearInterval(keepAlive));
}

function hasSiblingThreads(): boolean {
  try {
    return readFileSync("/sys/devices/system/cpu/smt/active", "latin1").trim() === "1";
  } catch {
    return false;
  }
}

/** Why this machine has no core scheduling, or null if it has. */
export function coreSchedulingLack(): Promise<string | null> {
  return (lack ??= hasSiblingThreads()
    ? askHolder([]).then(() => null, messageOf)
    : Promise.resolve("the CPU runs one thread on each core"));
}

/**
 * Keeps all other work off the cores that these processes, and those they start from now on, run
 * on. All get one cookie: with one each, two of them could not use both threads of a core.
 */
export async function reserveCores(
  qos: Qos | undefined,
  findPids: () => readonly number[],
): Promise<void> {
  if (qos === "best-effort" || (await coreSchedulingLack()) !== null) return;
  await askHolder(findPids()).catch((error: unknown) => {
    throw new Error(`cannot give it core scheduling: ${messageOf(error)}`);
  });
}
