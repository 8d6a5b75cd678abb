/** The store, as an edge writes it through a gateway. */
import { createReadStream } from "node:fs";
import { heartbeatMs } from "../../../sdk/api/limits.ts";
import type { GatewaysAddress } from "../types.ts";
import { throughDraft } from "./draft.ts";
import { GatewaySource } from "./gateway-source.ts";
import { type ObjectStore, unreachable, type WriteAt } from "./objects.ts";

export class GatewayStore extends GatewaySource implements ObjectStore {
  private readonly drafts: string;

  constructor(address: GatewaysAddress, drafts: string) {
    super(address);
    this.drafts = drafts;
  }

  /** By way of a draft, which can be sent again to another gateway. */
  put<A>(fill: (write: WriteAt) => Promise<A>, keyOf: (filled: A) => string): Promise<A> {
    return throughDraft(this.drafts, fill, async (filled, file, path) => {
      await this.askAny(keyOf(filled), {
        method: "PUT",
        // A gateway may take minutes to pass it on.
        headers: { "content-length": (await file.stat()).size, "x-dsec-heartbeat": "1" },
        body: () => createReadStream(path, { highWaterMark: 256 * 1024 }),
        answerBytes: 0,
        silenceMs: 4 * heartbeatMs,
      });
    });
  }

  remove(key: string): Promise<void> {
    return Promise.reject(unreachable(this.placeOf(key), new Error("only gateways remove")));
  }

  /** The gateways check their store. */
  check(): Promise<void> {
    return Promise.resolve();
  }
}
