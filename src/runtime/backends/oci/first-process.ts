/** A box's first process, as the host sees it. */
import { readFileSync } from "node:fs";

/** The start time tells it from a later process with the same id. */
export interface FirstProcess {
  readonly pid: number;
  readonly startTicks: string;
}

export function readProc(pid: number | "self", file: string): string {
  try {
    return readFileSync(`/proc/${pid}/${file}`, "latin1");
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    if (code === "ENOENT" || code === "ESRCH") return "";
    throw error;
  }
}

export function parseStarted(record: string): FirstProcess | null {
  const [, version, pid, startTicks] = /^(\d+) (\d+) (\d+)\s*$/.exec(record) ?? [];
  if (startTicks === undefined) return null;
  if (version !== "1") throw new Error("a newer release of dsec started these containers");
  return { pid: Number(pid), startTicks };
}

/** Whether its id is still its own. */
export function isStillThere({ pid, startTicks }: FirstProcess): boolean {
  const status = readProc(pid, "stat");
  return status.slice(status.lastIndexOf(")") + 2).split(" ")[19] === startTicks;
}

/** The path of something of its own in /proc. Throws if it is gone. */
export function pathIn(first: FirstProcess | null, entry: string): string {
  if (first === null || !isStillThere(first)) throw new Error("the sandbox's container has ended");
  return `/proc/${first.pid}/${entry}`;
}

/** Empty on a kernel without CONFIG_PROC_CHILDREN. */
export function childrenOf({ pid }: FirstProcess): number[] {
  return (readProc(pid, `task/${pid}/children`).match(/\d+/g) ?? []).map(Number);
}
