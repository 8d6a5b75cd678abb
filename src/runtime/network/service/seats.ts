/** The sandboxes that are plugged in: their addresses, links and rules. */
import { messageOf, problem, type Warn } from "../../problem.ts";
import { ignore, Slots, Turns } from "../../promises.ts";
import { addressOf, contains, formatBlock, parseBlock, sizeOf } from "../blocks.ts";
import type { Policy, Surroundings } from "../policy.ts";
import type { ServiceSettings } from "../protocol.ts";
import type { Member } from "../types.ts";
import type { Denials } from "./denials.ts";
import { Firewall } from "./firewall.ts";
import { addLink, configureInside, reclaimInside, removeLink } from "./links.ts";
import { Namespace } from "./namespace.ts";
import { tunedRuleset } from "./ruleset.ts";
import { type Access, sandboxesIn, Seat } from "./seat.ts";
import type { SavedSeat, SeatFiles } from "./seat-files.ts";
import type { Uplink } from "./uplink.ts";

export interface Parts {
  readonly router: Namespace;
  readonly uplink: Uplink;
  readonly denials: Denials;
  readonly files: SeatFiles;
  readonly warn: Warn;
}

export class Seats {
  settings: ServiceSettings;
  readonly byId = new Map<string, Seat>();
  readonly byAddress = new Map<string, Seat>();
  readonly #parts: Parts;
  readonly #firewall: Firewall;
  /** The kernel changes one link at a time anyway. */
  readonly #linkSlots = new Slots(4);
  readonly #collections = new Turns();
  #nextCollection: Promise<void> | null = null;
  #lastOffset = 0;
  #tuned = "";

  constructor(parts: Parts, settings: ServiceSettings) {
    this.#parts = parts;
    this.#firewall = new Firewall(parts.router);
    this.settings = settings;
  }

