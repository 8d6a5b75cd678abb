/** The network service: serves its daemon, and ends when it has neither a daemon nor a sandbox. */
import { once } from "node:events";
import { fstatSync, openSync, rmSync } from "node:fs";
import { createServer, type Socket } from "node:net";
import { join } from "node:path";
import { onMessages, socketPath } from "../../layers/devices/protocol.ts";
import { fieldProblem, messageOf, problem, ProblemError } from "../../problem.ts";
import { ignore, Turns } from "../../promises.ts";
import { repeat } from "../../time.ts";
import {
  type Answer,
  protocolVersion,
  type Reply,
  type Request,
  runningMark,
  send,
  type ServiceSettings,
} from "../protocol.ts";
import { Denials } from "./denials.ts";
import { relayToGateway } from "./relay.ts";
import { Resolver } from "./resolver.ts";
import { createRouter, listenIn } from "./router.ts";
import { SeatFiles } from "./seat-files.ts";
import { Seats } from "./seats.ts";
import { Uplink } from "./uplink.ts";

const firstDaemonTimeoutMs = 30_000;
const roundPeriodMs = 2000;

interface Running {
  readonly seats: Seats;
  readonly uplink: Uplink;
  readonly resolver: Resolver;
}

class Service {
  readonly #folder: string;
  readonly #edgeName: string;
  readonly #daemons = new Set<Socket>();
  /** Those that have been told of all earlier denials. */
  readonly #greeted = new Set<Socket>();
  readonly #denials = new Denials((denial) => this.#greeted.forEach((it) => send(it, { denial })));
  readonly #greetings = new Turns();
  #running: Running | null = null;
  #markFd: number | null = null;
  #isEnding = false;
  #lastComplaint = "";

  constructor(folder: string, edgeName: string) {
    this.#folder = folder;
    this.#edgeName = edgeName;
    setTimeout(() => this.#endIfIdle(), firstDaemonTimeoutMs);
  }

  accept(socket: Socket): void {
    if (this.#isEnding) return void socket.destroy();
    this.#daemons.add(socket);
    onMessages(socket, (message) => {
      const { id, ...request } = message as Request & { id: number };
      void this.#answer(request, socket)
        .then((answer): Reply => ({ id, answer: answer ?? {} }))
        .catch((error: unknown): Reply => {
          if (error instanceof ProblemError) return { id, problem: error.problem };
          const message = `the network failed: ${messageOf(error)}`;
          return { id, problem: { code: "internal", message } };
        })
        .then((reply) => send(socket, reply));
    });
    socket.on("error", ignore).on("close", () => {
      this.#daemons.delete(socket);
      this.#greeted.delete(socket);
      this.#endIfIdle();
    });
  }

  readonly #warn = (warning: string): void => {
    if (this.#daemons.size === 0) console.error(warning);
    for (const daemon of this.#daemons) send(daemon, { warning });
  };

  async #answer(request: Request, daemon: Socket): Promise<Answer | void> {
    if (request.action === "hello") {
      if (request.version !== protocolVersion) {
        throw problem("unavailable", "sandboxes of another release of dsec still use the network");
      }
      await this.#greetings.take(() => this.#configure(request.settings));
      for (const denial of this.#denials.unheard()) send(daemon, { denial });
      if (!daemon.destroyed) this.#greeted.add(daemon);
      return;
    }
    if (this.#running === null) throw new Error("its service has no settings yet");
    const { seats } = this.#running;
    switch (request.action) {
      case "apply":
        return seats.apply(request.member, request.policy);
      case "unplug":
        return seats.unplug(request.sandbox);
      case "keepOnly": {
        const wanted = new Set(request.sandboxes);
        const strays = [...seats.byId.keys()].filter((it) => !wanted.has(it));
        await Promise.all(strays.map((it) => seats.unplug(it)));
        return { kept: [...seats.byId.keys()] };
      }
      case "flush":
        return seats.collect();
      case "heard":
        return this.#denials.markHeard(request.serial);
      case "leave":
        return this.#daemons.size === 1 && seats.byId.size === 0 ? { endingPid: process.pid } : {};
      default:
        throw new Error("its service is of an older release, and cannot do this");
    }
  }

  async #configure(settings: ServiceSettings): Promise<void> {
    if (this.#running === null) return this.#start(settings);
    await this.#running.seats.configure(settings);
    this.#running.resolver.refresh();
  }

  async #start(settings: ServiceSettings): Promise<void> {
    const router = await createRouter().catch((error: unknown) => {
      const cause = `this node cannot give a sandbox a network: ${messageOf(error)}`;
      throw fieldProblem("network", `${cause}\nSee dsec doctor.`, "unsupported");
    });
    this.#markFd = openSync(join(this.#folder, runningMark), "w");
    const [denials, warn, files] = [this.#denials, this.#warn, new SeatFiles(this.#folder)];
    const uplink = new Uplink(router, this.#folder, this.#edgeName, warn);
    const seats = new Seats({ router, uplink, denials, files, warn }, settings);
    const replug = seats.restore(files.readAll());
    const [sockets] = await Promise.all([
      listenIn(router),
      seats.configure(settings),
      uplink.remove(),
    ]);
    const resolver = new Resolver(seats, denials, sockets);
    resolver.refresh();
    relayToGateway(sockets.gateway, seats);
    await replug();
    this.#running = { seats, uplink, resolver };
    const round = async (): Promise<void> => {
      this.#endIfIdle();
      resolver.refresh();
      await Promise.all([uplink.tend(seats.settings), seats.byId.size > 0 && seats.collect()]);
    };
    repeat(roundPeriodMs, round, (error) => {
      const complaint = `the network's upkeep failed: ${messageOf(error)}`;
      if (complaint !== this.#lastComplaint) warn((this.#lastComplaint = complaint));
    });
  }

  #endIfIdle(): void {
    void this.#greetings.take(async () => {
      // Once its folder has been deleted, no daemon can come back for the sandboxes.
      const isAbandoned = this.#markFd !== null && fstatSync(this.#markFd).nlink === 0;
      const isNeeded = (this.#running?.seats.byId.size ?? 0) > 0 && !isAbandoned;
      if (this.#daemons.size > 0 || isNeeded) return;
      this.#isEnding = true;
      try {
        await this.#running?.uplink.remove();
        if (this.#running !== null) rmSync(join(this.#folder, runningMark), { force: true });
      } catch (error) {
        console.error(error);
      }
      process.exit(0);
    });
  }
}

/** The caller holds the folder's lock. */
export async function runService(folder: string, edgeName: string): Promise<void> {
  const path = socketPath(openSync(folder, "r"));
  rmSync(path, { force: true });
  const service = new Service(folder, edgeName);
  // Only root may give orders.
  process.umask(0o077);
  await once(createServer((socket) => service.accept(socket)).listen(path), "listening");
}
