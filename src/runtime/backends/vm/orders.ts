/** The orders to a guest that take more than a word. */
import { open, rm } from "node:fs/promises";
import { refuse } from "../../../archive/errors.ts";
import { InputError } from "../../../core/errors.ts";
import type { VolumeInfo } from "../../../sdk/api/images.ts";
import { limits } from "../../../sdk/api/limits.ts";
import { limitsOf } from "../cgroups/tree.ts";
import type { Blueprint } from "../driver.ts";
import { hostname, maskedPaths, sharedMemoryMiB, sysctls } from "../oci/config.ts";
import type { Fields } from "../oci/requests.ts";
import type { Control } from "./control.ts";
import type { Machine } from "./monitor.ts";

/** A guest that packs more slowly than this is cut short. */
const leastPackMiBPerSecond = 4;
const packGraceMs = 120_000;

/** What a VM is given, lowest first. Throws for a root that no VM can have. */
export function volumesOf({ root, backend }: Blueprint): VolumeInfo[] {
  if (backend === "vm") return "disk" in root ? [root.disk] : refuse("a vm needs a disk image");
  const stack = "layers" in root ? root.stack : undefined;
  if (stack === undefined || stack.length === 0) {
    return refuse("a microvm needs an image that has EROFS layers");
  }
  if (stack.length > limits.sandboxStack) {
    refuse(`a microvm takes up to ${limits.sandboxStack} layers, not ${stack.length}`);
  }
  // Of two equal layers, the upper one hides all of the lower.
  return stack.filter(({ digest }, at) => stack.findLastIndex((it) => it.digest === digest) === at);
}

export function startFields(blueprint: Blueprint, machine: Machine, coldAfterMs: number): Fields {
  const settings = limitsOf({ version: 2, countsSwap: false }, blueprint);
  return {
    hostname,
    layers: volumesOf(blueprint).length,
    "layers-as": machine.layersAs ?? "block",
    limit: settings.map(({ file, value }) => `${file}=${value}`),
    sysctl: Object.entries(sysctls).map(
      ([name, value]) => `/proc/sys/${name.replaceAll(".", "/")}=${value}`,
    ),
    "shared-memory-mib": sharedMemoryMiB(blueprint.memoryMiB),
    "cold-after-ms": Math.ceil(coldAfterMs),
    // Relative to the sandbox's root.
    ...(blueprint.isPrivileged
      ? { privileged: 1 }
      : { mask: maskedPaths.map((it) => it.slice(1)) }),
  };
}

/** Leaves no file if it rejects. */
export async function packChanges(control: Control, diskMiB: number, path: string): Promise<void> {
  const file = await open(path, "wx", 0o600);
  let roomBytes = (2 * diskMiB + 1) * 2 ** 20;
  const timeoutMs = Math.min(3_600_000, packGraceMs + (1000 * diskMiB) / leastPackMiBPerSecond);
  try {
    const answer = await control.ask("pack", {}, timeoutMs, (piece) => {
      if ((roomBytes -= piece.length) >= 0) return file.writeFile(piece);
      throw new InputError({ message: "the changes are larger than twice the sandbox's disk" });
    });
    if (answer !== "packed") throw new InputError({ message: answer.replace(/^refused /, "") });
  } catch (error) {
    await rm(path, { force: true });
    throw error;
  } finally {
    await file.close();
  }
}
