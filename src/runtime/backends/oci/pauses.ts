/**
 * Pauses a container's commands. The freezer alone cannot tell a pause from a snapshot that a crash
 * cut short, so a mark in the box lasts from before the freeze until after the thaw.
 */
import { existsSync, rmSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { ignore } from "../../promises.ts";
import { freeze } from "../cgroups/freezer.ts";
import type { Instance } from "../driver.ts";
import type { Boxes } from "./boxes.ts";

function markOf(boxes: Boxes, name: string): string {
  return join(boxes.folderOf(name), "paused");
}

function freezeBox({ tree }: Boxes, name: string): Promise<void> {
  return freeze(tree.version, tree.folder("freezer", "sandboxes", name));
}

/** Completes a pause, undoes a resume, or ends a snapshot's freeze, wherever a crash cut it short. */
export async function settlePause(boxes: Boxes, name: string): Promise<void> {
  const mark = markOf(boxes, name);
  if (existsSync(mark) && (await freezeBox(boxes, name).then(() => true, ignore))) return;
  boxes.thaw(name);
  rmSync(mark, { force: true });
}

export function withPauses(boxes: Boxes, name: string, instance: Instance): Instance {
  const mark = markOf(boxes, name);
  let isPaused = existsSync(mark);
  const letRun = (): void => {
    boxes.thaw(name);
    rmSync(mark, { force: true });
  };
  return {
    ...instance,
    isPaused: () => isPaused,
    async pause() {
      if (isPaused) return;
      await writeFile(mark, "", { mode: 0o600 });
      await freezeBox(boxes, name).catch((error: unknown) => {
        letRun();
        throw error;
      });
      isPaused = true;
    },
    async resume() {
      try {
        letRun();
      } catch (error) {
        await freezeBox(boxes, name).catch(ignore);
        throw error;
      }
      isPaused = false;
    },
    async remove() {
      // On cgroup v1 a frozen process cannot die.
      if (isPaused) boxes.thaw(name);
      return instance.remove();
    },
  };
}
