/** What a gateway knows of the rest of its cluster, and the beat that keeps that fresh. */
import * as Effect from "effect/Effect";
import { attemptInput } from "../../../core/errors.ts";
import type { ObjectStore } from "../../layers/store/objects.ts";
import type { SharedSettings } from "../../link/membership.ts";
import type { Trust } from "../../link/tls.ts";
import type { LiveCore } from "../../live-core.ts";
import { messageOf, unlessOutage, type Warn } from "../../problem.ts";
import { ignore } from "../../promises.ts";
import { every, type Opened, opened, type Surroundings } from "../../resources.ts";
import { nowMs, within } from "../../time.ts";
import { ClusterPolicy } from "../policy/cluster-policy.ts";
import type { Store } from "../tables.ts";
import { Archive } from "./archive.ts";
import { EdgeLinks } from "./edge-links.ts";
import { GatewayRows } from "./gateway-rows.ts";
import { JoinTokens } from "./join-tokens.ts";
import { Losses } from "./losses.ts";
import { Peers } from "./peers.ts";
import { Revisions } from "./revisions.ts";
import { type EdgeRow, Roster } from "./roster.ts";
import { SharedLedger } from "./shared-ledger.ts";

const beatMs = 1000;
const ledgerPeriodMs = 5000;
const peerWaitMs = 1000;
const leavingWaitMs = 2000;
// Edges hear of a new gateway within a beat, and dial it again within another.
const passedOverAfterMs = 3000;

export interface ClusterParts {
  readonly sql: Store;
  readonly live: LiveCore;
  readonly shared: SharedSettings;
  readonly trust: Trust;
  readonly objects: ObjectStore;
}

export class Cluster {
  /** Also its placer's, so no two runs of any gateways may share it. Older gateways have lower. */
  readonly id = Date.now() * 1000 + Math.floor(Math.random() * 1000);
  readonly roster: Roster;
  readonly gateways: GatewayRows;
  readonly revisions: Revisions;
  readonly joinTokens: JoinTokens;
  readonly links: EdgeLinks;
  readonly peers: Peers;
  readonly policy: ClusterPolicy;
  readonly losses: Losses;
  readonly ledger: SharedLedger;
  readonly archive: Archive;
  /** Why the last beat failed, if it did. */
  outage: string | null = null;
  /** When a beat last went through. */
  answeredAtMs = nowMs();
  private readonly warn: Warn;
  private readonly askRosters: (request: null, waitMs: number) => Promise<Map<number, EdgeRow[]>>;
  private toldAddresses = "";
  private passedOverSinceMs: number | null = null;

  constructor(around: Surroundings, { sql, live, shared, trust, objects }: ClusterParts) {
    const { config, warn, inform } = around;
    this.warn = warn;
    this.roster = new Roster(sql);
    this.gateways = new GatewayRows(sql, this.id);
    this.revisions = new Revisions(sql);
    this.joinTokens = new JoinTokens(sql, this.revisions);
    this.links = new EdgeLinks({
      ...{ gatewayId: this.id, roster: this.roster, warn, inform },
      borrowRoster: () => this.borrowRoster(),
      shipments: () => this.archive.shipments,
      restartWindowMs: config.cluster.restartWindow,
      ordersFor: ({ node }) => ({
        shared,
        policy: this.policy.orderFor(node),
        gateways: { _tag: "GatewayList", gateways: this.gateways.addresses },
      }),
    });
    this.peers = new Peers({ gateways: this.gateways, links: this.links, trust, warn });
    this.askRosters = this.peers.share("roster", () => [...this.roster.rows.values()]);
    this.policy = new ClusterPolicy(around, { sql, live, cluster: this });
    this.losses = new Losses(this, config.cluster.lostAfter, warn);
    this.ledger = new SharedLedger(sql, live);
    this.archive = new Archive(sql, this.roster, this.links, objects);
  }

  /** Edges link to other gateways and none to this one, so it can place nothing. */
  get isPassedOver(): boolean {
    return nowMs() - (this.passedOverSinceMs ?? Infinity) > passedOverAfterMs;
  }

  /** `url` is where others dial this gateway, or null if its store is its alone. */
  keepUp(url: string | null): Opened<void> {
    const { gateways, peers, ledger, roster, links, warn } = this;
    gateways.url = url;
    const isAlone = (): boolean =>
      url === null && [...roster.rows.keys()].every((node) => links.isOwn(node));
    const leave = (): Promise<unknown> => {
      peers.stop();
      return within(leavingWaitMs, gateways.leave().catch(ignore));
    };
    return Effect.asVoid(
      Effect.all([
        opened(ignore, leave),
        attemptInput(() => this.read()),
        every(beatMs, "keep up with the other gateways", warn, () => peers.keepUp()),
        every(beatMs, "keep up with the store", warn, () => this.beat()),
        every(beatMs, "follow the other gateways' roster", warn, () =>
          nowMs() - this.answeredAtMs > 2 * beatMs ? this.borrowRoster() : undefined,
        ),
        every(ledgerPeriodMs, "share the ledger", warn, () =>
          isAlone() ? undefined : ledger.share().catch(unlessOutage),
        ),
      ]),
    );
  }

  /** Or else a gateway that lacks the store would go on serving a node that has been lost. */
  private async borrowRoster(): Promise<void> {
    for (const rows of (await this.askRosters(null, peerWaitMs)).values()) {
      for (const row of rows) this.roster.absorb(row);
    }
  }

  private async read(): Promise<void> {
    const { gateways, links, peers } = this;
    await gateways.beat(links.vouchedFor(), (id) => peers.isLinked(id));
    await this.roster.refresh();
    const addresses = JSON.stringify(gateways.addresses);
    if (addresses !== this.toldAddresses) links.tellAll("gateways");
    this.toldAddresses = addresses;
    const isPassedOver =
      links.lively().length === 0 && gateways.living.some(({ reaches }) => reaches.length > 0);
    this.passedOverSinceMs = isPassedOver ? (this.passedOverSinceMs ?? nowMs()) : null;
  }

  private async beat(): Promise<void> {
    try {
      await this.read();
      await this.losses.look();
      await this.revisions.poll();
      if (this.outage !== null) this.warn("the store answers again", { event: "database-up" });
      this.answeredAtMs = nowMs();
      this.outage = null;
    } catch (error) {
      this.losses.distrust();
      if (this.outage === null)
        this.warn(`${messageOf(error)}; running sandboxes stay usable`, { event: "database-down" });
      this.outage = messageOf(error);
    }
  }
}
