/**
 * Sends the archive each sandbox's end, and apart from that its log, so that an outage of the object
 * store holds no outcome back. What a crash leaves unconfirmed is sent again in a new shipment, and
 * only the copy that later parts point to is ever read.
 */
import { setTimeout as sleep } from "node:timers/promises";
import type { ObjectStore } from "../../layers/store/objects.ts";
import type { LinkToGateway } from "../../link/link.ts";
import {
  keyOfShipment,
  logSpanMs,
  sandboxesPerShipment,
  type Shipment,
  shipmentsPerWholeContents,
} from "../../link/shipments.ts";
import { hasCode, messageOf, problem, type Warn } from "../../problem.ts";
import { ignore } from "../../promises.ts";
import { nowMs, within } from "../../time.ts";
import type { Journal } from "../journal.ts";
import { TrajectoryReader } from "../trajectory-reader.ts";
import { type DueLog, shippedOf } from "./backlog.ts";
import { Packing } from "./packing.ts";

const retryMs = 1000;
const outcomePeriodMs = 1000;
const answerWaitMs = 30_000;
const complainAfterMs = 30_000;

export interface ShipperParts {
  readonly journal: Journal;
  readonly objects: ObjectStore;
  readonly uplinks: {
    /** A gateway may lack the database while another has it, so the tries take them in turn. */
    linkInTurn(turn: number): Pick<LinkToGateway, "ask"> | undefined;
    readonly standing: { readonly node: number; readonly epoch: number } | null;
  };
  /** Whether the log of a sandbox that has ended may still grow. */
  readonly isOpen: (serial: number) => boolean;
  readonly periodMs: number;
  readonly warn: Warn;
}

export class Shipper {
  private readonly parts: ShipperParts;
  private readonly stopping = new AbortController();
  private isAbandoned = false;
  private loops: Promise<unknown> = Promise.resolve();
  private shipments = 0;
  private turn = 0;
  /** All that happened before this has been shipped. */
  private caughtUpToMs = nowMs();
  private isBehind = false;
  private hasTakenStock = false;

  constructor(parts: ShipperParts) {
    this.parts = parts;
    parts.journal.backlog.isWanted = true;
  }

  /** No entry that waits to be shipped is older. Zero between rounds, while those succeed. */
  get lagMs(): number {
    return this.isBehind ? Math.max(0, nowMs() - this.caughtUpToMs) : 0;
  }

  /** Call it once the node knows which of its sandboxes live. */
  async start(): Promise<void> {
    const { journal, periodMs } = this.parts;
    this.caughtUpToMs = (await journal.backlog.findOldestMs()) ?? nowMs();
    this.loops = Promise.all([
      this.loop("outcomes", Math.min(periodMs, outcomePeriodMs), (it) => this.shipRecords(it)),
      this.loop("trajectories", periodMs, (it) => this.shipLogs(it)),
    ]);
  }

  /** Ships what is left, for up to `waitMs`. */
  async stop(waitMs: number): Promise<void> {
    this.stopping.abort();
    const isDone =
      (await within(
        waitMs,
        this.loops.then(() => true),
      )) ?? false;
    this.isAbandoned = true;
    if (!isDone) this.parts.warn("not all has reached the archive; the next start ships the rest");
  }

  private async loop(
    what: string,
    periodMs: number,
    round: (epoch: number) => Promise<void>,
  ): Promise<void> {
    const { journal, warn } = this.parts;
    const { signal } = this.stopping;
    for (let isLast = false; !isLast && !this.isAbandoned;) {
      isLast = signal.aborted;
      const [startMs, { epoch }] = [nowMs(), this.parts.uplinks.standing!];
      try {
        await journal.backlog.writeOffBefore(epoch);
        await round(epoch);
      } catch (error) {
        if (!this.isOutdated(epoch)) warn(`cannot ship ${what}: ${messageOf(error)}`);
      }
      await sleep(Math.max(0, startMs + periodMs - nowMs()), null, { signal }).catch(ignore);
    }
  }

  private async shipRecords(epoch: number): Promise<void> {
    const { journal } = this.parts;
    if (!this.hasTakenStock && journal.lastSerial > 0) {
      const stock = {
        epoch,
        lastSerial: journal.lastSerial,
        owed: await journal.backlog.owedEnds(),
      };
      await this.ask(epoch, (link) => link.ask("takeStock", stock));
      this.hasTakenStock = true;
    }
    for (;;) {
      const sandboxes = await journal.backlog.remnants();
      const due = sandboxes.length > 0 ? [] : await journal.backlog.dueRecords(journal.lastSerial);
      for (const serial of due) {
        const record = await journal.find(serial);
        if (record?.id.epoch === epoch) sandboxes.push(shippedOf(record));
      }
      if (sandboxes.length === 0) return;
      await this.hand({ epoch, sandboxes, contents: null });
      await this.insist(epoch, () => journal.backlog.note(sandboxes));
      if (due.length > 0 && due.length < sandboxesPerShipment) return;
    }
  }

