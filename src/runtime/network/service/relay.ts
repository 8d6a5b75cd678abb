/** Carries connections to the service `gateway`, which may listen on the host's loopback alone. */
import { connect, type Server } from "node:net";
import { ignore } from "../../promises.ts";
import type { Seats } from "./seats.ts";

export function relayToGateway(server: Server, seats: Seats): void {
  server.on("error", ignore).on("connection", (inner) => {
    const seat = seats.byAddress.get(inner.on("error", ignore).remoteAddress ?? "");
    // The router's count leaves out connections that a guest only pretends to have closed.
    if (!seat?.policy.gateway || seat.load.relays.size >= seats.settings.maxConnections) {
      return void inner.resetAndDestroy();
    }
    const outer = connect({ ...seats.settings.gateway, allowHalfOpen: true, noDelay: true });
    const relay = {
      cut(): void {
        outer.destroy();
        // A socket that is shutting down cannot be reset.
        if (inner.writableEnded || inner.destroyed) inner.destroy();
        else inner.resetAndDestroy();
      },
    };
    seat.load.relays.add(relay);
    inner.allowHalfOpen = true;
    inner.setNoDelay().setKeepAlive(true, 60_000).pipe(outer).pipe(inner);
    outer.on("error", () => relay.cut());
    inner.on("close", (hadError) => {
      seat.load.relays.delete(relay);
      if (hadError || !inner.readableEnded) outer.destroy();
      else outer.destroySoon();
    });
  });
}
