/** Sandboxes as containers of a Docker Engine, here or on another machine. */
import type { Container, ImageInspectInfo } from "dockerode";
import { readFile } from "node:fs/promises";
import { buffer } from "node:stream/consumers";
import { pack } from "tar-stream";
import { InputError } from "../../../core/errors.ts";
import type { LayerStore } from "../../images/types.ts";
import { programPath } from "../../programs.ts";
import type { Blueprint, Driver, DriverContext, EngineImage, Instance } from "../driver.ts";
import { engineAddress } from "./address.ts";
import { Commits } from "./changes.ts";
import { findingsOf } from "./check.ts";
import { DiskWatch, quotaSupportOf } from "./disk.ts";
import { connectEngine, type Engine, EngineSilent, messageOf, openGate } from "./engine.ts";
import { findImage, imageResolver } from "./images.ts";
import { DockerInstance, type Surroundings } from "./instance.ts";
import { Pausing } from "./pauses.ts";
import { PassingImages } from "./passing-images.ts";
import { listContainers, removeContainer, removeVolumes, sweepSchedule } from "./removal.ts";
import { agentFile, agentRoom, containerName, containerSettings } from "./settings.ts";

export interface DockerOptions {
  readonly layers: LayerStore;
  /** As for DOCKER_HOST, which is the default. */
  readonly host?: string;
  /** How long the Engine may take over one call. */
  readonly timeoutMs?: number;
}

const defaultTimeoutMs = 60_000;
const callsAtOnce = 8;
/** More, because an older Engine answers these in one batch a second. */
const statsAtOnce = 128;
/** What containerd's shim and the Engine hold for each container: 3.5 MiB on 20.10. */
const engineOverheadMiB = 4;
const costs = { overheadMiB: engineOverheadMiB + agentRoom.memoryMiB, pool: false };

interface Agent {
  readonly archive: Buffer;
  readonly bytes: number;
}

async function packAgent(): Promise<Agent> {
  const program = await readFile(programPath("dsec-agent"));
  const archive = pack();
  archive.entry({ name: agentFile, mode: 0o555 }, program);
  archive.finalize();
  return { archive: await buffer(archive), bytes: program.length };
}

class DockerDriver implements Driver {
  readonly name = "docker";
  readonly backends = { container: { ...costs, pause: true, reclaim: true }, fncall: costs };
  readonly #context: DriverContext;
  readonly #engine: Engine;
  readonly #agent: Agent;
  readonly #around: Surroundings;
  readonly #imageOf: ReturnType<typeof imageResolver>;
  readonly #passing: PassingImages;
  readonly #sweeps: ReturnType<typeof sweepSchedule>;
  /** By sandbox id, and null until it has a container. Any other of the edge's is a stray. */
  readonly #owned = new Map<string, DockerInstance | null>();
  // Apart, so that a burst of starts cannot hold up the removals that make room for it.
  readonly #startGate = openGate(callsAtOnce);
  readonly #removalGate = openGate(callsAtOnce);
  #usesQuota: boolean;
  #isClosed = false;

  constructor(context: DriverContext, engine: Engine, layers: LayerStore, agent: Agent) {
    this.#context = context;
    this.#engine = engine;
    this.#agent = agent;
    this.#imageOf = imageResolver(engine, layers);
    this.#passing = new PassingImages(engine, context.edgeName);
    this.#sweeps = sweepSchedule(() => this.#removeStrays(), context.warn);
    this.#usesQuota = quotaSupportOf(engine.info) !== "no";
    this.#around = {
      engine,
      diskWatch: new DiskWatch(),
      commits: new Commits(engine, context.edgeName, () => this.#sweeps.begin()),
      pausing: new Pausing(engine, context.folder),
      statsGate: openGate(statsAtOnce),
      agentBytes: agent.bytes,
      remove: (sandboxId, containerId) => this.#remove(sandboxId, containerId),
    };
  }

