/** The SQL store: idempotency keys, node epochs, and the quota ledger that runs beside them. */
import type { LedgerMachine } from "../core/core.ts";
import type { SandboxId } from "../core/model.ts";
import type { Bind, LedgerCommand, LedgerEvent } from "../core/protocol.ts";
import { find, insert } from "../core/support/serial-table.ts";
import { removeGuest } from "./host/backend.ts";
import type { Guest } from "./host/guest.ts";
import type { World } from "./world.ts";

export class Store {
  private readonly world: World;
  private readonly ledger: LedgerMachine;
  /** Each node's epoch; negative, as `~epoch`, once that epoch has ended. */
  private readonly epochs: number[] = [];

  constructor(world: World) {
    this.world = world;
    this.ledger = world.core.ledger();
  }

  isServing(node: number, epoch: number): boolean {
    return this.epochs[node] === epoch;
  }

  tellLedger(event: LedgerEvent): void {
    this.ledger.handle(event, this.world.engine.nowMs, this.carryOut);
  }

  /** Ends the node's epoch if it has one, and returns its next. */
  join(node: number): number {
    if (node < this.epochs.length) this.endEpoch(node, this.epochs[node]!);
    const epoch = ~(this.epochs[node] ?? 0) + 1;
    this.epochs[node] = epoch;
    this.tellLedger({ _tag: "NodeJoined", node, epoch });
    return epoch;
  }

  declareLost(node: number, epoch: number): void {
    if (!this.isServing(node, epoch)) return;
    const host = this.world.hosts[node]!;
    if (!host.isUp) return this.endEpoch(node, epoch);
    host.receive({ _tag: "Fence", epoch: this.join(node) });
    for (const guest of [...host.guests.slots]) {
      if (guest?.stage !== "waiting") continue;
      removeGuest(host, guest);
      this.world.settle(guest, "node-lost");
    }
  }

  bind({ placer, ticket, request, expectedVersion, sandboxes }: Bind): void {
    const call = find(this.world.gateways.calls, request);
    if (call === null) return;
    if (call.version === expectedVersion) {
      call.version++;
      call.sandboxes = sandboxes;
      for (let at = 0; at < sandboxes.length; at++) {
        const guest = call.guests[at];
        if (guest?.stage === "waiting") this.assign(guest, sandboxes[at]!);
      }
    }
    const { version } = call;
    this.world.storeCalls.send({
      _tag: "Bound",
      ticket,
      version,
      sandboxes: call.sandboxes!,
      placer,
    });
  }

  /** From now on, what happens to that sandbox happens to this guest. */
  private assign(guest: Guest, { node, epoch, serial }: SandboxId): void {
    if (guest.host !== null) removeGuest(guest.host, guest);
    const host = this.world.hosts[node]!;
    guest.host = null;
    if (!host.isUp || !this.isServing(node, epoch)) return this.world.settle(guest, "node-lost");
    guest.host = host;
    guest.serial = serial;
    insert(host.guests, guest);
  }

  private endEpoch(node: number, epoch: number): void {
    if (epoch < 0) return;
    this.epochs[node] = ~epoch;
    this.tellLedger({ _tag: "NodeLost", node, epoch });
    this.world.storeCalls.send({ _tag: "NodeLost", node, epoch });
  }

  private readonly carryOut = (command: LedgerCommand): void => {
    this.world.digest.add(command, this.world.engine.nowMs);
    this.world.storeCalls.send(command);
  };
}
