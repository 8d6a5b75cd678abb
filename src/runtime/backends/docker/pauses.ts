/** Pauses a container through the Engine, and takes its memory where we can reach its cgroup. */
import { accessSync, constants, mkdirSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { ignore } from "../../promises.ts";
import { CgroupMemory } from "../cgroups/memory.ts";
import { Reclaimer } from "../cgroups/reclaimer.ts";
import type { CgroupReader } from "../cgroups/usage.ts";
import { type Launcher, openLauncher } from "../oci/launcher.ts";
import { inspectContainer } from "./ending.ts";
import { type Engine, messageOf, openGate } from "./engine.ts";

const callsAtOnce = 16;

/** What the pauses of one driver's containers share. */
export class Pausing {
  readonly #engine: Engine;
  readonly #marks: string;
  readonly #gate = openGate(callsAtOnce);
  readonly #reclaimer = new Reclaimer(async (action, fields) =>
    (await this.#openLauncher()).ask(action, fields),
  );
  #launcher: Promise<Launcher> | null = null;

  constructor(engine: Engine, folder: string) {
    this.#engine = engine;
    this.#marks = join(folder, "paused");
    mkdirSync(this.#marks, { recursive: true, mode: 0o700 });
  }

  markOf(containerId: string): string {
    return join(this.#marks, containerId);
  }

  removeMarksBut(containerIds: ReadonlySet<string>): void {
    for (const it of readdirSync(this.#marks)) {
      if (!containerIds.has(it)) rmSync(this.markOf(it), { force: true });
    }
  }

  /** May be repeated. A container that has stopped counts as not paused. */
  setPaused(containerId: string, isPaused: boolean): Promise<void> {
    const engine = this.#engine;
    const container = engine.api.getContainer(containerId);
    const deed = isPaused ? "pause" : "unpause";
    return this.#gate(() => engine.call((abortSignal) => container[deed]({ abortSignal }))).then(
      ignore,
      async (error: unknown) => {
        const state = (await inspectContainer(engine, containerId))?.State;
        if ((state?.Paused ?? false) !== isPaused) throw new Error(messageOf(error));
      },
    );
  }

  /** Or why its memory is out of reach. */
  memoryOf(reader: CgroupReader | null, limitMiB: number): CgroupMemory | string {
    if (reader === null) return "the Docker Engine is on another machine, so its memory stays";
    const { version, memoryFolder: folder } = reader;
    try {
      accessSync(folder, constants.W_OK);
    } catch {
      return "the daemon may not write to Docker's cgroups, so its memory stays";
    }
    return new CgroupMemory({ version, folder, limitMiB }, this.#reclaimer);
  }

  async close(): Promise<void> {
    this.#reclaimer.close();
    await (await this.#launcher?.catch(ignore))?.close();
  }

  #openLauncher(): Promise<Launcher> {
    if (this.#reclaimer.isClosed) return Promise.reject(new Error("the driver is closed"));
    return (this.#launcher ??= openLauncher([]).catch((error: unknown) => {
      this.#launcher = null;
      throw error;
    }));
  }
}
