/** A daemon's connection to the network service. */
import type { Socket } from "node:net";
import { onMessages } from "../layers/devices/protocol.ts";
import { problem, ProblemError, type Warn } from "../problem.ts";
import { ignore } from "../promises.ts";
import { type Answer, type Denial, type Reply, type Request, send } from "./protocol.ts";

export interface Listener {
  readonly warn: Warn;
  /** The service tells it again to each new daemon, until one calls `markHeard`. */
  readonly onDenial: (denial: Denial, markHeard: () => void) => void;
  readonly onEnd: () => void;
}

export class Connection {
  isClosed = false;
  readonly #socket: Socket;
  readonly #waiters = new Map<number, { resolve(it: Answer): void; reject(it: Error): void }>();
  #lastId = 0;

  constructor(socket: Socket, { warn, onDenial, onEnd }: Listener) {
    this.#socket = socket;
    onMessages(socket, (message) => {
      const reply = message as Reply;
      if ("warning" in reply) return warn(reply.warning);
      if ("denial" in reply) {
        const { serial } = reply.denial;
        const markHeard = (): void => void this.ask({ action: "heard", serial }).catch(ignore);
        return onDenial(reply.denial, markHeard);
      }
      const waiter = this.#waiters.get(reply.id);
      this.#waiters.delete(reply.id);
      if ("problem" in reply) waiter?.reject(new ProblemError(reply.problem));
      else waiter?.resolve(reply.answer);
    });
    socket.on("error", ignore).on("close", () => {
      if (this.isClosed) return;
      this.close();
      onEnd();
    });
  }

  ask(request: Request): Promise<Answer> {
    return new Promise((resolve, reject) => {
      this.#waiters.set(++this.#lastId, { resolve, reject });
      if (this.isClosed) this.close();
      else send(this.#socket, { ...request, id: this.#lastId });
    });
  }

  close(): void {
    this.isClosed = true;
    this.#socket.destroy();
    for (const waiter of this.#waiters.values()) {
      waiter.reject(problem("unavailable", "the network service ended"));
    }
    this.#waiters.clear();
  }
}
