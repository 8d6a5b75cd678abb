// Runs in the guest, and answers the calls of guest.ts: one line of JSON each way.
import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { runInThisContext } from "node:vm";
import { folderOfMember } from "../../dist/runtime/backends/cgroups/hierarchy.js";
import { openCgroupTree, removeTreeIfEmpty } from "../../dist/runtime/backends/cgroups/tree.js";
import { Daemon } from "./daemon.js";

const patienceMs = 60_000;

const daemon = new Daemon({
  set: [
    // These tests are of the kernel's limits, which the ladder would forestall.
    ...["node.memory=512MiB", "node.headroom=0MiB", "policy.pressure.name=none"],
    ...["layers.onDemand=true", "policy.protocol.samplePeriod=1s"],
  ],
});
const read = (path) => readFileSync(path, "utf8").trim();
const shell = (text) => execFileSync("sh", ["-c", text], { encoding: "utf8" }).trim();
const cgroupOf = (pid) => folderOfMember(read(`/proc/${pid}/cgroup`), "memory");

/** The first value of `look` that `isWanted`, or else the last, for the test to complain about. */
async function until(look, isWanted = Boolean) {
  for (const deadline = Date.now() + patienceMs; ; await sleep(200)) {
    const value = await look();
    if (isWanted(value) || Date.now() > deadline) return value;
  }
}

let lastMark = 90_000;

/** A sandbox with one sleeping process, by which the kernel tells us its cgroup and its agent. */
async function create(options) {
  const box = await daemon.client.create({ image: "busybox", memoryMiB: 48, ...options });
  const mark = ++lastMark;
  await box.run(`sleep ${mark} >/dev/null 2>&1 &`);
  const pid = await until(() => shell(`ps -o pid,args | awk '$3 == ${mark} { print $1 }'`));
  const agent = Number(/^PPid:\s*(\d+)/m.exec(read(`/proc/${pid}/status`))[1]);
  return { box, pid: Number(pid), agent, cgroup: cgroupOf(pid) };
}

/** Makes it the only swap: "none", "disk", or zram with that algorithm. */
function useSwap(kind) {
  shell(`for it in $(awk 'NR > 1 { print $1 }' /proc/swaps); do swapoff $it; done`);
  if (kind === "disk") shell("swapon /dev/vdb");
  if (kind === "disk" || kind === "none") return;
  shell(`cd /sys/block/zram0; echo 1 > reset; echo ${kind} > comp_algorithm; echo 1G > disksize
    mkswap /dev/zram0; swapon /dev/zram0`);
}

const tools = {
  ...{ daemon, read, shell, cgroupOf, until, create, useSwap, sleep, exists: existsSync },
  ...{ openCgroupTree, removeTreeIfEmpty },
  /** For what one call leaves to the next. */
  kept: {},
  topCgroups: () => readdirSync("/sys/fs/cgroup").filter((it) => it.startsWith("dsec-")),
  loops: () => readdirSync("/sys/block").filter((it) => it.startsWith("loop")),
};

const reply = (message) => process.stdout.write(`${JSON.stringify(message)}\n`);

createInterface(process.stdin).on("line", async (line) => {
  const { tag, source, args } = JSON.parse(line);
  try {
    reply({ tag, value: await runInThisContext(`(${source})`)(tools, ...args) });
  } catch (error) {
    reply({ tag, error: `${error.stack}\nThe daemon's log:\n${daemon.log}` });
  }
});
reply({ tag: 0 });
