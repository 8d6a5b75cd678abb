/** An edge's links to all of its gateways. Each placer's answers go to its own, and reports to all. */
import { randomUUID } from "node:crypto";
import type { NodeEvent, NodeUsage, Report } from "../../core/protocol.ts";
import { reportGapMs } from "../../core/sampling.ts";
import { type Handlers, Link, type LinkToGateway, type Transport } from "../link/link.ts";
import type {
  GatewayAddress,
  Hello,
  PolicyNews,
  PolicyOrder,
  Welcome,
} from "../link/membership.ts";
import type { edgeCalls, ToEdge, ToGateway } from "../link/messages.ts";
import type { SocketTransport } from "../link/socket.ts";
import { problem, type Warn } from "../problem.ts";
import { ignore } from "../promises.ts";
import { coreVersion } from "../recording/core-version.ts";
import { nowMs, within } from "../time.ts";

const announcingWaitMs = 5000;

export type FromPlacer = Exclude<ToEdge, { _tag: "DrainOrder" | "GatewayList" | "PolicyOrder" }>;
export type Identity = Pick<Hello, "identity" | "secret" | "name" | "hasServed"> &
  Partial<Pick<Hello, "epoch">>;

/** What the links lead to on this edge. */
export interface Served {
  readonly handlers: Partial<Handlers<typeof edgeCalls>>;
  hear(notice: FromPlacer): void;
  send(event: NodeEvent): void;
  changePolicy(order: PolicyOrder): void;
}

interface Uplink {
  readonly link: LinkToGateway;
  /** Null for the gateway in this process. */
  readonly socket: SocketTransport | null;
  gateways: readonly GatewayAddress[];
  /** What came on the heels of the welcome, before that had been taken in. */
  early: ToEdge[] | null;
}

export class Uplinks {
  /** The newest of all that the gateways have said. Null until one has let this edge in. */
  standing: Welcome | null = null;
  /** Whether its gateways are in other processes. */
  isRemote = false;
  /** By gateway. */
  private readonly links = new Map<number, Uplink>();
  private readonly identity: Identity;
  private readonly warn: Warn;
  private readonly run = randomUUID();
  private readonly unsent = new Map<string, Report | NodeUsage>();
  private served: Served | null = null;
  private lastUsage: NodeUsage | null = null;
  private policyNews: PolicyNews | null = null;
  private gap: NodeJS.Timeout | null = null;

  constructor(identity: Identity, warn: Warn) {
    this.identity = identity;
    this.warn = warn;
  }

  get linked(): number[] {
    return [...this.links.keys()];
  }

  /** All that any gateway within reach knows of. */
  get gateways(): GatewayAddress[] {
    const all = [...this.links.values()].flatMap(({ gateways }) => gateways);
    return [...new Map(all.map((it) => [it.id, it])).values()];
  }

  /** Any way to a gateway, the liveliest first. */
  get link(): LinkToGateway | undefined {
    const all = [...this.links.values()];
    return (all.find(({ socket }) => socket?.isLively ?? true) ?? all[0])?.link;
  }

  linkInTurn(turn: number): LinkToGateway | undefined {
    const lively = [...this.links.values()].filter(({ socket }) => socket?.isLively ?? true);
    return lively[turn % lively.length]?.link;
  }

  /** False if it leads to a gateway that is linked already. `socket` is `transport` again, or null. */
  async join(transport: Transport, socket: SocketTransport | null): Promise<boolean> {
    const link: LinkToGateway = new Link(transport, this.warn);
    const uplink: Uplink = { link, socket, gateways: [], early: [] };
    void socket?.closed.then((cause) => link.break(`lost the link to a gateway: ${cause}`));
    this.listen(uplink);
    const { identity, run, linked } = this;
    const welcome = await link.ask("join", {
      ...{ ...identity, epoch: this.standing?.epoch ?? identity.epoch ?? 0 },
      ...{ run, linked, version: coreVersion.version, atMs: nowMs() },
    });
    if (welcome === null) return false;
    this.isRemote = socket !== null;
    const { gateway, node, epoch } = welcome;
    const standing = (this.standing ??= welcome);
    if (node !== standing.node) throw problem("forbidden", "it belongs to another cluster");
    if (epoch < standing.epoch) throw problem("unavailable", "it has not heard of this epoch yet");
    if (epoch > standing.epoch) this.fence(epoch);

    this.links.get(gateway)?.socket?.close("it is linked twice");
    this.links.set(gateway, uplink);
    // Again, as `serve` may have come while the welcome was on its way.
    this.listen(uplink);
    void socket?.closed.then(
      () => this.links.get(gateway) === uplink && this.links.delete(gateway),
    );
    const notices = [welcome.drain, welcome.policy, welcome.gateways, ...uplink.early!];
    uplink.early = null;
    for (const notice of notices) this.hear(uplink, notice);
    if (this.policyNews !== null) link.tell(this.policyNews);
    this.served?.send({ _tag: "AskReport" });
    return true;
  }

