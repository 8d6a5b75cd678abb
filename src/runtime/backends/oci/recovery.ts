/** Sorts out what an earlier daemon left, wherever it was killed. */
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { listSandboxCgroups } from "../cgroups/tree.ts";
import type { Blueprint, Instance } from "../driver.ts";
import { type Boxes, boxOfCgroup, pooledPrefix } from "./boxes.ts";
import { containerInstance } from "./container.ts";
import { type FirstProcess, isStillThere, readProc } from "./first-process.ts";
import type { Instances } from "./instance.ts";
import { PooledBox } from "./pooled.ts";
import type { Pools } from "./pools.ts";

const killTimeoutMs = 30_000;

interface Parts {
  readonly boxes: Boxes;
  readonly instances: Instances;
  readonly pools: Pools;
  readonly launcherPid: number;
  readonly warn: (message: string) => void;
}

/** Its id in each pid namespace, from the outermost in. Empty if it is gone. */
function namespacePids(pid: number | "self"): string[] {
  return /^NSpid:\t(.*)$/m.exec(readProc(pid, "status"))?.[1]?.split("\t") ?? [];
}

/** The agents' cgroup holds every launcher, runtime, agent and supervisor of this edge. */
function membersOf({ tree }: Boxes): number[] {
  const text = readFileSync(tree.folder("pids", "agents", "cgroup.procs"), "latin1");
  return text
    .split("\n")
    .map(Number)
    .filter((pid) => pid > 1);
}

/** Kills members until none is left that `isDoomed`, so also those that they fork meanwhile. */
async function killMembers(parts: Parts, isDoomed: (pid: number) => boolean): Promise<void> {
  const spared = new Set([parts.launcherPid]);
  for (const deadline = Date.now() + killTimeoutMs; Date.now() < deadline; await sleep(5)) {
    let isClear = true;
    for (const pid of membersOf(parts.boxes).filter((it) => !spared.has(it))) {
      // One that has just gone may have forked first, so any new face means another look.
      isClear = false;
      if (!isDoomed(pid)) spared.add(pid);
      else killIfThere(pid);
    }
    if (isClear) return;
  }
  parts.warn("Some processes of an earlier run did not end when they were killed.");
}

function killIfThere(pid: number): void {
  try {
    process.kill(pid, "SIGKILL");
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "ESRCH") throw error;
  }
}

/** After a reboot the cgroup is empty, so no stranger passes for ours by its id and start time. */
function isAlive(first: FirstProcess, members: ReadonlySet<number>): boolean {
  return members.has(first.pid) && isStillThere(first);
}

async function findHolder(
  boxes: Boxes,
  name: string,
  first: FirstProcess,
): Promise<{ box: PooledBox; id: string | null } | null> {
  const box = await PooledBox.attach(boxes, name, first).catch(() => null);
  if (box === null) return null;
  const timer = setTimeout(() => box.detach(), killTimeoutMs);
  const id = await box.holder().catch(() => null);
  clearTimeout(timer);
  return { box, id };
}

/** Kills the first process of every container but the kept, on record or not; removes `names`. */
async function sweep(parts: Parts, keptPids: Set<number>, names: Set<string>): Promise<void> {
  const depth = namespacePids("self").length + 1;
  for (const name of names) {
    parts.boxes.unthrottle(name);
    parts.boxes.thaw(name);
  }
  await killMembers(parts, (pid) => {
    const ids = keptPids.has(pid) ? [] : namespacePids(pid);
    return ids.length === depth && ids.at(-1) === "1";
  });
  const removals = [...names].map((name) =>
    parts.boxes.remove(name, null).catch((error: Error) => {
      parts.warn(`Could not remove the container ${name}: ${error.message}`);
    }),
  );
  await Promise.all(removals);
}

export async function recover(
  parts: Parts,
  wanted: readonly Blueprint[],
): Promise<Map<string, Instance>> {
  const { boxes, pools } = parts;
  const ourDepth = namespacePids("self").length;
  // First the launchers and runtimes still in flight, after which nothing new appears.
  await killMembers(parts, (pid) => namespacePids(pid).length === ourDepth);

  const members = new Set(membersOf(boxes));
  const blueprints = new Map(wanted.map((it) => [it.id, it]));
  const cgroups = listSandboxCgroups(boxes.tree).map(boxOfCgroup);
  const adopted = new Map<string, Instance>();
  const keptPids = new Set<number>();
  const unwanted = new Set<string>();
  const halfMade = new Set<string>();
  const adoptions: Promise<void>[] = [];
  for (const name of new Set([...boxes.list(), ...cgroups])) {
    const recorded = boxes.firstProcessOf(name);
    if (recorded === null) halfMade.add(name);
    const first = recorded !== null && isAlive(recorded, members) ? recorded : null;
    const pooled =
      first && name.startsWith(pooledPrefix) ? await findHolder(boxes, name, first) : null;
    const blueprint = blueprints.get(pooled?.id ?? name);
    if (blueprint === undefined) {
      pooled?.box.detach();
      unwanted.add(name);
      continue;
    }
    if (first !== null) keptPids.add(first.pid);
    if (pooled) {
      adopted.set(blueprint.id, pools.adopt(blueprint, pooled.box));
      continue;
    }
    const instance = containerInstance(parts, blueprint, first, true);
    adopted.set(name, instance);
    const complain = ({ message }: Error): void =>
      parts.warn(`Could not tell whether ${name} is paused: ${message}`);
    if (first !== null) adoptions.push(instance.adopt().catch(complain));
    // Its agent's death is not complete while a command is frozen.
    else boxes.thaw(name);
  }
  await Promise.all(adoptions);

  await sweep(parts, keptPids, new Set([...unwanted, ...halfMade]));
  // A first process that runc had just started may have changed cgroup between our two looks.
  if (halfMade.size > 0) await sweep(parts, keptPids, halfMade);
  return adopted;
}
