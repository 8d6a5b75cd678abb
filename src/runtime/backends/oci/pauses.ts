/** Pauses a container's commands. Its agent is outside their cgroup, and runs on. */
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { freeze } from "../cgroups/freezer.ts";
import { CgroupMemory } from "../cgroups/memory.ts";
import { ContainerPause } from "../cgroups/pause.ts";
import { bestEffort, normalPriority } from "../cgroups/qos.ts";
import type { Setting } from "../cgroups/tree.ts";
import type { Blueprint, Instance } from "../driver.ts";
import type { Boxes } from "./boxes.ts";
import type { FirstProcess } from "./first-process.ts";

export function pauseOf(
  boxes: Boxes,
  { id, memoryMiB, qos }: Blueprint,
  first: FirstProcess | null,
  instance: Pick<Instance, "measure">,
): ContainerPause {
  const { tree } = boxes;
  const { version } = tree;
  const folder = tree.folder("memory", "sandboxes", id);
  const ownDisk = first === null ? undefined : `/proc/${first.pid}/root`;
  const memory = new CgroupMemory(
    { version, folder, limitMiB: memoryMiB, ownDisk },
    boxes.reclaimer,
  );
  const setIfBestEffort = ({ file, value }: Setting): void => {
    if (qos !== "best-effort") return;
    writeFileSync(tree.folder("cpu", "sandboxes", id, file), String(value));
  };
  return new ContainerPause({
    mark: join(boxes.folderOf(id), "paused"),
    async freeze() {
      // A process has to run in order to freeze, and on a busy node an idle one may wait long.
      setIfBestEffort(normalPriority(tree));
      await freeze(version, tree.folder("freezer", "sandboxes", id));
    },
    thaw() {
      setIfBestEffort(bestEffort(tree));
      boxes.thaw(id);
    },
    measure: () => instance.measure(),
    memory: () => memory,
  });
}
