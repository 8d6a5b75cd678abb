/** A running QEMU. A snapshot is a migration to a file, and a restore is one from it. */
import { once } from "node:events";
import { createWriteStream } from "node:fs";
import { chown, rename, rm } from "node:fs/promises";
import { createServer, type Socket } from "node:net";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { setTimeout as sleep } from "node:timers/promises";
import type { AgentChannel } from "../../agent/session.ts";
import { deferred, ignore } from "../../promises.ts";
import { within } from "../../time.ts";
import type { Vm, Vmm } from "../vm/monitor.ts";
import { Qmp } from "./qmp.ts";

export const stateFile = "state";
/** Only a template has its RAM apart from its state. */
export const memoryFile = "memory";

const saveSocket = "save";
const pollMs = 5;
const connectedWithinMs = 10_000;
const migrationTimeoutMs = 600_000;
const settled = ["none", "completed", "failed", "cancelled"];

/** Where the jailed QEMU finds the state file, which it cannot open by itself. */
export interface StateSource {
  readonly uri: string;
  readonly fdSet?: number;
}

export class QemuVmm implements Vmm {
  readonly qmp: Qmp;
  readonly #vm: Vm;

  private constructor(vm: Vm, qmp: Qmp) {
    this.#vm = vm;
    this.qmp = qmp;
  }

  static async attach(vm: Vm): Promise<QemuVmm> {
    return new QemuVmm(vm, await Qmp.open(await vm.connect("qmp")));
  }

  async connect(port: "control" | "agent"): Promise<AgentChannel> {
    return { stream: await this.#vm.connect(port), isReused: true };
  }

  async run(): Promise<void> {
    if ((await this.#status()) === "running") return;
    await this.qmp.ask("migrate_cancel");
    await this.#migration();
    await this.#leave("finish-migrate");
    await this.qmp.ask("cont");
  }

  /** With KVM, a page of pmem that cannot be read is an internal error, and QEMU lives on. */
  async isHeld(): Promise<boolean> {
    return ["io-error", "internal-error"].includes(await this.#status());
  }

  async load({ uri, fdSet }: StateSource, isTemplate: boolean): Promise<void> {
    await this.#leaveOutSharedMemory(isTemplate);
    await this.qmp.ask("migrate-incoming", { uri });
    // QEMU exits if it cannot load the state.
    await this.#leave("inmigrate");
    // Held open, the file would keep its room on the disk after it is deleted.
    if (fdSet !== undefined) await this.qmp.ask("remove-fd", { "fdset-id": fdSet });
  }

  /** Through a socket, as the jailed QEMU can neither make a file nor start a program. */
  async save(folder: string): Promise<void> {
    // It could never run again, and a pause would wipe out why.
    if ((await this.#status()) === "internal-error") throw new Error("KVM has stopped the guest");
    const vm = this.#vm;
    const isTemplate = vm.blueprint === null;
    const path = vm.shortPath(saveSocket);
    await rm(path, { force: true });
    const accepted = deferred<Socket>();
    const server = createServer((socket) => accepted.resolve(socket.on("error", ignore)));
    server.maxConnections = 1;
    const written = accepted.promise.then((socket) => this.#receive(socket, folder));
    try {
      await once(server.listen(path), "listening");
      await chown(path, vm.userId, vm.userId);
      await this.qmp.ask("stop");
      await this.#leaveOutSharedMemory(isTemplate);
      await this.qmp.ask("migrate-set-parameters", { "max-bandwidth": 2 ** 40 });
      await this.qmp.ask("migrate", { uri: `unix:/vm/${saveSocket}` });
      await Promise.all([written, this.#checkSaved(accepted.promise)]);
    } finally {
      written.catch(ignore);
      void accepted.promise.then((socket) => socket.destroy());
      server.close();
    }
    if (isTemplate) await rename(join(vm.folder, memoryFile), join(folder, memoryFile));
  }

  close(): void {
    this.qmp.close();
  }

  async #checkSaved(connected: Promise<Socket>): Promise<void> {
    const { status, "error-desc": cause } = await this.#migration();
    if (status !== "completed") throw new Error(`QEMU could not save: ${cause ?? status}`);
    if (await within(connectedWithinMs, connected)) return;
    throw new Error("QEMU says that it has saved, but has sent nothing");
  }

  async #receive(socket: Socket, folder: string): Promise<void> {
    const { memoryMiB, vmmMiB } = this.#vm.machine;
    let roomBytes = (memoryMiB + vmmMiB) * 2 ** 20;
    async function* bounded(chunks: AsyncIterable<Buffer>): AsyncIterable<Buffer> {
      for await (const chunk of chunks) {
        if ((roomBytes -= chunk.length) < 0) throw new Error("the snapshot is larger than the VM");
        yield chunk;
      }
    }
    const options = { mode: 0o600, highWaterMark: 4 * 2 ** 20 };
    await pipeline(socket, bounded, createWriteStream(join(folder, stateFile), options));
  }

  async #leaveOutSharedMemory(state: boolean): Promise<void> {
    const capabilities = [{ capability: "x-ignore-shared", state }];
    await this.qmp.ask("migrate-set-capabilities", { capabilities });
  }

  async #status(): Promise<string> {
    return (await this.qmp.ask<{ status: string }>("query-status")).status;
  }

  #migration(): Promise<{ status?: string; "error-desc"?: string }> {
    return this.#poll("query-migrate", (status) => settled.includes(status ?? "none"));
  }

  async #leave(state: string): Promise<void> {
    await this.#poll("query-status", (status) => status !== state);
  }

  async #poll(query: string, isDone: (status?: string) => boolean): Promise<{ status?: string }> {
    for (const deadline = Date.now() + migrationTimeoutMs; Date.now() < deadline;) {
      const answer = await this.qmp.ask<{ status?: string }>(query);
      if (isDone(answer.status)) return answer;
      await sleep(pollMs);
    }
    throw new Error(`QEMU took over ${migrationTimeoutMs / 1000} s for a snapshot`);
  }
}