  /** One pass over the logs, each as far as it went when it was looked at. */
  private async shipLogs(epoch: number): Promise<void> {
    const { backlog } = this.parts.journal;
    const startMs = nowMs();
    let packing: Packing | null = null;
    let due = await backlog.dueLogs(0);
    for (; due.length > 0; due = await backlog.dueLogs(due.at(-1)!.serial)) {
      this.isBehind = true;
      for (const log of due) packing = await this.pack(epoch, log, packing);
    }
    if (packing !== null) await this.send(epoch, packing);
    [this.caughtUpToMs, this.isBehind] = [startMs, false];
  }

  /** Sends each shipment that it fills, and gives the one that is still open. */
  private async pack(epoch: number, log: DueLog, open: Packing | null): Promise<Packing | null> {
    const { journal, isOpen } = this.parts;
    const { serial, lastStep } = log;
    const record = await journal.find(serial);
    if (record?.id.epoch !== epoch) return open;
    const isOver = record.end !== null && !isOpen(serial);
    let [packing, step] = [open, log.nextStep];
    // Its first parts would be removed long before its row.
    const first = isOver ? await journal.backlog.firstPart(serial) : undefined;
    if (first !== undefined && first.shipment < record.end!.atMs - logSpanMs) {
      step = await journal.backlog.rewind(serial).then(() => 0);
    }
    const reader = new TrajectoryReader(journal, record);
    while (isOver || step <= lastStep) {
      const entries = await reader.page(step, isOver).catch((error: unknown) => {
        if (hasCode(error, "not-found")) return [];
        throw error;
      });
      if (entries.length === 0) break;
      packing ??= await this.begin(epoch);
      await packing.add(record, entries);
      step += entries.length;
      if (packing.isFull) packing = await this.send(epoch, packing).then(() => null);
      if (entries.at(-1)!.type === "ended") break;
    }
    return packing;
  }

  private async begin(epoch: number): Promise<Packing> {
    const number = await this.ask(epoch, (link) => link.ask("beginShipment", { epoch }));
    return new Packing(number, this.parts.journal.backlog);
  }

  private async send(epoch: number, packing: Packing): Promise<void> {
    const { journal, objects, uplinks } = this.parts;
    const contents = await packing.close(this.shipments % shipmentsPerWholeContents === 0);
    const key = keyOfShipment(uplinks.standing!.node, packing.shipment);
    const object = Buffer.concat(packing.members.splice(0));
    await this.insist(epoch, () =>
      objects.put(
        (write) => write(object, 0),
        () => key,
      ),
    );
    await this.hand({ epoch, sandboxes: packing.finished, contents });
    const logs = [...packing.logs.values()];
    await this.insist(epoch, () => journal.backlog.note(packing.finished, logs));
    this.shipments++;
  }

  private hand(shipment: Shipment): Promise<void> {
    return this.ask(shipment.epoch, (link) => link.ask("ship", shipment));
  }

  private ask<A>(
    epoch: number,
    call: (link: Pick<LinkToGateway, "ask">) => Promise<A>,
  ): Promise<A> {
    return this.insist(epoch, async () => {
      const link = this.parts.uplinks.linkInTurn(this.turn++);
      const answer = link && (await within(answerWaitMs, Promise.all([call(link)])));
      if (answer === undefined) throw problem("unavailable", "no gateway answers");
      return answer[0];
    });
  }

  private async insist<A>(epoch: number, step: () => Promise<A>): Promise<A> {
    let complainAtMs = nowMs() + complainAfterMs;
    for (;;) {
      try {
        if (this.isOutdated(epoch)) throw new Error("its epoch has ended");
        return await step();
      } catch (error) {
        if (this.isOutdated(epoch)) throw error;
        if (nowMs() > complainAtMs) {
          this.parts.warn(`cannot ship to the archive: ${messageOf(error)}; trying on`);
          complainAtMs = Infinity;
        }
      }
      await sleep(Math.min(retryMs, this.parts.periodMs));
    }
  }

  private isOutdated(epoch: number): boolean {
    return this.isAbandoned || epoch !== this.parts.uplinks.standing!.epoch;
  }
}
