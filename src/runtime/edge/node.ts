/** Feeds the node controller, and carries out its orders on the drivers. It decides nothing. */
import { setTimeout as sleep } from "node:timers/promises";
import type { NodeMachine } from "../../core/core.ts";
import type { SandboxId, SandboxSpec } from "../../core/model.ts";
import type {
  Admit,
  Done,
  Ended,
  NodeCommand,
  NodeEvent,
  Operate,
  Start,
} from "../../core/protocol.ts";
import type { Driver, Ending } from "../backends/driver.ts";
import { LiveMachine } from "../drive.ts";
import type { Devices } from "../layers/types.ts";
import type { Setup } from "../link/messages.ts";
import { volumesOf } from "../link/roots.ts";
import type { Network } from "../network/types.ts";
import { messageOf, type Warn } from "../problem.ts";
import { ignore, Turns } from "../promises.ts";
import { nowMs } from "../time.ts";
import { endingOf } from "./endings.ts";
import type { Journal } from "./journal.ts";
import type { EdgeMeter } from "./monitor/meter.ts";
import { blueprintOf, type SandboxRecord } from "./record.ts";
import { Sandbox, type SandboxContext } from "./sandbox.ts";
import type { FromPlacer, Uplinks } from "./uplinks.ts";

// Short, as a crash before an end is journaled turns it into a loss.
const retryMs = 200;

interface Reservation extends Pick<SandboxRecord, "causes"> {
  readonly id: SandboxId;
  readonly spec: SandboxSpec;
  readonly setup: Setup;
  /** Well after it lapses, whatever becomes of the policy. */
  readonly dropAtMs: number;
}

export interface NodeParts {
  readonly machine: NodeMachine;
  readonly reservationTtlMs: () => number;
  readonly policyVersion: () => number | undefined;
  readonly journal: Journal;
  readonly meter: EdgeMeter;
  /** The preferred one first. */
  readonly drivers: readonly Driver[];
  readonly readsOnDemand: boolean;
  readonly faults: Pick<Devices, "faultSince">;
  readonly gateways: Pick<Uplinks, "tell">;
  readonly network: Network;
  readonly isDiskFull: () => boolean;
  readonly warn: Warn;
}

export class LiveNode implements SandboxContext {
  /** From their commit until the core forgets them, by serial. */
  readonly sandboxes = new Map<number, Sandbox>();
  readonly journal: Journal;
  readonly meter: EdgeMeter;
  readonly network: Network;
  readonly warn: Warn;
  readonly isDiskFull: () => boolean;
  private readonly parts: NodeParts;
  private readonly controller: LiveMachine<NodeEvent, NodeCommand>;
  private readonly reservations = new Map<number, Reservation>();
  /** Only the first keeps trying, however many have ended on a full disk. */
  private readonly unsavedEnds = new Turns();
  private readonly setups = new WeakMap<NodeEvent, Setup>();

  constructor(parts: NodeParts) {
    this.parts = parts;
    this.journal = parts.journal;
    this.meter = parts.meter;
    this.network = parts.network;
    this.warn = parts.warn;
    this.isDiskFull = parts.isDiskFull;
    this.controller = new LiveMachine(parts.machine, { _tag: "Tick" }, (command, cause) =>
      this.carryOut(command, cause),
    );
  }

  send(event: NodeEvent): void {
    if (event._tag === "Ask" && event.action !== "pause") {
      this.sandboxes.get(event.serial)?.pauses.hurry();
    }
    this.controller.send(event);
  }

  hear(notice: FromPlacer): void {
    if (notice._tag === "Proposal") {
      const { setup } = notice;
      const unpacks = !this.parts.readsOnDemand && "layers" in setup.root;
      // A stack in a sandbox's root means that it reads those volumes.
      const root = unpacks ? { ...setup.root, stack: undefined } : setup.root;
      this.setups.set(notice.offer, { ...setup, root });
      return this.send(notice.offer);
    }
    const { serial } = notice;
    if (serial > this.journal.lastSerial || notice._tag === "Release") return this.send(notice);
    this.journal.find(serial).then(
      (record) => {
        if (record === null) this.send({ _tag: "NeverRan", serial });
        this.send(notice);
      },
      (error) => this.warn(`cannot read the journal: ${messageOf(error)}`),
    );
  }

  /** The core lets a reservation lapse without a word. */
  dropLapsedReservations(): void {
    for (const [serial, { dropAtMs }] of this.reservations) {
      if (dropAtMs < nowMs()) this.reservations.delete(serial);
    }
  }

  /** While the core handles a commit, there is only the reservation. */
  holderOf(serial: number): Pick<SandboxRecord, "causes"> | undefined {
    return this.sandboxes.get(serial)?.record ?? this.reservations.get(serial);
  }

  layerFault({ setup, driver, launchedAtMs }: SandboxRecord, sinceMs: number): string | null {
    // An Engine has its own whole copy.
    if (driver === "docker") return null;
    const wallSinceMs = Date.now() - (nowMs() - sinceMs);
    return this.parts.faults.faultSince(volumesOf(setup.root), wallSinceMs, launchedAtMs);
  }

  onDeath(sandbox: Sandbox, ending: Ending): void {
    void (async () => {
      while (!(await sandbox.stop(ending))) await sleep(retryMs);
      const { id, end } = sandbox.record;
      this.send({ _tag: "Exited", serial: id.serial, outcome: end!.outcome });
    })();
  }

