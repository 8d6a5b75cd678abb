/** The placers, and the clients' calls to them. A client whose gateway dies calls another. */
import type { PlacerMachine } from "../core/core.ts";
import type { PlacerCommand, PlacerEvent, RejectReason } from "../core/protocol.ts";
import {
  find,
  insert,
  itemsOf,
  makeTable,
  nextSerial,
  remove,
} from "../core/support/serial-table.ts";
import type { Actor } from "./engine/engine.ts";
import { removeGuest } from "./host/backend.ts";
import type { Call, Guest } from "./host/guest.ts";
import type { World } from "./world.ts";

const redialMs = 1000;
const nobody = -1;

class Gateway implements Actor {
  heapIndex = -1;
  readonly id: number;
  private readonly world: World;
  private readonly placer: PlacerMachine;
  private scheduledAtMs = Infinity;

  constructor(world: World, id: number) {
    this.world = world;
    this.id = id;
    this.placer = world.core.placer({ id, seed: world.scenario.seed });
  }

  receive(event: PlacerEvent): void {
    const { engine } = this.world;
    this.placer.handle(event, engine.nowMs, this.carryOut);
    // An early tick does no harm, so only an earlier time needs the heap.
    const atMs = this.placer.wakeAtMs();
    if (atMs < this.scheduledAtMs) engine.schedule(this, (this.scheduledAtMs = atMs));
  }

  fire(): void {
    this.world.engine.schedule(this, (this.scheduledAtMs = Infinity));
    this.receive({ _tag: "Tick" });
  }

  private readonly carryOut = (command: PlacerCommand): void => {
    const { world } = this;
    world.digest.add(command, world.engine.nowMs);
    switch (command._tag) {
      case "Offer":
        world.metrics.totals.offers++;
        return world.messages.send(command);
      case "Commit":
      case "Release":
      case "Abort":
        return world.messages.send(command);
      case "Accept":
        return world.gateways.answer(command.request, null);
      case "Reject":
        return world.gateways.answer(command.request, command.reason);
      default:
        return world.storeCalls.send(command);
    }
  };
}

function specOf(guest: Guest): Guest["spec"] {
  return guest.spec;
}

export class Gateways {
  readonly calls = makeTable<Call>();
  readonly alive: Gateway[] = [];
  private readonly byId: (Gateway | undefined)[] = [];
  private readonly world: World;
  private turn = 0;

  constructor(world: World) {
    this.world = world;
  }

  /** A new gateway reads each node's last report from the store. */
  add(): void {
    const gateway = new Gateway(this.world, this.byId.length);
    this.byId.push(gateway);
    this.alive.push(gateway);
    for (const report of this.world.lastReports) {
      if (report === null) continue;
      gateway.receive(report);
      const { node, epoch } = report;
      if (!this.world.store.isServing(node, epoch))
        gateway.receive({ _tag: "NodeLost", node, epoch });
    }
    this.redial(nobody);
  }

  crash(position: number): void {
    const [gateway] = this.alive.splice(position, 1);
    if (gateway === undefined) return;
    const { engine, metrics, scenario } = this.world;
    metrics.totals.placerFailures++;
    this.byId[gateway.id] = undefined;
    engine.schedule(gateway, Infinity);
    engine.at(engine.nowMs + redialMs, () => this.redial(gateway.id));
    engine.at(engine.nowMs + scenario.failures.placerRestart, () => this.add());
  }

  tell(placer: number, event: PlacerEvent): void {
    this.byId[placer]?.receive(event);
  }

  tellAll(event: PlacerEvent): void {
    for (const gateway of this.alive) gateway.receive(event);
  }

  create(guests: Guest[]): void {
    const specs = guests.map(specOf) as unknown as Call["specs"];
    const serial = nextSerial(this.calls);
    const call: Call = {
      serial,
      specs,
      guests,
      madeAtMs: this.world.engine.nowMs,
      placer: nobody,
      version: 0,
      sandboxes: null,
    };
    insert(this.calls, call);
    for (const guest of guests) guest.call = call;
    this.dial(call);
  }

  answer(request: number, refusal: RejectReason | null): void {
    const call = find(this.calls, request)!;
    remove(this.calls, request);
    for (const guest of call.guests) {
      if (guest === null) continue;
      guest.call = null;
      // A member that has begun is taken back by its node, and ends there.
      if (refusal === null || guest.stage !== "waiting") continue;
      if (guest.host !== null) removeGuest(guest.host, guest);
      this.world.settle(guest, refusal);
    }
  }

  private dial(call: Call): void {
    this.turn = this.turn + 1 < this.alive.length ? this.turn + 1 : 0;
    call.placer = this.alive[this.turn]?.id ?? nobody;
    if (call.placer === nobody) return;
    const { serial: request, specs, placer, version, sandboxes } = call;
    const bound = sandboxes === null ? undefined : { version, sandboxes };
    const waitedMs = this.world.engine.nowMs - call.madeAtMs;
    this.world.messages.send({ _tag: "Create", request, specs, bound, waitedMs, placer });
  }

  private redial(deadPlacer: number): void {
    const orphans = itemsOf(this.calls).filter((call) => call.placer === deadPlacer);
    for (const call of orphans.sort((a, b) => a.serial - b.serial)) this.dial(call);
  }
}
