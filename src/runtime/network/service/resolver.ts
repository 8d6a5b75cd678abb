/**
 * The sandboxes' resolver. No query is passed on: for a name that is allowed it asks a question of
 * its own, and gives only the addresses, so that nothing else travels either way.
 */
import { Resolver as Upstream } from "node:dns/promises";
import type { Socket } from "node:net";
import dns from "dns-packet";
import { ignore } from "../../promises.ts";
import { parseBlock } from "../blocks.ts";
import { isDomain, isSandboxId } from "../entries.ts";
import { grantsForName, opensByName, opensByNumber } from "../policy.ts";
import type { Denials } from "./denials.ts";
import type { Sockets } from "./router.ts";
import { sandboxesIn, type Seat } from "./seat.ts";
import type { Seats } from "./seats.ts";

const codes = { ok: 0, failure: 2, noSuchName: 3, notImplemented: 4 };
const opcodeMask = 0x7800;
const limits = { addresses: 16, datagramBytes: 512, queryBytes: 1232, lookups: 64, streams: 16 };
const streamLifeMs = 10_000;
/** Short, so that a cache in the sandbox soon follows a change of rules. */
const ttlSeconds = 10;
/** Programs look these up by themselves. The second is every sandbox's host name. */
const ownNames = ["localhost", "sandbox"];

/** The addresses to give, or the code of an error. */
type Finding = readonly string[] | number;

export class Resolver {
  readonly #seats: Seats;
  readonly #denials: Denials;
  #upstream = new Upstream();

  constructor(seats: Seats, denials: Denials, { udp, tcp }: Sockets) {
    this.#seats = seats;
    this.#denials = denials;
    udp.on("error", ignore).on("message", (query, { address, port }) => {
      const seat = seats.byAddress.get(address);
      if (seat === undefined || port === 0) return;
      void this.#answer(seat, query, limits.datagramBytes).then((answer) => {
        if (answer !== null) udp.send(answer, port, address, ignore);
      });
    });
    tcp.on("error", ignore).on("connection", (socket) => this.#serveStream(socket));
  }

  /** Reads the host's resolv.conf anew. */
  refresh(): void {
    this.#upstream = new Upstream({ timeout: 1500, tries: 2 });
    const { resolvers } = this.#seats.settings;
    if (resolvers.length > 0) this.#upstream.setServers(resolvers);
  }

  #serveStream(socket: Socket): void {
    const seat = this.#seats.byAddress.get(socket.on("error", ignore).remoteAddress ?? "");
    if (seat === undefined || seat.load.dnsStreams >= limits.streams) return void socket.destroy();
    seat.load.dnsStreams++;
    socket.allowHalfOpen = true;
    // The router limits the rate of connections, and this their length.
    const timer = setTimeout(() => socket.destroy(), streamLifeMs);
    void this.#answerStream(seat, socket).catch(() => socket.destroy());
    socket.on("close", () => {
      clearTimeout(timer);
      seat.load.dnsStreams--;
    });
  }

  async #answerStream(seat: Seat, socket: Socket): Promise<void> {
    let unread = Buffer.alloc(0);
    let queriesLeft = 16;
    for await (const chunk of socket.iterator({ destroyOnReturn: false })) {
      unread = Buffer.concat([unread, chunk as Buffer]);
      while (unread.length >= 2 && unread.length >= 2 + unread.readUInt16BE()) {
        const end = 2 + unread.readUInt16BE();
        const answer = await this.#answer(seat, unread.subarray(2, end), 65_535);
        if (answer === null || queriesLeft-- === 0) return void socket.destroySoon();
        socket.write(Buffer.concat([Buffer.of(answer.length >> 8, answer.length & 255), answer]));
        unread = unread.subarray(end);
      }
    }
    socket.end();
  }

  /** Null for what is no query. */
  async #answer(seat: Seat, bytes: Buffer, maxBytes: number): Promise<Buffer | null> {
    try {
      if (bytes.length > limits.queryBytes) return null;
      const { id, type, flags = 0, questions = [] } = dns.decode(bytes);
      const [question] = questions;
      if (type !== "query" || question === undefined || questions.length > 1) return null;
      const isPlain = (flags & opcodeMask) === 0 && question.class === "IN";
      const found = isPlain ? await this.#find(seat, question) : codes.notImplemented;
      const echoed = (flags & (opcodeMask | dns.RECURSION_DESIRED)) | dns.RECURSION_AVAILABLE;
      const encode = (more: number, addresses: readonly string[]): Buffer =>
        dns.encode({
          ...{ id, type: "response", flags: echoed | more, questions },
          answers: addresses.map((data) => ({
            ...{ type: "A", name: question.name, ttl: ttlSeconds, data },
          })),
        });
      if (typeof found === "number") return encode(found, []);
      // Fewer addresses serve better than a truncated answer, which not every client follows up.
      const room = Math.floor((maxBytes - encode(0, []).length) / (question.name.length + 16));
      return encode(codes.ok, found.slice(0, Math.max(1, room)));
    } catch {
      return null;
    }
  }

  async #find(seat: Seat, question: dns.Question): Promise<Finding> {
    const name = question.name.toLowerCase();
    const only = (address: string): Finding => (question.type === "A" ? [address] : []);
    if (ownNames.includes(name)) return only("127.0.0.1");
    if (/\.(in-addr|ip6)\.arpa$/.test(name)) return codes.noSuchName;
    if (!this.#allows(seat, name)) return this.#deny(seat, name);
    if (isSandboxId(name)) {
      const address = this.#seats.peerAddress(seat, name);
      return address === undefined ? codes.noSuchName : only(address);
    }
    if (question.type !== "A") return [];
    if (seat.load.lookups >= limits.lookups) return codes.failure;
    seat.load.lookups++;
    try {
      return await this.#lookUp(seat, name);
    } catch (error) {
      const { code } = error as NodeJS.ErrnoException;
      return code === "ENODATA" ? [] : code === "ENOTFOUND" ? codes.noSuchName : codes.failure;
    } finally {
      seat.load.lookups--;
    }
  }

  #allows({ policy }: Seat, name: string): boolean {
    if (isSandboxId(name)) return sandboxesIn(policy).includes(name);
    return isDomain(name) && grantsForName(policy, name).length > 0;
  }

  async #lookUp(seat: Seat, name: string): Promise<Finding> {
    const all = await this.#upstream.resolve4(name);
    const { around } = this.#seats;
    const grants = grantsForName(seat.policy, name);
    const isOpen = (address: string): boolean =>
      grants.some((it) => opensByName(it, parseBlock(address), around)) ||
      (grants.length > 0 && opensByNumber(seat.policy, parseBlock(address), around));
    const addresses = all.filter(isOpen).slice(0, limits.addresses);
    if (addresses.length === 0) return all.length === 0 ? [] : this.#deny(seat, name);
    await this.#seats.learn(seat, name, addresses);
    return addresses;
  }

  #deny(seat: Seat, name: string): Finding {
    const domain = name.slice(0, 253).replace(/[^!-~]/g, "?");
    this.#denials.note(seat.member.id, { event: "dns-denied", domain });
    return codes.noSuchName;
  }
}
