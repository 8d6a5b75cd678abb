/**
 * The cluster has one quota ledger, as a checkpoint in the store. Any gateway runs it, and a grant
 * counts only once the checkpoint that holds it has been swapped in.
 */
import * as Effect from "effect/Effect";
import type { LedgerMachine } from "../../../core/core.ts";
import type {
  LedgerCommand,
  LedgerEvent,
  NodeUsage,
  ProjectUsage,
} from "../../../core/protocol.ts";
import type { KeptMachine, LiveCore } from "../../live-core.ts";
import { ignore } from "../../promises.ts";
import { nowMs } from "../../time.ts";
import type { Store } from "../tables.ts";

/** No stored row has this version. */
const unknown = -1;

export class SharedLedger {
  /** By node: what this gateway has heard itself. The ledger ignores what is no news to it. */
  readonly usage = new Map<number, NodeUsage>();
  deliver: (command: LedgerCommand) => void = ignore;
  private readonly sql: Store;
  private readonly live: LiveCore;
  private readonly machine: KeptMachine<LedgerEvent, LedgerCommand>;
  private readonly epochs = new Map<number, LedgerEvent>();
  private readonly unstored: LedgerEvent[] = [];
  private version = unknown;
  private hasNews = false;
  private isRecorded = true;
  private storing: Promise<void> | null = null;

  constructor(sql: Store, live: LiveCore) {
    this.sql = sql;
    this.live = live;
    this.machine = live.keep("ledger", live.core.ledger());
  }

  /** To read from. It is as fresh as the last answer to this gateway's placer. */
  get bare(): LedgerMachine {
    return this.machine.bare;
  }

  send(event: LedgerEvent): void {
    switch (event._tag) {
      case "AskLease":
      case "Surrender":
        this.unstored.push(event);
        // The placer asks again, and a lease that is not surrendered expires.
        return void this.store().catch(ignore);
      case "AskUsage":
        return this.feed([event]).forEach(this.deliver);
      case "NodeUsage":
        if (event.sequence <= (this.usage.get(event.node)?.sequence ?? -1)) return;
        this.usage.set(event.node, event);
        break;
      default:
        this.epochs.set(event.node, event);
    }
    this.hasNews = true;
    this.feed([event]);
  }

  /** What is live in the cluster, by project. The question changes nothing, and is not recorded. */
  liveUsage(): readonly ProjectUsage[] {
    let live: readonly ProjectUsage[] = [];
    this.machine.bare.handle({ _tag: "AskUsage", placer: 0 }, nowMs(), (answer) => {
      if (answer._tag === "ClusterUsage") live = answer.live;
    });
    return live;
  }

  /** Now and then, for gateways that do not hear these nodes themselves. */
  async share(): Promise<void> {
    if (this.hasNews) await this.store();
  }

  /** Only if no lease can be in use: every placer and every node of the cluster is new. */
  async clear(): Promise<void> {
    await this.sql.deleteFrom("ledger").execute();
  }

  private store(): Promise<void> {
    const storeAll = async (): Promise<void> => {
      try {
        do await this.settle(this.unstored.splice(0));
        while (this.unstored.length > 0);
      } catch (error) {
        this.version = unknown;
        this.unstored.length = 0;
        throw error;
      } finally {
        this.storing = null;
      }
    };
    return (this.storing ??= storeAll());
  }

  private async settle(events: readonly LedgerEvent[]): Promise<void> {
    for (;;) {
      await this.catchUp();
      this.isRecorded ||= events.length > 0;
      const grants = this.feed(events);
      this.hasNews = false;
      if (await this.swap()) return grants.forEach(this.deliver);
      this.version = unknown;
    }
  }

  private async catchUp(): Promise<void> {
    const { core } = this.live;
    const newer = this.sql.selectFrom("ledger").selectAll().where("version", "<>", this.version);
    const row = await newer.executeTakeFirst();
    if (row === undefined && this.version !== unknown) return;
    const stored = row ? Effect.runSync(core.restoreLedger(row.checkpoint)) : core.ledger();
    this.machine.replace(this.live.core.takeOver(stored));
    this.version = row?.version ?? 0;
    // Or else each exchange between gateways would make a file, with no decision in it.
    this.isRecorded = false;
    this.feed([...this.epochs.values(), ...this.usage.values()]);
  }

  private async swap(): Promise<boolean> {
    const { version } = this;
    const next = { version: version + 1, checkpoint: this.machine.checkpoint() };
    const { numInsertedOrUpdatedRows } = await this.sql
      .insertInto("ledger")
      .values({ id: 0, ...next })
      .onConflict((it) =>
        it
          .column("id")
          .doUpdateSet((of) => ({
            version: of.ref("excluded.version"),
            checkpoint: of.ref("excluded.checkpoint"),
          }))
          .where("ledger.version", "=", version),
      )
      .executeTakeFirstOrThrow();
    this.version = next.version;
    return numInsertedOrUpdatedRows === 1n;
  }

  private feed(events: readonly LedgerEvent[]): LedgerCommand[] {
    const commands: LedgerCommand[] = [];
    const machine = this.isRecorded ? this.machine : this.machine.bare;
    for (const event of events) machine.handle(event, nowMs(), (it) => commands.push(it));
    return commands;
  }
}
