/** Lets a request that is sent again join its first try, while that is still under way. */
import { checkSameCreate, type CreateKey } from "./bindings.ts";

/** Whether the client that asked still waits for the answer. */
export type IsWanted = () => boolean;

interface Flight<A> {
  readonly fingerprint: string;
  readonly clients: IsWanted[];
  readonly result: Promise<A>;
}

export class JointRequests<A> {
  private readonly flights = new Map<string, Flight<A>>();

  /** The task's own `IsWanted` says whether any of the joined clients waits. */
  async run(
    key: CreateKey,
    client: IsWanted,
    task: (isWanted: IsWanted) => Promise<A>,
  ): Promise<A> {
    const name = JSON.stringify([key.project, key.key]);
    const flight = this.flights.get(name);
    if (flight !== undefined) {
      checkSameCreate(key, flight.fingerprint);
      flight.clients.push(client);
      return flight.result;
    }
    const clients = [client];
    const result = task(() => clients.some((isWanted) => isWanted()));
    this.flights.set(name, { fingerprint: key.fingerprint, clients, result });
    return result.finally(() => this.flights.delete(name));
  }
}
