/** `npm run bench:pause [-- --cgroup 1] [--only WORD]`, as root: what a pause gives back, in a guest. */
import { cpSync } from "node:fs";
import { join, resolve } from "node:path";
import { parseArgs } from "node:util";
import { runnerImport } from "vite";
import { makeBusyboxRoot } from "../../test/live/busybox.ts";
import { library, programs } from "./programs.ts";
import { runTrials, type Tools, type Trial } from "./trial.ts";

interface Guest {
  boot(options: { furnish(root: string): void; cgroupVersion: string }): Promise<void>;
  run<A extends unknown[], B>(
    body: (tools: Tools, ...args: A) => Promise<B>,
    ...args: A
  ): Promise<B>;
  stop(): Promise<void>;
}

const { cgroup, only } = parseArgs({
  options: { cgroup: { type: "string", default: "2" }, only: { type: "string", default: "" } },
}).values;
if (cgroup !== "1" && cgroup !== "2") throw new Error(`--cgroup takes 1 or 2, not ${cgroup}`);
const chosen = Object.entries(programs).filter(([name]) => name.includes(only));
if (chosen.length === 0) {
  throw new Error(`--only takes a part of one of: ${Object.keys(programs).join("; ")}`);
}

const target = 0.8;
const ways: Record<string, string> = {
  freeze: "a bare freeze",
  none: "no swap",
  "lzo-rle": "zram, lzo-rle",
  zstd: "zram, zstd",
  disk: "swap on a disk",
};

/** The tests' own guest, which is not written for the compiler. */
async function load<A>(file: string): Promise<A> {
  const path = resolve("test/cgroup-v2", file);
  return (await runnerImport<A>(path, { configFile: false, logLevel: "error" })).module;
}

const { Guest } = await load<{ Guest: new () => Guest }>("guest.ts");
const { copyProgram } = await load<{
  copyProgram: (root: string, path: string, name: string) => void;
}>("../live/guest-root.ts");

function addImage(root: string): void {
  const image = makeBusyboxRoot(join(root, "programs"), { bash: false });
  copyProgram(image, process.execPath, "node");
  copyProgram(image, "/usr/bin/python3", "python3");
  const filter = (path: string): boolean => !/\/(config-.*|test)$/.test(path);
  cpSync(library, join(image, library), { recursive: true, dereference: true, filter });
}

function rowOf(trial: Trial): Record<string, string | number> {
  const { heldMiB, guestGainMiB, reportedMiB } = trial;
  const share = (mib: number): string => `${Math.round((100 * mib) / heldMiB)}%`;
  return {
    "held, MiB": Math.round(heldMiB),
    "left the cgroup": share(trial.cgroupGainMiB),
    "guest's net gain": share(guestGainMiB),
    "as reported": reportedMiB === null ? "" : share(reportedMiB),
    "net 80%": guestGainMiB >= target * heldMiB ? "met" : "missed",
    "major faults": trial.majorFaults,
    intact: trial.isIntact ? "yes" : "NO",
  };
}

const guest = new Guest();
try {
  await guest.boot({ furnish: addImage, cgroupVersion: cgroup });
  const kernel = await guest.run(async ({ daemon, shell }) => {
    await daemon.start("node.memory=1GiB", "layers.onDemand=false");
    await daemon.client.images.import("programs", "/programs");
    return shell("uname -r");
  });
  console.log(`Emulated: QEMU without KVM, Linux ${kernel}, cgroup v${cgroup}, 2 GiB`);
  for (const [name, argv] of chosen) {
    const trials = await guest.run(runTrials, argv, Object.keys(ways), cgroup === "1");
    console.log(`\n${name}`);
    console.table(Object.fromEntries(trials.map((it) => [ways[it.way]!, rowOf(it)])));
    if (trials.some((it) => !it.isIntact)) process.exitCode = 1;
  }
} finally {
  await guest.stop();
}
