/** The SQL store: idempotency keys, node epochs, and the quota ledger that runs beside them. */
import type { LedgerMachine } from "../core/core.ts";
import { judgeSilence } from "../core/loss.ts";
import type { SandboxId } from "../core/model.ts";
import type { Bind, LedgerCommand, LedgerEvent } from "../core/protocol.ts";
import { find, insert } from "../core/support/serial-table.ts";
import type { Actor } from "./engine/engine.ts";
import { removeGuest } from "./host/backend.ts";
import type { Guest } from "./host/guest.ts";
import type { World } from "./world.ts";

const lookPeriodMs = 1000;

interface Silence {
  readonly heardAtMs: number;
  readonly stranded: readonly Guest[];
}

export class Store implements Actor {
  heapIndex = -1;
  private readonly world: World;
  private readonly ledger: LedgerMachine;
  /** Each node's epoch; negative, as `~epoch`, once that epoch has ended. */
  private readonly epochs: number[] = [];
  /** By node, until its epoch ends. */
  private readonly silent = new Map<number, Silence>();
  private trustedSinceMs = 0;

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

  /** The clients of its sandboxes wait until it is declared lost, or is back. */
  noteSilence(node: number, stranded: readonly Guest[]): void {
    const { nowMs } = this.world.engine;
    if (this.silent.set(node, { heardAtMs: nowMs, stranded }).size === 1) {
      this.world.engine.schedule(this, nowMs + lookPeriodMs);
    }
  }

  /** As the gateways do together. It looks only while a node is silent. */
  fire(): void {
    const { engine, scenario } = this.world;
    const { nowMs } = engine;
    const sightings = this.epochs.flatMap((epoch, node) => {
      const heardAtMs = this.silent.get(node)?.heardAtMs ?? nowMs;
      return epoch < 0 ? [] : { node, heardAtMs, isExcused: false };
    });
    const watch = { lostAfterMs: scenario.cluster.lostAfter, trustedSinceMs: this.trustedSinceMs };
    const { lost, trustedSinceMs } = judgeSilence(sightings, watch, nowMs);
    this.trustedSinceMs = trustedSinceMs;
    for (const node of lost) this.endEpoch(node, this.epochs[node]!);
    engine.schedule(this, this.silent.size > 0 ? nowMs + lookPeriodMs : Infinity);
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
    const stranded = this.silent.get(node)?.stranded ?? [];
    this.silent.delete(node);
    for (const guest of stranded) this.world.settle(guest, guest.ending ?? "node-lost");
  }

  private readonly carryOut = (command: LedgerCommand): void => {
    this.world.digest.add(command, this.world.engine.nowMs);
    this.world.storeCalls.send(command);
  };
}
