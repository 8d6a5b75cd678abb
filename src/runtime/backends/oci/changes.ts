/** Lets a container's changes be packed. guest/launcher/changes_action.c does the work. */
import { rm, writeFile } from "node:fs/promises";
import { resolve } from "node:path";
import { messageOf, refuse } from "../../../archive/errors.ts";
import { ignore } from "../../promises.ts";
import { freezerFiles } from "../cgroups/freezer.ts";
import type { ContainerPause } from "../cgroups/pause.ts";
import type { Instance } from "../driver.ts";
import type { Boxes } from "./boxes.ts";

async function pack(boxes: Boxes, name: string, file: string, isPaused: boolean): Promise<void> {
  const { tree } = boxes;
  const freezer = freezerFiles[tree.version];
  const pathOf = (it: string): string => tree.folder("freezer", "sandboxes", name, it);
  try {
    await boxes.pack(name, {
      file: resolve(file),
      freeze: `${pathOf(freezer.file)}=${freezer.on}`,
      thaw: `${pathOf(freezer.file)}=${isPaused ? freezer.on : freezer.off}`,
      state: pathOf(freezer.state),
      frozen: freezer.is,
    });
  } catch (error) {
    // The launcher thaws it too, unless it was killed.
    if (!isPaused) boxes.thaw(name);
    const cause = /^refused: (.*)/.exec(messageOf(error))?.[1];
    throw cause === undefined ? error : refuse(cause);
  }
}

export function withChanges<A extends Instance>(
  boxes: Boxes,
  name: string,
  pause: ContainerPause,
  instance: A,
): A {
  const cancels = new Set<() => Promise<void>>();
  return {
    ...instance,
    async packChanges(file) {
      const created = writeFile(file, "", { flag: "wx", mode: 0o600 });
      const packed = created.then(() =>
        pause.whileSteady((isPaused) => pack(boxes, name, file, isPaused)),
      );
      // The launcher gives up on a file that has lost its name.
      const cancel = async (): Promise<void> => {
        await created.then(() => rm(file)).catch(ignore);
        await packed.catch(ignore);
      };
      cancels.add(cancel);
      await packed.finally(() => cancels.delete(cancel));
    },
    async remove() {
      // On cgroup v1 a frozen process cannot die.
      for (const cancel of cancels) await cancel();
      return instance.remove();
    },
  };
}
