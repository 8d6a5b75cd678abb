/** Why a VM has ended, or fallen silent. All that happens inside a guest is the task's doing. */
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { constants } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { nowMs } from "../../time.ts";
import type { Ending } from "../driver.ts";
import type { Home } from "./homes.ts";
import { exitOf, linesOf } from "./keeper.ts";

/** A VMM's sockets close a moment before its keeper hears of its end. */
const dyingMs = 2000;
/** Firecracker catches SIGHUP, and exits with this. */
const firecrackerHangUpCode = 156;
const { SIGKILL, SIGTERM, SIGINT, SIGHUP } = constants.signals;

/** With a leading colon, unless there are none. A panic's first line says more than its last. */
export function lastWords(folder: string, file: "console" | "log"): string {
  const lines = linesOf(folder, file).map((it) => it.replace(/^\[ *[\d.]+\] */, ""));
  const telling = lines.findLast((it) => /^(Kernel panic|dsec-init:)/.test(it));
  const words = telling?.slice(0, 500) ?? lines.slice(-5).join(" | ").slice(-500);
  return words && `: ${words}`;
}

/**
 * Whether QEMU would not load a virtio device as a privileged guest has left it. Damage to the
 * snapshot shows before that, in the RAM, which is nearly all of it.
 */
export function hasSpoiledSnapshot({ folder, blueprint }: Home): boolean {
  const isRefusal = (line: string): boolean => /error while loading state .*virtio/.test(line);
  return blueprint?.isPrivileged === true && linesOf(folder, "log").some(isRefusal);
}

/** On disk, so that a daemon that dies next does not leave its successor to blame the task. */
export function noteDamage({ folder }: Home, failure: Error): void {
  writeFileSync(join(folder, "damage"), failure.message, { mode: 0o600 });
}

export function damageOf({ folder }: Home): Ending | null {
  const path = join(folder, "damage");
  if (!existsSync(path)) return null;
  return { outcome: "failed", reason: `it could not be resumed: ${readFileSync(path, "utf8")}` };
}

function isStopped(pid: number): boolean {
  try {
    return /^State:\s*[Tt]/m.test(readFileSync(`/proc/${pid}/status`, "latin1"));
  } catch {
    return false;
  }
}

export async function explainEnd(home: Home): Promise<Ending> {
  for (const deadlineMs = nowMs() + dyingMs; home.isAlive() && nowMs() < deadlineMs;) {
    await sleep(20);
  }
  const { folder, cgroup } = home;
  const crashed = (what: string, file: "console" | "log" = "console"): Ending => ({
    outcome: "crashed",
    reason: `${what}${lastWords(folder, file)}`,
  });
  if (home.isAlive()) {
    if (cgroup.members().some(isStopped)) {
      return { outcome: "lost", reason: "its VMM was stopped from outside" };
    }
    // Much of a guest is mapped from files, which the kernel drops and reads again before it kills.
    if (cgroup.isNodeFull()) {
      return { outcome: "evicted", reason: "the node ran out of memory, and stalled the VMM" };
    }
    return crashed("its guest stopped answering");
  }
  const exit = exitOf(folder);
  if ((cgroup.reader?.oomKills() ?? 0) > 0) {
    return cgroup.hasRunOut() || (exit?.peakMiB ?? 0) > 0.98 * home.limitMiB
      ? { outcome: "oom", reason: "its guest made the VMM outgrow its memory" }
      : { outcome: "evicted", reason: "the node ran out of memory, and killed the VMM" };
  }
  // QEMU exits with 0 on a signal that it can catch, and says so.
  const isKilled =
    exit === null ||
    exit.code === firecrackerHangUpCode ||
    [SIGKILL, SIGTERM, SIGINT, SIGHUP].includes(exit.signal) ||
    linesOf(folder, "log").some((it) => it.includes("terminating on signal"));
  if (isKilled) return { outcome: "lost", reason: "its VMM was killed from outside" };
  if (exit.signal === 0 && exit.code === 0) return crashed("its guest ended");
  // A guest can drive a VMM into an assertion, so this too is no fault of the platform.
  const how = exit.signal === 0 ? `exit code ${exit.code}` : `signal ${exit.signal}`;
  return crashed(`its VMM ended with ${how}`, "log");
}
