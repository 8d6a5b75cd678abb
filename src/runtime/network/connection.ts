/** A daemon's connection to the network service. */
import type { Socket } from "node:net";
import { onMessages } from "../layers/devices/protocol.ts";
import { problem } from "../problem.ts";
import { ignore } from "../promises.ts";
import { type Answer, type Reply, type Request, send } from "./protocol.ts";
import type { NetworkContext } from "./types.ts";

export class Connection {
  isClosed = false;
  readonly #socket: Socket;
  readonly #waiters = new Map<number, { resolve(it: Answer): void; reject(it: Error): void }>();
  #lastId = 0;

  constructor(socket: Socket, { warn, onDenial }: NetworkContext, onEnd: () => void) {
    this.#socket = socket;
    onMessages(socket, (message) => {
      const reply = message as Reply;
      if ("warning" in reply) return warn(reply.warning);
      if ("denial" in reply) {
        const { sandbox, event, serial } = reply.denial;
        try {
          onDenial(sandbox, event);
        } catch (error) {
          warn(`a denial of ${sandbox} could not be noted: ${String(error)}`);
        }
        return void this.ask({ action: "heard", serial }).catch(ignore);
      }
      const waiter = this.#waiters.get(reply.id);
      this.#waiters.delete(reply.id);
      if ("code" in reply) waiter?.reject(problem(reply.code, reply.message));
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