  /** Orders nothing more, and lets go of the sandboxes once their transitions are through. */
  async leave(): Promise<void> {
    this.controller.stop();
    const sandboxes = [...this.sandboxes.values()];
    for (const it of sandboxes) it.pauses.hurry();
    await Promise.all(sandboxes.map((it) => it.atRest().then(() => it.inside?.line.close())));
    for (const it of sandboxes) await it.curve.save().then(() => it.catchUpJournal());
  }

  register(record: SandboxRecord): Sandbox {
    const sandbox = new Sandbox(record, this);
    this.sandboxes.set(record.id.serial, sandbox);
    return sandbox;
  }

  private carryOut(command: NodeCommand, cause: NodeEvent): void {
    const { gateways, drivers } = this.parts;
    switch (command._tag) {
      case "Admit":
        return this.admitted(command, cause);
      case "Verdict":
        if (cause._tag === "Commit" && command.verdict === "committed")
          this.committed(cause.serial);
        return gateways.tell(command);
      case "Report":
        return gateways.tell((this.meter.report = command));
      case "Refuse":
      case "NodeUsage":
        return gateways.tell(command);
      case "Start":
        return void this.start(command);
      case "Operate":
        return void this.operate(command);
      case "Ended":
        return void this.ended(command);
      case "SizePool":
        return drivers.forEach((it) => it.sizePool?.(command.project, command.image, command.size));
      case "NewTtl": {
        const { record, pauses } = this.sandboxes.get(command.serial)!;
        record.ttlMs = command.ttlMs;
        // Otherwise its request journals it.
        return command.pauses ? pauses.notePausedBy("ttl") : undefined;
      }
      case "Decline":
        // A request hears of an end or a failed pause from the sandbox itself.
        if (command.reason !== "resume-failed") return;
        return this.sandboxes.get(command.serial)!.pauses.noteRollback();
    }
  }

  private admitted(admit: Admit, cause: NodeEvent): void {
    if (cause._tag !== "Offer") return;
    const id = admit.sandbox;
    const setup = { ...this.setups.get(cause)!, policyVersion: this.parts.policyVersion() };
    const dropAtMs = nowMs() + 2 * this.parts.reservationTtlMs();
    this.reservations.set(id.serial, { id, spec: cause.spec, setup, dropAtMs });
    this.journal.claim(id.serial).then(
      () => this.parts.gateways.tell(admit),
      (error) => this.warn(`cannot write the journal: ${messageOf(error)}`),
    );
  }

  private committed(serial: number): void {
    const reservation = this.reservations.get(serial);
    if (reservation === undefined) return;
    this.reservations.delete(serial);
    const { id, spec, setup, causes } = reservation;
    const driver =
      setup.driver ?? this.parts.drivers.find((it) => spec.backend in it.backends)!.name;
    const createdAtMs = Math.round(nowMs());
    this.register({
      id,
      spec,
      setup,
      driver,
      createdAtMs,
      readyAtMs: null,
      end: null,
      outputBytes: 0,
      pausedAtMs: null,
      stalledMs: 0,
      launchedAtMs: 0,
      network: setup.network ?? null,
      causes,
    });
  }

  private async start({ sandbox: { serial } }: Start): Promise<void> {
    const sandbox = this.sandboxes.get(serial)!;
    const { record } = sandbox;
    const driver = this.parts.drivers.find(({ name }) => name === record.driver)!;
    this.done(serial, "start", await sandbox.start(() => driver.start(blueprintOf(record))));
    this.meter.noteStart(record);
  }

  private async operate({ serial, operation, outcome = "stopped" }: Operate): Promise<void> {
    const sandbox = this.sandboxes.get(serial)!;
    const sinceMs = nowMs();
    const ok = await (operation === "stop"
      ? sandbox.stop(endingOf(outcome, sandbox))
      : sandbox[operation]());
    this.meter.noteOperation(operation, ok, sinceMs);
    if (operation === "resume" && sandbox.pauses.state === "paused") {
      return this.send({ _tag: "Done", serial, operation, ok, memoryMiB: 0, isRolledBack: true });
    }
    const isRelief = ok && (operation === "pause" || operation === "reclaim");
    const use = isRelief ? await sandbox.inside?.instance.measure().catch(ignore) : undefined;
    this.done(serial, operation, ok, Math.ceil(use?.memoryMiB ?? 0));
  }

  private done(serial: number, operation: Done["operation"], ok: boolean, memoryMiB = 0): void {
    this.send({ _tag: "Done", serial, operation, ok, memoryMiB });
  }

  private async ended({ sandbox: { serial }, outcome }: Ended): Promise<void> {
    const sandbox = this.sandboxes.get(serial)!;
    // One that ends before its start gets no order to stop.
    if (sandbox.record.end === null) await sandbox.stop(endingOf(outcome, sandbox));
    this.meter.noteEnd(sandbox.record);
    sandbox.forget();
    // Until then, only this record knows how it ended.
    if (!(await sandbox.saveEnd())) {
      await this.unsavedEnds.take(async () => {
        while (!(await sandbox.saveEnd())) await sleep(retryMs);
      });
    }
    this.sandboxes.delete(serial);
  }
}
