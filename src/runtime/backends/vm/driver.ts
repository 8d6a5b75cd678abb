/** A driver of VMs, on any monitor. */
import { InputError } from "../../../core/errors.ts";
import type { Devices } from "../../layers/types.ts";
import { messageOf } from "../../problem.ts";
import { openCgroupTree, removeTreeIfEmpty } from "../cgroups/tree.ts";
import type { Blueprint, Driver, DriverContext, Instance } from "../driver.ts";
import { checkSandboxId } from "../oci/boxes.ts";
import { type Home, Homes } from "./homes.ts";
import { VmInstance } from "./instance.ts";
import type { Monitor } from "./monitor.ts";
import type { VmSettings } from "./settings.ts";
import { type Parts, type Running, startVm } from "./start.ts";
import { Templates } from "./templates.ts";

export interface VmDriverOptions {
  readonly name: Driver["name"];
  readonly devices: Devices;
  readonly settings: VmSettings;
  readonly monitors: Partial<Record<Blueprint["backend"], Monitor>>;
}

export async function openVmDriver(
  context: DriverContext,
  { name, devices, settings, monitors }: VmDriverOptions,
): Promise<Driver> {
  const templates = new Templates(context.folder, settings.maxTemplates);
  await templates.trim();
  const tree = openCgroupTree(context);
  const homes = new Homes(context.folder, tree, name, settings);
  const instances = new Set<VmInstance>();
  const starts = new Set<Promise<Instance>>();
  let closing: Promise<void> | null = null;

  function partsFor({ backend }: Blueprint): Parts {
    const monitor = monitors[backend];
    if (monitor !== undefined) return { monitor, homes, templates, devices, settings };
    throw new InputError({ message: `the ${name} driver does not serve the backend ${backend}` });
  }

  function enlist(parts: Parts, home: Home, running: Running | null): VmInstance {
    const instance = new VmInstance(parts, home, running, () => void instances.delete(instance));
    instances.add(instance);
    return instance;
  }

  async function start(blueprint: Blueprint): Promise<Instance> {
    if (closing !== null) throw new Error("the driver is closed");
    checkSandboxId(blueprint.id);
    const parts = partsFor(blueprint);
    return enlist(parts, ...(await startVm(parts, blueprint)));
  }

  async function recover(wanted: readonly Blueprint[]): Promise<Map<string, Instance>> {
    const adopted = new Map<string, VmInstance>();
    for (const blueprint of wanted) {
      const home = blueprint.backend in monitors ? homes.open(blueprint) : null;
      if (home !== null) adopted.set(blueprint.id, enlist(partsFor(blueprint), home, null));
    }
    const chores = homes.list().map((id) =>
      (adopted.get(id)?.adopt() ?? homes.remove(id)).catch((error: unknown) => {
        context.warn(`Could not tidy up the VM ${id}: ${messageOf(error)}`);
      }),
    );
    await Promise.all(chores);
    return adopted;
  }

  async function close(): Promise<void> {
    await Promise.allSettled(starts);
    for (const instance of instances) instance.close();
    homes.close();
    removeTreeIfEmpty(tree);
  }

  const abilities = Object.entries(monitors).map(
    ([backend, { overheadMiB }]) =>
      [backend, { overheadMiB, pool: false, pause: true, reclaim: true }] as const,
  );
  return {
    name,
    backends: Object.fromEntries(abilities),
    start(blueprint) {
      const started = start(blueprint);
      starts.add(started);
      return started.finally(() => starts.delete(started));
    },
    recover,
    close: () => (closing ??= close()),
  };
}
