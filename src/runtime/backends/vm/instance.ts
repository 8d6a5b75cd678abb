/** One VM, running or paused. homes.ts says how its folder tells which. */
import { existsSync } from "node:fs";
import { readdir, rename, stat } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { AgentChannel } from "../../agent/session.ts";
import { ignore } from "../../promises.ts";
import type { Blueprint, Ending, Instance, Jack, Screen, Use } from "../driver.ts";
import { jackOf } from "./card.ts";
import { ColdMemory } from "./cold.ts";
import type { Control } from "./control.ts";
import { damageOf, explainEnd, hasSpoiledSnapshot, noteDamage } from "./endings.ts";
import type { Home } from "./homes.ts";
import { exitOf } from "./keeper.ts";
import type { Vmm } from "./monitor.ts";
import { packChanges, volumesOf } from "./orders.ts";
import { explained, hold, letGo, type Parts, type Running } from "./start.ts";

const orderTimeoutMs = 30_000;
const prodMs = 1000;
/** Longer than a guest may be silent before the edge asks why. */
const faultWindowMs = 90_000;

export class VmInstance implements Instance {
  readonly screen?: Screen;
  readonly packChanges?: (file: string) => Promise<void>;
  readonly #parts: Parts;
  readonly #home: Home;
  readonly #blueprint: Blueprint;
  readonly #snapshot: string;
  readonly #onRemoved: () => void;
  /** Null while it is paused, and if its VMM had ended before this daemon began. */
  #running: Running | null;
  /** Settles when a guest that an earlier daemon left has the right time again. */
  #adopted: Promise<void> = Promise.resolve();
  #removal: Promise<void> | null = null;
  #ending: Promise<Ending> | null = null;
  /** The CPU time of its earlier cgroups. */
  #pastCpuMs = 0;
  #cold = new ColdMemory();

