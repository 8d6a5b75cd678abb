/** One sandbox's container. */
import type { ContainerInspectInfo } from "dockerode";
import { existsSync } from "node:fs";
import { rm } from "node:fs/promises";
import type { Duplex } from "node:stream";
import type { AgentChannel } from "../../agent/session.ts";
import { fieldProblem } from "../../problem.ts";
import type { CgroupMemory } from "../cgroups/memory.ts";
import { ContainerPause } from "../cgroups/pause.ts";
import { reserveCores } from "../cgroups/qos.ts";
import type { CgroupReader } from "../cgroups/usage.ts";
import type { Blueprint, Ending, Instance, Jack, Use } from "../driver.ts";
import { attach } from "./attach.ts";
import type { Commits } from "./changes.ts";
import { type DiskWatch, writtenBytes } from "./disk.ts";
import { explainEnd, inspectContainer } from "./ending.ts";
import { type Engine, type Gate, nullIfAbsent } from "./engine.ts";
import type { Pausing } from "./pauses.ts";
import { agentRoom, MiB } from "./settings.ts";
import { isLocal, localReaderOf, useByEngine } from "./usage.ts";

const keptStderrLength = 500;
/** In a row. A task could otherwise write without limit by keeping its files from being counted. */
const mostUncountableChecks = 3;

/** What the sandboxes of one driver share. */
export interface Surroundings {
  readonly engine: Engine;
  readonly diskWatch: DiskWatch;
  readonly commits: Commits;
  readonly pausing: Pausing;
  readonly statsGate: Gate;
  readonly agentBytes: number;
  remove(sandboxId: string, containerId: string): Promise<void>;
}

export class DockerInstance implements Instance {
  /** An Engine's own image has no layers of ours for the changes to lie on. */
  readonly packChanges?: (file: string) => Promise<void>;
  readonly #around: Surroundings;
  readonly #blueprint: Blueprint;
  readonly #containerId: string;
  readonly #pause: ContainerPause;
  #memory: CgroupMemory | string = "its container has not started";
  #startedAt = "";
  #reader: CgroupReader | null = null;
  #volumes: string[] = [];
  #channel: Duplex | null = null;
  #isChannelUnused = false;
  #stderr = "";
  #use: Use = { cpuMs: 0, memoryMiB: 0 };
  #watchesDisk = false;
  #cpuMsAtDiskCheck = -1;
  #uncountableChecks = 0;
  #exceedsDisk = false;
  #isReleased = false;

