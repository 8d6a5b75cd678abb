/** Opens the drivers that work on this machine. */
import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import { InputError } from "../../core/errors.ts";
import { DriverName } from "../../sdk/api/sandboxes.ts";
import { checkDocker } from "../backends/docker/check.ts";
import { openDockerDriver } from "../backends/docker/driver.ts";
import type { Driver, DriverContext } from "../backends/driver.ts";
import { checkOci } from "../backends/oci/check.ts";
import { openOciDriver } from "../backends/oci/driver.ts";
import type { NodeSettings } from "../config.ts";
import type { LayerStore, RootCache } from "../images/types.ts";

export interface DriverParts extends DriverContext {
  readonly layers: LayerStore;
  readonly roots: RootCache;
}

/** In the order of preference. Each gets a folder of its own within `parts.folder`. */
export async function openDrivers(settings: NodeSettings, parts: DriverParts): Promise<Driver[]> {
  const { ociRuntime: runtime, dockerHost: host } = settings;
  const { layers, roots } = parts;
  const drivers: Driver[] = [];
  const lacks: string[] = [];
  for (const name of new Set(settings.drivers ?? DriverName.literals)) {
    const findings = await (name === "oci" ? checkOci(runtime) : checkDocker(host));
    const lack = findings
      .filter(({ ok }) => !ok)
      .map(({ subject, detail }) => `${subject}: ${detail}`);
    if (lack.length > 0) {
      lacks.push(`the ${name} driver cannot work here (${lack.join("; ")})`);
      if (settings.drivers !== undefined) break;
      continue;
    }
    const context = { ...parts, folder: join(parts.folder, name) };
    await mkdir(context.folder, { recursive: true, mode: 0o700 });
    drivers.push(
      await (name === "oci"
        ? openOciDriver(context, { roots, ...(runtime !== undefined && { runtime }) })
        : openDockerDriver(context, { layers, ...(host !== undefined && { host }) })),
    );
  }
  if (drivers.length > 0 && (settings.drivers === undefined || lacks.length === 0)) return drivers;
  await Promise.all(drivers.map((it) => it.close()));
  const causes = lacks.length > 0 ? lacks : ["node.drivers names no driver"];
  throw new InputError({ message: [...causes, "`dsec doctor` says how to mend this."].join("\n") });
}
