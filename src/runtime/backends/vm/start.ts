/** From a blueprint to a guest whose agent runs. */
import { randomBytes } from "node:crypto";
import { chown, truncate, writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { Devices } from "../../layers/types.ts";
import { messageOf } from "../../problem.ts";
import { ignore } from "../../promises.ts";
import type { Blueprint } from "../driver.ts";
import { makeEmptyDisk } from "../oci/disks.ts";
import { Control, GuestSilent } from "./control.ts";
import { explainEnd, lastWords } from "./endings.ts";
import type { Home, Homes } from "./homes.ts";
import { KeeperError } from "./keeper.ts";
import type { Machine, Monitor, Origin, Vmm } from "./monitor.ts";
import { startFields, volumesOf } from "./orders.ts";
import type { VmSettings } from "./settings.ts";
import type { Templates } from "./templates.ts";

export interface Parts {
  readonly monitor: Monitor;
  readonly homes: Homes;
  readonly templates: Templates;
  readonly devices: Devices;
  readonly settings: VmSettings;
}

export interface Running {
  readonly vmm: Vmm;
  readonly control: Control;
}

export function hold(home: Home, vmm: Vmm): Running {
  return { vmm, control: new Control(vmm, () => home.isAlive()) };
}

export function letGo(running: Running | null): void {
  running?.control.close();
  running?.vmm.close();
}

/** Adds what the VMM or its guest had to say. Call it before their files are removed. */
export async function explained(error: unknown, home: Home, advice = ""): Promise<Error> {
  if (error instanceof KeeperError) return error;
  if (home.cgroup.reader === null) return error instanceof Error ? error : new Error(String(error));
  const { reason } = await explainEnd(home);
  const words = lastWords(home.folder, "console") || lastWords(home.folder, "log");
  const cause = home.isAlive() ? `${messageOf(error)}${words}` : reason;
  return new Error(advice && error instanceof GuestSilent ? `${cause}. ${advice}` : cause);
}

/** Resolves when the guest takes orders. */
async function wake(parts: Parts, home: Home, devices: string[], origin: Origin): Promise<Running> {
  const running = hold(home, await parts.monitor.launch(home, devices, origin));
  try {
    await running.vmm.run();
    await running.control.greet(parts.settings.bootTimeout);
    return running;
  } catch (error) {
    letGo(running);
    throw error;
  }
}

/** A full VM's template has booted from its disk. A microVM's has seen no device. */
async function makeTemplate(
  parts: Parts,
  machine: Machine,
  disks: string[],
  publish: (draft: string) => Promise<void>,
): Promise<void> {
  const home = parts.homes.make(`template_${randomBytes(6).toString("hex")}`, machine, null);
  let running: Running | null = null;
  try {
    if (disks.length === 0) {
      const placeholder = join(home.folder, "disk");
      await writeFile(placeholder, "", { mode: 0o600 });
      await truncate(placeholder, 2 ** 20);
      await chown(placeholder, home.userId, home.userId);
    }
    running = await wake(parts, home, disks, { kind: "boot" });
    running.control.close();
    await running.vmm.save(await home.makeDraft());
    // Before anyone shares its memory, the VMM that may write to it must be gone.
    await home.cgroup.remove();
    await publish(home.draft);
  } catch (error) {
    throw await explained(error, home, parts.monitor.silentGuestAdvice);
  } finally {
    letGo(running);
    await home.remove();
  }
}

async function wakeNew(parts: Parts, home: Home, devices: string[]): Promise<Running> {
  if (!parts.settings.templates) return wake(parts, home, devices, { kind: "boot" });
  const disks = home.blueprint?.backend === "vm" ? devices : [];
  try {
    return await parts.templates.use(
      home.machine,
      (publish) => makeTemplate(parts, home.machine, disks, publish),
      (folder) => wake(parts, home, devices, { kind: "template", folder }),
    );
  } catch (error) {
    await parts.templates.discard(home.machine).catch(ignore);
    throw error;
  }
}

/** Leaves nothing behind if it rejects. */
export async function startVm(parts: Parts, blueprint: Blueprint): Promise<[Home, Running]> {
  const { monitor, settings, devices } = parts;
  const volumes = volumesOf(blueprint);
  const machine = await monitor.machineFor(blueprint);
  const home = parts.homes.make(blueprint.id, machine, blueprint);
  let running: Running | null = null;
  try {
    if (blueprint.backend !== "vm") {
      await makeEmptyDisk(join(home.folder, "disk"), blueprint.diskMiB);
      await chown(join(home.folder, "disk"), home.userId, home.userId);
    }
    running = await devices.use(volumes, (paths) => wakeNew(parts, home, paths));
    await running.control.refresh(settings.bootTimeout);
    const fields = startFields(blueprint, machine, settings.coldAfter);
    await running.control.ask("start", fields, settings.bootTimeout);
    home.cgroup.limitCpu(blueprint);
    await home.record();
    return [home, running];
  } catch (error) {
    letGo(running);
    const fault = devices.faultSince(volumes, home.takenAtMs);
    const failure = await explained(error, home, monitor.silentGuestAdvice).catch(() => error);
    // What this cannot remove, the next recovery will; the first error is the one to report.
    await home.remove().catch(ignore);
    throw fault === null ? failure : new Error(fault, { cause: failure });
  }
}
