/** Opens the drivers that work on this machine. */
import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import { InputError } from "../../core/errors.ts";
import { DriverName } from "../../sdk/api/sandboxes.ts";
import { checkDriver, kernelFolderOf, lacksOf } from "../backends/checks.ts";
import { openDockerDriver } from "../backends/docker/driver.ts";
import type { Driver, DriverContext } from "../backends/driver.ts";
import { openFirecrackerDriver } from "../backends/firecracker/driver.ts";
import { openOciDriver } from "../backends/oci/driver.ts";
import { openQemuDriver } from "../backends/qemu/driver.ts";
import type { LayerStore, Roots } from "../images/types.ts";
import type { Devices } from "../layers/types.ts";
import type { Surroundings } from "../resources.ts";

export interface DriverParts extends DriverContext {
  readonly layers: LayerStore;
  readonly roots: Roots;
  /** Null where images are unpacked. */
  readonly devices: Devices | null;
}

function open(name: DriverName, around: Surroundings, parts: DriverParts): Promise<Driver> {
  const { config } = around;
  const { ociRuntime: runtime, dockerHost: host } = config.node;
  const { layers, roots, devices } = parts;
  switch (name) {
    case "oci":
      return openOciDriver(parts, { roots, devices, ...(runtime !== undefined && { runtime }) });
    case "docker":
      return openDockerDriver(parts, { layers, ...(host !== undefined && { host }) });
    case "qemu":
    case "firecracker":
      return (name === "qemu" ? openQemuDriver : openFirecrackerDriver)(parts, {
        devices: parts.devices!,
        settings: config.vm,
        kernelFolder: kernelFolderOf(around),
      });
  }
}

/** In the order of preference. Each gets a folder of its own within `parts.folder`. */
export async function openDrivers(around: Surroundings, parts: DriverParts): Promise<Driver[]> {
  const named = around.config.node.drivers;
  const drivers: Driver[] = [];
  const lacks: string[] = [];
  for (const name of new Set(named ?? DriverName.literals)) {
    const lack = lacksOf(await checkDriver(name, around, parts.devices !== null));
    if (lack !== null) {
      lacks.push(`the ${name} driver cannot work here (${lack})`);
      if (named !== undefined) break;
      continue;
    }
    const folder = join(parts.folder, name);
    await mkdir(folder, { recursive: true, mode: 0o700 });
    drivers.push(await open(name, around, { ...parts, folder }));
  }
  if (drivers.length > 0 && (named === undefined || lacks.length === 0)) return drivers;
  await Promise.all(drivers.map((it) => it.close()));
  const causes = lacks.length > 0 ? lacks : ["node.drivers names no driver"];
  throw new InputError({ message: [...causes, "`dsec doctor` says how to mend this."].join("\n") });
}
