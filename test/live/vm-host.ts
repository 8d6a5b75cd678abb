/** What a VM holds on the host, as the kernel tells it and not as the daemon does. */
import Database from "libsql";
import { copyFileSync, existsSync, mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { hierarchyOf } from "../../src/runtime/backends/cgroups/hierarchy.ts";
import { ownDataFolders } from "./daemon.ts";

function list(folder: string): string[] {
  try {
    return readdirSync(folder);
  } catch {
    // Its daemon may have stopped.
    return [];
  }
}

/** From a copy, since the daemon locks its journal. */
function readEdgeName(journal: string): string {
  const copy = mkdtempSync(join(tmpdir(), "dsec-journal-"));
  for (const suffix of ["-wal", ""].filter((it) => existsSync(journal + it))) {
    copyFileSync(journal + suffix, join(copy, `db${suffix}`));
  }
  const database = new Database(join(copy, "db"));
  const { name } = database.prepare("select name from edge").get() as { name: string };
  database.close();
  rmSync(copy, { recursive: true });
  return name;
}

const edgeNames = new Map<string, string>();

/** Other test files run beside this one, and their sandboxes have the same ids. */
function ownEdgeNames(): string[] {
  for (const folder of ownDataFolders) {
    const journal = join(folder, "edge/journal.db");
    if (!edgeNames.has(folder) && existsSync(journal)) edgeNames.set(folder, readEdgeName(journal));
  }
  return [...edgeNames.values()];
}

function sandboxCgroups(controller: string): string[] {
  const top = hierarchyOf(controller)!.mountPoint;
  return ownEdgeNames()
    .map((it) => join(top, `dsec-${it}`, "sandboxes"))
    .flatMap((folder) => list(folder).map((it) => join(folder, it)));
}

/** Undefined while it has none. */
export function cgroupOfVm(id: string, controller = "memory"): string | undefined {
  return sandboxCgroups(controller).find((it) => /\/vm_\w+_([\w-]+)$/.exec(it)?.[1] === id);
}

/** What holds its network namespace, once it has had rules. */
export function holderOfVm(id: string): { cgroup: string; pid: number } | undefined {
  const cgroup = sandboxCgroups("memory").find((it) => it.endsWith(`_${id}.net`));
  if (cgroup === undefined) return undefined;
  return { cgroup, pid: Number(readFileSync(join(cgroup, "cgroup.procs"), "utf8")) };
}

export function processesOfVm(id: string): { keeper: number; vmm: number } {
  const members = readFileSync(join(cgroupOfVm(id)!, "cgroup.procs"), "utf8");
  const pids = members.trim().split("\n").map(Number);
  const isKeeper = (pid: number): boolean =>
    readFileSync(`/proc/${pid}/comm`, "utf8") === "dsec-keeper\n";
  return { keeper: pids.find(isKeeper)!, vmm: pids.find((it) => !isKeeper(it))! };
}

/** The folder that a daemon's driver of VMs works in. */
export function driverFolderOf(dataFolder: string, driver: string): string {
  const parents = [dataFolder, ...list(dataFolder).map((it) => join(dataFolder, it))];
  const places = parents.flatMap((it) => [it, ...list(it).map((name) => join(it, name))]);
  return places.find((it) => it.endsWith(`/${driver}`) && existsSync(join(it, "vms")))!;
}
