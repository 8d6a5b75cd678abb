/** A running Firecracker. */
import { statSync } from "node:fs";
import { chmod, chown, link, rm, writeFile } from "node:fs/promises";
import type { Socket } from "node:net";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { AgentChannel } from "../../agent/session.ts";
import { messageOf } from "../../problem.ts";
import { ignore } from "../../promises.ts";
import { findTool, runTool } from "../oci/tools.ts";
import type { Origin, Vm, Vmm } from "../vm/monitor.ts";
import { Api } from "./api.ts";
import { hostPathOf, snapshotParts } from "./jail.ts";
import type { FirecrackerMachine } from "./machine.ts";
import { jailed } from "./requests.ts";
import { connectTo, connectVsock } from "./sockets.ts";

/** As in guest/init/init.h. */
const ports = { control: 1, agent: 2 };
const pollMs = 2;
const requestTimeoutMs = 60_000;
const snapshotTimeoutMs = 600_000;
const vsockTimeoutMs = 30_000;

export class FirecrackerVmm implements Vmm {
  readonly #vm: Vm<FirecrackerMachine>;
  readonly #api: Api;
  readonly #channels = new Set<Socket>();
  #isFreshlyLoaded = false;

  constructor(vm: Vm<FirecrackerMachine>) {
    this.#vm = vm;
    this.#api = new Api(hostPathOf(vm, jailed.apiSocket), vm.machine);
  }

  /** For a process that was just started. */
  async prepare({ kind }: Origin): Promise<void> {
    await this.#awaitApi();
    if (kind === "boot") await this.#api.play("configure", requestTimeoutMs);
    else await this.#api.play("load", snapshotTimeoutMs);
    this.#isFreshlyLoaded = kind !== "boot";
  }

  async connect(port: "control" | "agent"): Promise<AgentChannel> {
    const path = hostPathOf(this.#vm, jailed.vsock);
    const stream = await connectVsock(path, ports[port], vsockTimeoutMs);
    this.#channels.add(stream.on("close", () => this.#channels.delete(stream)));
    return { stream, isReused: false };
  }

  async run(): Promise<void> {
    // It answers in turn, so this waits for a snapshot that an earlier daemon asked for.
    const state = await this.#api.state(snapshotTimeoutMs);
    if (state === "Not started") await this.#api.play("boot", requestTimeoutMs);
    if (state !== "Paused") return;
    if (!this.#isFreshlyLoaded) {
      await this.#takeBackLinks();
      await this.#api.play("resetVsock", requestTimeoutMs).catch(ignore);
    }
    this.#isFreshlyLoaded = false;
    await this.#api.play("resume", requestTimeoutMs);
  }

  /** It writes through links to files of ours, so nothing is ever taken from its own folder. */
  async save(folder: string): Promise<void> {
    const vm = this.#vm;
    try {
      await this.#takeBackLinks();
      for (const part of snapshotParts) {
        const own = join(folder, part);
        await writeFile(own, "", { mode: 0o600 });
        await chown(own, vm.userId, vm.userId);
        await link(own, hostPathOf(vm, jailed.saved[part]));
      }
      await this.#api.play("save", snapshotTimeoutMs);
    } finally {
      // A snapshot ends the guest's connections, and tells only the guest.
      this.close();
      await this.#takeBackLinks();
    }
    for (const own of snapshotParts.map((part) => join(folder, part))) {
      await chown(own, 0, 0);
      // The next process has another user id. The folder keeps all others out.
      await chmod(own, 0o444);
    }
    await dropZeros(join(folder, "memory"));
  }

  close(): void {
    for (const channel of this.#channels) channel.destroy();
  }

  async #takeBackLinks(): Promise<void> {
    for (const path of Object.values(jailed.saved))
      await rm(hostPathOf(this.#vm, path), { force: true });
  }

  async #awaitApi(): Promise<void> {
    const path = hostPathOf(this.#vm, jailed.apiSocket);
    for (const deadline = Date.now() + requestTimeoutMs; ; await sleep(pollMs)) {
      const socket = await connectTo(path).catch(ignore);
      if (socket !== undefined) return void socket.destroy();
      if (!this.#vm.isAlive()) throw new Error("Firecracker ended before it took a request");
      if (Date.now() > deadline) throw new Error("Firecracker does not open its API socket");
    }
  }
}

/** Firecracker checks its state's checksum and version, but maps the memory unread. */
export function isSnapshotDamaged({ machine }: Vm, folder: string, error: unknown): boolean {
  const bytesOf = (part: string): number =>
    statSync(join(folder, part), { throwIfNoEntry: false })?.size ?? 0;
  if (bytesOf("state") === 0 || bytesOf("memory") < machine.memoryMiB * 2 ** 20) return true;
  return /Failed to load snapshot state from file|Invalid snapshot state/.test(messageOf(error));
}

/** A full snapshot holds all of the RAM, also what the guest never used. This only saves room. */
async function dropZeros(path: string): Promise<void> {
  const fallocate = findTool("fallocate");
  if (fallocate !== undefined) await runTool(fallocate, ["--dig-holes", path]).catch(ignore);
}
