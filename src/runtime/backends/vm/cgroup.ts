/** The cgroup of one VMM and its keeper. It exists only while they do. */
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { rmdir } from "node:fs/promises";
import { freemem } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { codeOf } from "../../../archive/errors.ts";
import { nowMs } from "../../time.ts";
import { fullSpeed, limitsWithQos } from "../cgroups/qos.ts";
import { type CgroupTree, joinFiles, limitsOf, neededControllers } from "../cgroups/tree.ts";
import type { Setting } from "../cgroups/tree.ts";
import { type CgroupReader, openCgroupReader } from "../cgroups/usage.ts";
import type { Blueprint } from "../driver.ts";

type CpuShare = Pick<Blueprint, "cpuMilli" | "qos">;

/** QEMU has a thread for each vCPU, and up to 64 for its disks. */
const maxThreads = 512;
const leastRoomBytes = 64 * 2 ** 20;
const killTimeoutMs = 60_000;

export class VmCgroup {
  readonly #tree: CgroupTree;
  readonly #path: string;
  #reader: CgroupReader | null = null;
  /** Null while it has no CPU limit. */
  #share: CpuShare | null = null;
  #favours = 0;

  constructor(tree: CgroupTree, name: string) {
    this.#tree = tree;
    this.#path = `sandboxes/${name}`;
  }

  /** Null if there is no cgroup. */
  get reader(): CgroupReader | null {
    const [cpu, memory] = [this.#file("cpuacct"), this.#file("memory")];
    if (this.#reader === null && existsSync(cpu) && existsSync(memory)) {
      this.#reader = openCgroupReader(this.#tree.version, cpu, memory);
    }
    return this.#reader;
  }

  /** Without a CPU limit, which would stretch the start. Returns the files that join it. */
  make(memoryMiB: number): string[] {
    for (const folder of this.#folders()) mkdirSync(folder);
    const limits = limitsOf(this.#tree, { memoryMiB, cpuMilli: 0, pids: maxThreads });
    for (const it of limits) if (it.controller !== "cpu") this.#set(it);
    return joinFiles(this.#tree, this.#folders());
  }

  limitCpu(share: CpuShare): void {
    this.#share = share;
    const qos = this.#favours > 0 ? undefined : share.qos;
    const limits = limitsWithQos(this.#tree, { ...share, qos, memoryMiB: 0, pids: 0 });
    for (const it of limits) if (it.controller === "cpu") this.#set(it);
  }

  /**
   * Normal priority, within its limit, while we wait for the guest. Its agent is a part of the VMM,
   * so on a busy node idle priority would make it look hung.
   */
  async favouring<A>(work: () => Promise<A>): Promise<A> {
    try {
      this.#addFavours(1);
      return await work();
    } finally {
      this.#addFavours(-1);
    }
  }

  unthrottle(): void {
    this.#share = null;
    if (existsSync(this.#file("cpu"))) for (const it of fullSpeed(this.#tree)) this.#set(it);
  }

  members(): number[] {
    const pids = this.#folders().flatMap((it) => this.#read(`${it}/cgroup.procs`).split("\n"));
    return [...new Set(pids.map(Number))].filter((pid) => pid > 1);
  }

  /** Whether its own limit, and not one further up, was what ran out. v1 does not count that. */
  hasRunOut(): boolean {
    return /^oom [1-9]/m.test(this.#read(this.#file("memory", "memory.events")));
  }

  /** Whether the sandboxes together, or the machine, have next to no memory that can be freed. */
  isNodeFull(): boolean {
    const isV1 = this.#tree.version === 1;
    const read = (name: string): string =>
      this.#read(this.#tree.folder("memory", "sandboxes", name));
    const held = read("memory.stat").matchAll(
      isV1 ? /^total_(?:rss|shmem) (\d+)/gm : /^(?:anon|shmem) (\d+)/gm,
    );
    const heldBytes = [...held].reduce((sum, [, bytes]) => sum + Number(bytes), 0);
    const limitBytes = Number(read(isV1 ? "memory.limit_in_bytes" : "memory.max"));
    return limitBytes - heldBytes < leastRoomBytes || freemem() < leastRoomBytes;
  }

  /** Kills its members, also those that join meanwhile. */
  async remove(): Promise<void> {
    this.unthrottle();
    this.close();
    const deadlineMs = nowMs() + killTimeoutMs;
    for (const folder of this.#folders()) {
      while (!(await this.#tryToRemove(folder))) {
        if (nowMs() > deadlineMs) throw new Error("the VMM did not end when it was killed");
        await sleep(3);
      }
    }
    this.close();
  }

  close(): void {
    this.#reader?.close();
    this.#reader = null;
  }

  #addFavours(count: number): void {
    this.#favours += count;
    if (this.#share?.qos === "best-effort") this.limitCpu(this.#share);
  }

  async #tryToRemove(folder: string): Promise<boolean> {
    try {
      for (const pid of this.members()) process.kill(pid, "SIGKILL");
      await rmdir(folder);
      return true;
    } catch (error) {
      if (codeOf(error) === "EBUSY" || codeOf(error) === "ESRCH") return false;
      if (codeOf(error) === "ENOENT") return true;
      throw error;
    }
  }

  #folders(): string[] {
    return this.#tree.folders(this.#path, neededControllers);
  }

  #file(controller: Setting["controller"], name = ""): string {
    return this.#tree.folder(controller, this.#path, name);
  }

  #set({ controller, file, value }: Setting): void {
    writeFileSync(this.#file(controller, file), String(value));
  }

  #read(path: string): string {
    try {
      return readFileSync(path, "latin1");
    } catch (error) {
      if (codeOf(error) === "ENOENT" || codeOf(error) === "ENODEV") return "";
      throw error;
    }
  }
}
