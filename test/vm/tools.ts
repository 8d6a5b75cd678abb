import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { hierarchyOf } from "../../src/runtime/backends/cgroups/hierarchy.ts";
import { sh } from "../live/snapshots/tools.ts";
import { driverFolderOf, processesOfVm } from "../live/vm-host.ts";

export { slow } from "../tiers.ts";
export { sh };

export const isCgroupV1 = () => hierarchyOf("memory").version === 1;
export const bootIdPath = "/proc/sys/kernel/random/boot_id";

export const folderOf = (rig, ...path) =>
  join(driverFolderOf(rig.daemon.folder, rig.box.info.driver), ...path);

export const templatesOf = (rig) => readdirSync(folderOf(rig, "templates"));

export const procOfVmm = (box, file) =>
  readFileSync(`/proc/${processesOfVm(box.id).vmm}/${file}`, "utf8");

/** What its VMM holds that no file backs, which is all that its guest has written. */
export const ownMiB = (box) =>
  Number(/^Anonymous:\s*(\d+)/m.exec(procOfVmm(box, "smaps_rollup"))[1]) / 1024;

export const cachedMiB = async (box) =>
  Number(/^Cached:\s*(\d+)/m.exec(await sh(box, "cat /proc/meminfo"))[1]) / 1024;

/** For a script that would wreck any other kernel than a guest's. */
export async function runInGuest(box, script) {
  const bootId = await sh(box, `grep -q dsec_init=1 /proc/cmdline; cat ${bootIdPath}`);
  expect(bootId).not.toBe(readFileSync(bootIdPath, "utf8"));
  return box.run(`grep -q ${bootId.trim()} ${bootIdPath} || exit; ${script}`);
}

/** The guest read its clock at some moment during the call. */
export async function expectRightClock(box) {
  const beforeMs = Date.now();
  const guestMs = 1000 * Number(await sh(box, "echo $EPOCHREALTIME"));
  expect(guestMs).toBeGreaterThan(beforeMs - 1500);
  expect(guestMs).toBeLessThan(Date.now() + 100);
}
