/** Streams bytes to and from a sandbox. One page is in flight, which is the backpressure. */
import { limits } from "../../sdk/api/limits.ts";
import type { TransferKind } from "../link/messages.ts";
import { ignore } from "../promises.ts";
import type { Route } from "./edges.ts";

export class Transfer {
  private readonly route: Route;
  private readonly transfer: number;
  private writtenBytes = 0;
  private closing: Promise<void> | undefined;

  static async open(
    route: Route,
    what: TransferKind,
    user?: string,
    key?: string,
  ): Promise<Transfer> {
    const { link, target } = route;
    return new Transfer(
      route,
      await link.ask("openTransfer", { ...target, what, user: user ?? null, key }),
    );
  }

  private constructor(route: Route, transfer: number) {
    this.route = route;
    this.transfer = transfer;
  }

  async *pages(): AsyncGenerator<Uint8Array> {
    const { link, target } = this.route;
    for (let offset = 0; ;) {
      const { bytes, isOver } = await link.ask("readTransfer", {
        ...target,
        transfer: this.transfer,
        offset,
      });
      offset += bytes.length;
      if (bytes.length > 0) yield bytes;
      if (isOver) return;
    }
  }

  async write(all: Uint8Array, isLast: boolean): Promise<void> {
    const { link, target } = this.route;
    let rest = all;
    do {
      const bytes = rest.subarray(0, limits.stdinChunkBytes);
      rest = rest.subarray(bytes.length);
      const page = { offset: this.writtenBytes, bytes, closes: isLast && rest.length === 0 };
      await link.ask("writeTransfer", { ...target, transfer: this.transfer, ...page });
      this.writtenBytes += bytes.length;
    } while (rest.length > 0);
  }

  /** Kills it if it is not through. A sandbox that has ended has nothing to close. */
  close(): Promise<void> {
    const { link, target } = this.route;
    return (this.closing ??= link
      .ask("closeTransfer", { ...target, transfer: this.transfer })
      .catch(ignore));
  }

  async during<A>(task: (transfer: Transfer) => Promise<A>): Promise<A> {
    try {
      return await task(this);
    } finally {
      await this.close();
    }
  }

  /** If `source` fails, the program in the sandbox never sees the end of its input. */
  async fillFrom(source: AsyncIterable<Uint8Array>): Promise<void> {
    for await (const bytes of source) await this.write(bytes, false);
    await this.write(new Uint8Array(), true);
  }
}