  /** `since` is the standing that the node's controller was made from. */
  serve(served: Served, since: Welcome): void {
    const { epoch, drain, policy } = this.standing!;
    this.served = served;
    for (const uplink of this.links.values()) this.listen(uplink);
    if (epoch > since.epoch) served.send({ _tag: "Fence", epoch });
    if (drain.isDraining) served.send({ _tag: "Drain", isDraining: true });
    if (policy !== since.policy) served.changePolicy(policy);
  }

  tellPolicy(following: PolicyNews["following"]): void {
    this.policyNews = { _tag: "PolicyNews", following };
    for (const { link } of this.links.values()) link.tell(this.policyNews);
  }

  tell(notice: Exclude<ToGateway, PolicyNews>): void {
    if ("placer" in notice) return this.links.get(notice.placer)?.link.tell(notice);
    if (notice._tag === "NodeUsage") this.lastUsage = notice;
    for (const { link, socket } of this.links.values()) if (socket === null) link.tell(notice);
    this.unsent.set(notice._tag, notice);
    // A report and its usage come together.
    this.gap ??= setTimeout(() => this.flush(), 0);
  }

  /** Call it once the node's controller has stopped. */
  async announceRestart(): Promise<void> {
    this.flush();
    const announce = async ({ link }: Uplink): Promise<void> => {
      if (this.served === null && !this.identity.hasServed) return link.ask("resign", undefined);
      const awayMs = await link.ask("announceRestart", undefined);
      const { lastUsage } = this;
      if (lastUsage === null) return;
      // It starts nothing meanwhile, so no lease need wait for its word to retire.
      link.tell({ ...lastUsage, sequence: lastUsage.sequence + 1, atMs: nowMs() + awayMs });
    };
    const remote = [...this.links.values()].filter(({ socket }) => socket !== null);
    await within(announcingWaitMs, Promise.all(remote.map((it) => announce(it).catch(ignore))));
  }

  close(cause: string): void {
    if (this.gap !== null) clearTimeout(this.gap);
    this.gap = null;
    for (const { socket } of this.links.values()) socket?.close(cause);
    this.links.clear();
  }

  private flush(): void {
    const notices = [...this.unsent.values()];
    this.unsent.clear();
    if (this.gap !== null) clearTimeout(this.gap);
    this.gap = notices.length === 0 ? null : setTimeout(() => this.flush(), reportGapMs);
    for (const { link, socket } of this.links.values()) {
      if (socket !== null) for (const notice of notices) link.tell(notice);
    }
  }

  private listen(uplink: Uplink): void {
    const handlers = (this.served?.handlers ?? {}) as Handlers<typeof edgeCalls>;
    uplink.link.serve((notice) => this.hear(uplink, notice), handlers);
  }

  private hear(uplink: Uplink, notice: ToEdge): void {
    if (uplink.early !== null) return void uplink.early.push(notice);
    const [standing, served] = [this.standing!, this.served];
    switch (notice._tag) {
      case "GatewayList":
        uplink.gateways = notice.gateways;
        return;
      case "DrainOrder":
        if (notice.revision <= standing.drain.revision) return;
        this.standing = { ...standing, drain: notice };
        // Each join is a new revision too.
        if (notice.isDraining === standing.drain.isDraining) return;
        return served?.send({ _tag: "Drain", isDraining: notice.isDraining });
      case "PolicyOrder":
        if (notice.revision <= standing.policy.revision) return;
        this.standing = { ...standing, policy: notice };
        return served?.changePolicy(notice);
      default:
        return served?.hear(notice);
    }
  }

  private fence(epoch: number): void {
    this.warn("the cluster has declared this node lost, so its sandboxes are removed", {
      event: "fenced",
      node: this.standing!.node,
      epoch,
    });
    this.standing = { ...this.standing!, epoch };
    this.close("its epoch has ended");
    this.served?.send({ _tag: "Fence", epoch });
  }
}