  constructor(around: Surroundings, blueprint: Blueprint, containerId: string) {
    this.#around = around;
    this.#blueprint = blueprint;
    this.#containerId = containerId;
    const { pausing } = around;
    this.#pause = new ContainerPause({
      mark: pausing.markOf(containerId),
      freeze: () => pausing.setPaused(containerId, true),
      thaw: () => pausing.setPaused(containerId, false),
      measure: () => this.#measureOwn(),
      memory: () => this.#memory,
    });
    Object.assign(this, this.#pause.methods);
    if (!("layers" in blueprint.root)) return;
    const maxBytes = blueprint.diskMiB * MiB + around.agentBytes;
    this.packChanges = (file) =>
      this.#pause.whileSteady((isPaused) =>
        around.commits.pack(containerId, maxBytes, file, isPaused),
      );
  }

  /** Attaches first, to hear from an agent that fails at once. */
  async launch(): Promise<void> {
    const { engine } = this.#around;
    await this.#attach();
    this.#isChannelUnused = true;
    const container = engine.api.getContainer(this.#containerId);
    await engine.call((abortSignal) => container.start({ abortSignal }));
    const state = await this.adopt();
    if (state?.Running) {
      const isInReach = typeof this.#memory !== "string";
      return isInReach ? reserveCores(this.#blueprint.qos, () => [state.Pid]) : undefined;
    }
    throw new Error(`the container did not stay up: ${(await this.explainEnd()).reason}`);
  }

  /** Null if the container is gone. */
  async adopt(): Promise<ContainerInspectInfo["State"] | null> {
    const container = await inspectContainer(this.#around.engine, this.#containerId);
    if (container === null) return null;
    this.#startedAt = container.State.StartedAt;
    this.#reader = localReaderOf(container);
    const limitMiB = this.#blueprint.memoryMiB + agentRoom.memoryMiB;
    this.#memory = this.#around.pausing.memoryOf(this.#reader, limitMiB);
    this.#volumes = container.Mounts.flatMap(({ Name }) => Name ?? []);
    const quota = (container.HostConfig.StorageOpt as { size?: string } | null)?.size;
    this.#watchesDisk = quota === undefined || this.#volumes.length > 0;
    return container.State;
  }

  /** After `adopt`. Asks nothing of the Engine for one that runs, as it should. */
  async settlePause({ Paused }: ContainerInspectInfo["State"]): Promise<void> {
    const isMarked = existsSync(this.#around.pausing.markOf(this.#containerId));
    if (Paused || isMarked) await this.#pause.adopt();
    else if (typeof this.#memory !== "string") this.#memory.adopt();
  }

  async connect(): Promise<AgentChannel> {
    const unused = this.#isChannelUnused ? this.#channel : null;
    this.#isChannelUnused = false;
    if (unused) return { stream: unused, isReused: true };
    const stream = await this.#attach();
    try {
      // An attach to a stopped container succeeds, and waits for it to start.
      const state = (await inspectContainer(this.#around.engine, this.#containerId))?.State;
      if (state?.Running && state.StartedAt === this.#startedAt) return { stream, isReused: true };
      throw new Error("the sandbox's container has stopped");
    } catch (error) {
      stream.destroy();
      throw error;
    }
  }

  measure(): Promise<Use> {
    return this.#pause.measure();
  }

  async #measureOwn(): Promise<Use> {
    if (this.#isReleased) return this.#use;
    const { engine, diskWatch, statsGate } = this.#around;
    this.#use =
      this.#reader?.read() ??
      (await statsGate(() => useByEngine(engine, this.#containerId)).catch(nullIfAbsent)) ??
      this.#use;
    if (this.#exceedsDisk) return { ...this.#use, exceedsDisk: true };
    // Writing takes CPU, so an idle sandbox costs the Engine nothing.
    const hasRun = this.#use.cpuMs !== this.#cpuMsAtDiskCheck;
    if (this.#watchesDisk && hasRun && !this.#isReleased) diskWatch.request(this.#checkDisk);
    return this.#use;
  }

  async jack(): Promise<Jack> {
    const container = await inspectContainer(this.#around.engine, this.#containerId);
    if (!container?.State.Running) throw new Error("the sandbox's container has stopped");
    if (isLocal(container)) return { namespace: `/proc/${container.State.Pid}/ns/net`, tap: null };
    throw fieldProblem(
      "network",
      "it needs the Docker Engine on the daemon's own machine, and this one is elsewhere",
      "unsupported",
    );
  }

  explainEnd(): Promise<Ending> {
    const stderr = (): string => this.#stderr.trim();
    return explainEnd(this.#around.engine, this.#containerId, this.#startedAt, stderr);
  }

  async remove(): Promise<void> {
    this.release();
    await this.#pause.stopWork();
    await this.#around.remove(this.#blueprint.id, this.#containerId);
    await rm(this.#around.pausing.markOf(this.#containerId), { force: true });
  }

  /** Closes what is held on this side. The container runs on. */
  release(): void {
    this.#isReleased = true;
    this.#isChannelUnused = false;
    this.#channel?.destroy();
    this.#reader?.close();
    this.#around.diskWatch.cancel(this.#checkDisk);
  }

  async #attach(): Promise<Duplex> {
    // The Engine copies output to every attachment, so one that nobody reads would stall the rest.
    this.#channel?.destroy();
    const channel = await attach(this.#around.engine, this.#containerId, (bytes) => {
      this.#stderr = `${this.#stderr}${bytes.toString()}`.slice(-keptStderrLength);
    });
    this.#channel?.destroy();
    this.#channel = channel;
    if (!this.#isReleased) return channel;
    channel.destroy();
    throw new Error("the sandbox has been let go");
  }

  readonly #checkDisk = async (): Promise<void> => {
    const { engine, agentBytes } = this.#around;
    this.#cpuMsAtDiskCheck = this.#use.cpuMs;
    try {
      const bytes = await writtenBytes(engine, this.#containerId, this.#volumes);
      this.#uncountableChecks = bytes === null ? this.#uncountableChecks + 1 : 0;
      if (bytes === null) this.#cpuMsAtDiskCheck = -1;
      this.#exceedsDisk ||=
        bytes === null
          ? this.#uncountableChecks > mostUncountableChecks
          : bytes - agentBytes > this.#blueprint.diskMiB * MiB;
    } catch {
      // The next measure asks again.
      this.#cpuMsAtDiskCheck = -1;
    }
  };
}