  constructor(parts: Parts, home: Home, running: Running | null, onRemoved: () => void) {
    this.#parts = parts;
    this.#home = home;
    this.#blueprint = home.blueprint!;
    this.#snapshot = join(home.folder, "snapshot");
    this.#running = running;
    this.#onRemoved = onRemoved;
    if (parts.monitor.hasScreen) {
      this.screen = {
        capture: async () => this.#now().vmm.screen!.capture(),
        send: async (actions) => this.#now().vmm.screen!.send(actions),
      };
    }
    if (this.#blueprint.backend === "microvm") {
      this.packChanges = (file) =>
        home.cgroup.favouring(async () => {
          await this.#now().control.greet(orderTimeoutMs);
          await packChanges(this.#now().control, this.#blueprint.diskMiB, file);
        });
    }
  }

  /** Completes or undoes whatever an earlier daemon was doing. */
  async adopt(): Promise<void> {
    const home = this.#home;
    if (this.isPaused()) await home.cgroup.remove();
    else if (home.isAlive()) {
      this.#adopted = this.#parts.monitor.attach(home).then((vmm) => this.#proceed(vmm));
      this.#adopted.catch(ignore);
    }
    await home.dropDraft();
  }

  async connect(): Promise<AgentChannel> {
    await this.#adopted;
    this.prod();
    return this.#now().vmm.connect("agent");
  }

  prod(): void {
    this.#home.cgroup.favouring(() => sleep(prodMs, null, { ref: false })).catch(ignore);
  }

  jack(): Promise<Jack> {
    const reach = (): Promise<Control> => this.#adopted.then(() => this.#now().control);
    return jackOf(this.#home, reach, this.#parts.monitor.cardLack);
  }

  measure(): Promise<Use> {
    const use = this.#removal === null ? this.#home.cgroup.reader?.read() : undefined;
    if (this.#running !== null) this.#cold.update(this.#running.control, use?.memoryMiB ?? 0);
    // The edge counts the overhead by itself.
    const memoryMiB = Math.max(0, (use?.memoryMiB ?? 0) - this.#parts.monitor.overheadMiB);
    return Promise.resolve({
      cpuMs: this.#pastCpuMs + (use?.cpuMs ?? 0),
      memoryMiB,
      coldMiB: Math.min(this.#cold.coldMiB, memoryMiB),
      ...(this.#exceedsDisk() && { exceedsDisk: true }),
    });
  }

  async measureDiskMiB(): Promise<number> {
    const saved = await readdir(this.#snapshot).catch(() => []);
    const paths = [join(this.#home.folder, "disk"), ...saved.map((it) => join(this.#snapshot, it))];
    const files = await Promise.all(paths.map((it) => stat(it).catch(ignore)));
    return files.reduce((sum, it) => sum + ((it?.blocks ?? 0) * 512) / 2 ** 20, 0);
  }

  explainEnd(): Promise<Ending> {
    return (this.#ending ??= this.#explain());
  }

  isPaused(): boolean {
    return existsSync(this.#snapshot);
  }

  async pause(): Promise<void> {
    if (this.isPaused()) return;
    await this.#adopted;
    const home = this.#home;
    const { vmm, control } = this.#now();
    control.close();
    try {
      home.cgroup.unthrottle();
      await vmm.save(await home.makeDraft());
      await rename(home.draft, this.#snapshot);
    } catch (error) {
      // If this fails too, the VMM has ended, and the edge finds that out when it connects.
      await this.#proceed(vmm).catch(ignore);
      await home.dropDraft().catch(ignore);
      throw error;
    }
    // It is paused now. A VMM that will not die never runs again, and `resume` tries once more.
    await this.#endVmm().catch(ignore);
  }

  async resume(): Promise<void> {
    if (!this.isPaused()) return;
    const { monitor, devices } = this.#parts;
    const home = this.#home;
    const origin = { kind: "pause", folder: this.#snapshot } as const;
    await this.#endVmm();
    await home.dropDraft();
    let vmm: Vmm | undefined;
    try {
      home.takenAtMs = Date.now();
      await home.record();
      vmm = await devices.use(volumesOf(this.#blueprint), (it) => monitor.launch(home, it, origin));
      // Before the guest runs: once it has written to its disk, the snapshot no longer fits that.
      await rename(this.#snapshot, home.draft);
    } catch (error) {
      vmm?.close();
      const failure = await explained(error, home);
      await this.#endVmm();
      // The task's doing. The edge finds the VMM ended, as if that had come a moment later.
      if (hasSpoiledSnapshot(home)) return rename(this.#snapshot, home.draft);
      const isDiskGone = !existsSync(join(home.folder, "disk"));
      if (isDiskGone || monitor.isDamaged(home, this.#snapshot, error)) {
        noteDamage(home, failure);
        await rename(this.#snapshot, home.draft);
      }
      throw failure;
    }
    await this.#proceed(vmm).catch(ignore);
    await home.dropDraft().catch(ignore);
  }

  async reclaim(): Promise<void> {
    if (this.isPaused()) return;
    await this.#home.cgroup.favouring(() => this.#now().control.ask("reclaim", {}, orderTimeoutMs));
    this.#cold = new ColdMemory();
  }

  remove(): Promise<void> {
    this.close();
    return (this.#removal ??= this.#home.remove().then(this.#onRemoved, (error: unknown) => {
      this.#removal = null;
      throw error;
    }));
  }

  /** Leaves the VM as it is. */
  close(): void {
    letGo(this.#running);
    this.#running = null;
    this.#home.cgroup.close();
  }

  #now(): Running {
    if (this.#running !== null) return this.#running;
    throw new Error(this.isPaused() ? "the VM is paused" : "the VMM has ended");
  }

  /** Lets a guest that may have stood still run on. */
  async #proceed(vmm: Vmm): Promise<void> {
    if (this.#removal !== null) return vmm.close();
    const { control } = (this.#running = hold(this.#home, vmm));
    try {
      await vmm.run();
      // A guest that does not answer has hung itself, which must not pass for a fault of ours.
      await control.refresh(orderTimeoutMs).catch(ignore);
    } finally {
      // It may be running even though its VMM takes no orders.
      this.#home.cgroup.limitCpu(this.#blueprint);
    }
  }

  async #endVmm(): Promise<void> {
    const cpuMs = this.#home.cgroup.reader?.read().cpuMs ?? 0;
    this.close();
    await this.#home.cgroup.remove();
    this.#pastCpuMs += cpuMs;
  }

  #exceedsDisk(): boolean {
    return this.#removal === null && this.#parts.monitor.exceedsDisk?.(this.#home) === true;
  }

  async #explain(): Promise<Ending> {
    const blueprint = this.#blueprint;
    const damage = damageOf(this.#home);
    if (damage !== null) return damage;
    if (this.#exceedsDisk()) {
      const reason = `it wrote more than its disk limit of ${blueprint.diskMiB} MiB`;
      return { outcome: "crashed", reason };
    }
    if (await this.#running?.vmm.isOutOfSpace?.().catch(ignore)) {
      return { outcome: "evicted", reason: "the node's disk was full" };
    }
    const ending = await explainEnd(this.#home);
    if (ending.outcome !== "crashed") return ending;
    // A layer that cannot be read stalls a guest, or through pmem kills its VMM.
    const { folder, takenAtMs } = this.#home;
    // Either may be long ago: nobody watches an idle guest, and the daemon may have been down.
    const isHeld = await this.#running?.vmm.isHeld?.().catch(ignore);
    const stoppedAtMs = isHeld ? takenAtMs : (exitOf(folder)?.atMs ?? Date.now());
    const sinceMs = Math.max(takenAtMs, stoppedAtMs - faultWindowMs);
    const fault = this.#parts.devices.faultSince(volumesOf(blueprint), sinceMs, takenAtMs);
    return fault === null ? ending : { outcome: "failed", reason: fault };
  }
}
