/** Runs in the guest. It travels there as text, so it uses nothing from around it. */
import type { Dsec, Sandbox } from "../../src/sdk/index.ts";

/** Of test/cgroup-v2/inside.js. */
export interface Tools {
  readonly daemon: { readonly client: Dsec; start(...settings: string[]): Promise<void> };
  readonly create: (options: object) => Promise<{ box: Sandbox; cgroup: string }>;
  readonly read: (path: string) => string;
  readonly shell: (text: string) => string;
  readonly sleep: (ms: number) => Promise<void>;
  readonly useSwap: (kind: string) => void;
}

export interface Trial {
  /** A kind of swap, or "freeze" for the freezer alone. */
  readonly way: string;
  /** Without page cache, which the kernel can take from a running container as well. */
  readonly heldMiB: number;
  readonly cgroupGainMiB: number;
  /** The rise of MemAvailable, which zram's own pages lower, without two kinds of noise. */
  readonly guestGainMiB: number;
  /** By the platform's account. Null for a bare freeze. */
  readonly reportedMiB: number | null;
  readonly majorFaults: number;
  readonly isIntact: boolean;
}

export async function runTrials(
  tools: Tools,
  argv: string[],
  ways: string[],
  isV1: boolean,
): Promise<Trial[]> {
  const { create, read, shell, sleep, useSwap } = tools;
  const { box, cgroup } = await create({ image: "programs", memoryMiB: 400, cpu: 2 });
  const program = await box.start(argv, { openStdin: true, timeoutMs: 3_600_000 });
  const output = program.output()[Symbol.asyncIterator]();
  const digest = async (): Promise<string> => {
    await program.write("\n");
    for (let text = ""; ;) {
      const chunk = await output.next();
      if (chunk.done === true) throw new Error(`the program ended: ${text}`);
      if (/^-?\d+\n$/.test((text += chunk.value.text))) return text;
    }
  };
  const figure = (path: string, name: string): number =>
    Number(new RegExp(`^${name}:? +(\\d+)`, "m").exec(read(path))?.[1]);
  const stat = (name: string): number => figure(`${cgroup}/memory.stat`, name);
  const usageFile = isV1 ? "memory.usage_in_bytes" : "memory.current";
  const setFrozen = (isFrozen: boolean): string =>
    isV1
      ? shell(
          `echo ${isFrozen ? "FROZEN" : "THAWED"} > ${cgroup.replace("memory", "freezer")}/freezer.state`,
        )
      : shell(`echo ${Number(isFrozen)} > ${cgroup}/cgroup.freeze`);
  const look = async (): Promise<{ heldMiB: number; availableMiB: number }> => {
    // The kernel's counters lag by up to two seconds.
    await sleep(2500);
    const cacheBytes = stat("active_file") + stat("inactive_file");
    // MemAvailable lacks the free pages in each CPU's own list, and moves with the daemon's heap.
    const lists = [...read("/proc/zoneinfo").matchAll(/^ +count: +(\d+)/gm)];
    const listedKiB = 4 * lists.reduce((sum, it) => sum + Number(it[1]), 0);
    const othersKiB = figure("/proc/meminfo", "AnonPages") - stat(isV1 ? "rss" : "anon") / 1024;
    return {
      heldMiB: (Number(read(`${cgroup}/${usageFile}`)) - cacheBytes) / 2 ** 20,
      availableMiB: (figure("/proc/meminfo", "MemAvailable") + listedKiB + othersKiB) / 1024,
    };
  };

  const expected = await digest();
  const trials: Trial[] = [];
  for (const way of ways) {
    const isBare = way === "freeze";
    useSwap(isBare ? "none" : way);
    const before = await look();
    if (isBare) setFrozen(true);
    const pause = isBare ? null : (await box.pause()).pause;
    const after = await look();
    const faults = stat("pgmajfault");
    if (isBare) setFrozen(false);
    const isIntact = (await digest()) === expected;
    trials.push({
      way,
      heldMiB: before.heldMiB,
      cgroupGainMiB: before.heldMiB - after.heldMiB,
      guestGainMiB: after.availableMiB - before.availableMiB,
      reportedMiB: pause && before.heldMiB - pause.residentMiB,
      majorFaults: stat("pgmajfault") - faults,
      isIntact,
    });
  }
  await box.remove();
  return trials;
}
