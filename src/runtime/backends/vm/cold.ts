/** How much page cache a guest could drop, as it last said. */
import { ignore } from "../../promises.ts";
import { nowMs } from "../../time.ts";
import type { Control } from "./control.ts";

const askTimeoutMs = 30_000;
const periodMs = 2000;

export class ColdMemory {
  coldMiB = 0;
  #atMiB = 0;
  #dueMs = 0;

  /** For the next sample. An idle guest is not woken for it. */
  update(control: Control, memoryMiB: number): void {
    if (Math.abs(memoryMiB - this.#atMiB) < 2 || nowMs() < this.#dueMs) return;
    this.#dueMs = Infinity;
    void control
      .ask("cold", {}, askTimeoutMs)
      .then((bytes) => {
        this.coldMiB = /^\d{1,15}$/.test(bytes) ? Number(bytes) / 2 ** 20 : 0;
        this.#atMiB = memoryMiB;
      }, ignore)
      .finally(() => (this.#dueMs = nowMs() + periodMs));
  }
}