  async start(blueprint: Blueprint): Promise<Instance> {
    const { id } = blueprint;
    if (this.#owned.has(id)) throw new Error(`the sandbox ${id} has a container already`);
    this.#owned.set(id, null);
    try {
      const image = await this.#imageOf(blueprint.root, this.#passing.note(blueprint));
      return await this.#startGate(() => this.#launch(blueprint, image));
    } catch (error) {
      const instance = this.#owned.get(id);
      // A hung Engine would take as long again over the removal. The sweeps see to it.
      if (error instanceof EngineSilent) instance?.release();
      else await instance?.remove().catch(() => {});
      this.#owned.delete(id);
      this.#sweeps.begin();
      throw new Error(messageOf(error), { cause: error });
    }
  }

  async recover(wanted: readonly Blueprint[]): Promise<Map<string, Instance>> {
    const containers = await listContainers(this.#engine, this.#context.edgeName);
    const adopted = new Map<string, Instance>();
    const adopt = async (blueprint: Blueprint): Promise<void> => {
      const containerId = containers.get(blueprint.id);
      if (containerId === undefined) return;
      const instance = new DockerInstance(this.#around, blueprint, containerId);
      const state = await instance.adopt();
      if (state === null) return;
      await instance.settlePause(state).catch((error: unknown) => {
        this.#context.warn(`Could not tell whether ${blueprint.id} is paused: ${messageOf(error)}`);
      });
      this.#owned.set(blueprint.id, instance);
      this.#passing.note(blueprint);
      adopted.set(blueprint.id, instance);
    };
    await Promise.all(wanted.map((blueprint) => this.#startGate(() => adopt(blueprint))));
    this.#around.pausing.removeMarksBut(new Set(containers.values()));
    // One stray that will not go must not cost the edge its sandboxes.
    await this.#removeStrays().catch((error: unknown) =>
      this.#context.warn(`Could not remove stray containers: ${messageOf(error)}`),
    );
    this.#sweeps.begin();
    return adopted;
  }

  findImage(name: string): Promise<EngineImage | null> {
    return findImage(this.#engine, name);
  }

  close(): Promise<void> {
    this.#isClosed = true;
    this.#sweeps.end();
    for (const instance of this.#owned.values()) instance?.release();
    this.#engine.close();
    return this.#around.pausing.close();
  }

  async #launch(blueprint: Blueprint, image: ImageInspectInfo): Promise<Instance> {
    if (this.#isClosed) throw new Error("the driver is closed");
    const container = await this.#create(blueprint, image);
    const instance = new DockerInstance(this.#around, blueprint, container.id);
    this.#owned.set(blueprint.id, instance);
    await this.#engine.call((abortSignal) =>
      container.putArchive(this.#agent.archive, { path: "/", abortSignal }),
    );
    await instance.launch();
    if (this.#isClosed) instance.release();
    return instance;
  }

  async #create(blueprint: Blueprint, image: ImageInspectInfo): Promise<Container> {
    const { edgeName, warn } = this.#context;
    const { api, info } = this.#engine;
    const usesQuota = this.#usesQuota;
    // Without these two, dockerode sends all the settings in the URL as well.
    const request = {
      _query: { name: containerName(edgeName, blueprint.id) },
      _body: containerSettings({ edgeName, blueprint, image, info, usesQuota }),
    };
    try {
      return await this.#engine.call((abortSignal) =>
        api.createContainer({ ...request, abortSignal }),
      );
    } catch (error) {
      if (!usesQuota || !/storage.opt.*support|enable quota/i.test(messageOf(error))) throw error;
      if (this.#usesQuota) warn(`Docker's disk limits are watched, not hard: ${messageOf(error)}`);
      this.#usesQuota = false;
      return this.#create(blueprint, image);
    }
  }

  async #remove(sandboxId: string, containerId: string): Promise<void> {
    try {
      await this.#removalGate(async () => {
        if (await removeContainer(this.#engine, containerId)) return;
        // Whoever removed it may have left its volumes.
        await removeVolumes(this.#engine, this.#context.edgeName, (id) => id === sandboxId);
      });
      await this.#passing.remove(sandboxId).catch(() => this.#sweeps.begin());
    } catch (error) {
      this.#sweeps.begin();
      throw error;
    } finally {
      this.#owned.delete(sandboxId);
    }
  }

  async #removeStrays(): Promise<void> {
    const { edgeName } = this.#context;
    // Once this driver is closed, the next may have started sandboxes that it knows nothing of.
    const isStray = (sandboxId: string): boolean => !this.#isClosed && !this.#owned.has(sandboxId);
    const containers = await listContainers(this.#engine, edgeName);
    const strays = [...containers].filter(([sandboxId]) => isStray(sandboxId));
    await Promise.all(
      strays.map(([, id]) => this.#removalGate(() => removeContainer(this.#engine, id))),
    );
    await removeVolumes(this.#engine, edgeName, isStray);
    await this.#passing.removeStrays(isStray);
    await this.#around.commits.removeStrays(() => !this.#isClosed);
  }
}

/** Throws an `InputError` if the Engine is out of reach, or cannot hold sandboxes. */
export async function openDockerDriver(
  context: DriverContext,
  options: DockerOptions,
): Promise<Driver> {
  const address = engineAddress(options.host);
  const engine = await connectEngine(address, options.timeoutMs ?? defaultTimeoutMs);
  const fault = findingsOf(engine.info).find(({ ok }) => !ok);
  if (fault) {
    engine.close();
    throw new InputError({ message: `Cannot use Docker at ${address.text}: ${fault.detail}` });
  }
  return new DockerDriver(context, engine, options.layers, await packAgent());
}