  get around(): Surroundings {
    return { host: this.#parts.uplink.host, forbidden: this.settings.forbidden };
  }

  async configure(settings: ServiceSettings): Promise<void> {
    // Those from a pool that has since been changed must stay out of reach too.
    const taken = [...this.byAddress.keys()].map(parseBlock);
    const forbidden = [
      ...settings.forbidden,
      ...taken.filter((it) => !contains(settings.pool, it)),
    ];
    const tuned = tunedRuleset({ ...settings, forbidden });
    if (tuned !== this.#tuned) await this.#firewall.load(tuned);
    this.#tuned = tuned;
    this.settings = settings;
  }

  /** Seats those of a killed service at once, and returns what plugs them in. */
  restore(saved: readonly SavedSeat[]): () => Promise<unknown> {
    const seated = saved.map((it) => ({ ...it, seat: this.#seat(it.member, it.address) }));
    return () => Promise.all(seated.map((it) => this.#replug(it.seat, it.policy)));
  }

  async apply(member: Member, policy: Policy): Promise<void> {
    if (!/^[\w-]+$/.test(member.id) || !/^[\w-]{1,15}$/.test(member.jack.tap ?? "none")) {
      throw new Error("a sandbox's id and its tap's name take only letters, digits and dashes");
    }
    const isNew = !this.byId.has(member.id);
    const seat = this.byId.get(member.id) ?? this.#seat(member, this.#freeAddress());
    try {
      await seat.turns.take(() => this.#change(seat, member, policy));
    } catch (error) {
      if (isNew) await this.unplug(member.id).catch(ignore);
      throw error;
    }
    if (isNew) await this.#refreshThoseNaming(member.id);
  }

  async unplug(id: string): Promise<void> {
    const seat = this.byId.get(id);
    if (seat === undefined) return;
    seat.isGone = true;
    await seat.turns.take(async () => {
      for (const relay of seat.load.relays) relay.cut();
      await this.#firewall.put(seat.address, null);
      await this.#pull(seat);
    });
    await Promise.all([this.#refreshThoseNaming(id), this.collect().catch(ignore)]);
    if (this.byId.get(id) !== seat) return;
    this.#parts.files.remove(id);
    this.#parts.denials.forget(id);
    this.byId.delete(id);
    this.byAddress.delete(seat.address);
  }

  /** The address of a sandbox that this one may name. */
  peerAddress(seat: Seat, id: string): string | undefined {
    const peer = this.byId.get(id);
    return peer?.member.project === seat.member.project && !peer.isGone ? peer.address : undefined;
  }

  /** Resolves when the addresses are open, as far as the rules then allow. */
  learn(seat: Seat, name: string, addresses: readonly string[]): Promise<void> {
    return seat.turns.take(async () => {
      const access = seat.accessWith(name, addresses, this.around);
      const isNews = addresses.some((it) => !seat.access.learnt.has(`${name} ${it}`));
      if (isNews) await this.#put(seat, access);
      else seat.access = access;
    });
  }

  /** Notes all that the router has denied so far. Callers that wait together share one reading. */
  collect(): Promise<void> {
    return (this.#nextCollection ??= this.#collections.take(async () => {
      this.#nextCollection = null;
      for (const { source, ...attempt } of await this.#firewall.takeAttempts()) {
        const id = this.byAddress.get(source)?.member.id;
        if (id !== undefined) this.#parts.denials.note(id, { event: "network-denied", ...attempt });
      }
    }));
  }

  #seat(member: Member, address: string): Seat {
    const seat = new Seat(member, address);
    this.byId.set(member.id, seat);
    this.byAddress.set(address, seat);
    return seat;
  }

  /** In rotation, so that an address is not soon used again. */
  #freeAddress(): string {
    const { pool } = this.settings;
    const count = sizeOf(pool) - 2;
    for (let step = 0; step < count; step++) {
      this.#lastOffset = (this.#lastOffset % count) + 1;
      const address = addressOf(pool.base + this.#lastOffset);
      if (!this.byAddress.has(address)) return address;
    }
    throw problem("unavailable", `all addresses of network.pool, ${formatBlock(pool)}, are in use`);
  }

  async #change(seat: Seat, member: Member, policy: Policy): Promise<void> {
    if (seat.isGone) throw problem("unavailable", `${member.id} is being unplugged`);
    const { uplink, files, denials } = this.#parts;
    await uplink.provideFor(policy, this.settings);
    const save = files.prepare({ member, address: seat.address, policy });
    const isNextStage =
      seat.plug !== null && JSON.stringify(policy) !== JSON.stringify(seat.policy);
    await this.#plugIn(seat, member);
    if (isNextStage) await this.collect().catch(ignore);
    seat.named = [seat.policy, policy].flatMap(sandboxesIn);
    await this.#put(seat, seat.accessUnder(policy, this.around));
    seat.member = member;
    save();
    if (isNextStage) denials.forget(member.id);
    if (!policy.gateway) for (const relay of seat.load.relays) relay.cut();
  }

  async #plugIn(seat: Seat, { id, jack }: Member): Promise<void> {
    const { router } = this.#parts;
    const namespace = new Namespace(jack.namespace);
    if (namespace.isHosts || namespace.inode === router.inode) {
      namespace.close();
      throw new Error(`${id} has no network namespace of its own`);
    }
    const old = seat.plug;
    if (old?.namespace.inode === namespace.inode && old.tap === jack.tap) {
      return namespace.close();
    }
    const plug = { id, address: seat.address, namespace, tap: jack.tap };
    try {
      await this.#pull(seat);
      seat.plug = plug;
      await this.#withSlot(async () => {
        await addLink(router, plug);
        await configureInside(plug, this.settings);
      });
    } catch (error) {
      if (seat.plug === plug) await removeLink(router, plug).catch(ignore);
      if (seat.plug === plug) seat.plug = null;
      namespace.close();
      throw error;
    }
  }

  async #pull(seat: Seat): Promise<void> {
    const { plug } = seat;
    if (plug === null) return;
    await this.#withSlot(() => removeLink(this.#parts.router, plug));
    seat.plug = null;
    plug.namespace.close();
  }

  /** The path may by now lead nowhere, as for a paused VM, or to another's namespace. */
  async #replug(seat: Seat, policy: Policy): Promise<void> {
    const { member, address } = seat;
    let namespace: Namespace | undefined;
    try {
      namespace = new Namespace(member.jack.namespace);
      const plug = { id: member.id, address, namespace, tap: member.jack.tap };
      if (!(await this.#withSlot(() => reclaimInside(plug)))) return;
      await this.apply(member, policy);
    } catch (error) {
      if (namespace !== undefined) {
        this.#parts.warn(`${member.id} is left without a network: ${messageOf(error)}`);
      }
    } finally {
      namespace?.close();
    }
  }

  async #put(seat: Seat, access: Access): Promise<void> {
    if (seat.isGone) return;
    const share = seat.shareOf(access, (id) => this.peerAddress(seat, id));
    await this.#firewall.put(seat.address, share);
    seat.access = access;
  }

  async #refreshThoseNaming(id: string): Promise<void> {
    const naming = [...this.byId.values()].filter((it) => it.named.includes(id));
    await Promise.all(naming.map((it) => it.turns.take(() => this.#put(it, it.access))));
  }

  async #withSlot<A>(task: () => Promise<A>): Promise<A> {
    await this.#linkSlots.take();
    return task().finally(() => this.#linkSlots.give());
  }
}
