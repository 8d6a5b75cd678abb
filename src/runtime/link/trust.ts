/** Which certificates pass for a gateway's. The layer service loads this, so it imports little. */
import { checkServerIdentity, type ConnectionOptions } from "node:tls";

export type Trust = Pick<ConnectionOptions, "ca" | "checkServerIdentity" | "rejectUnauthorized">;

/** Plain data, for another process. */
export interface Trusted {
  /** In PEM. By default, the system's. */
  readonly authorities?: string | undefined;
  /**
   * Each gateway is dialled at its own address, which a certificate that they share rarely lists. So
   * one for any of these will do as well.
   */
  readonly names: readonly string[];
}

export function trustIn({ authorities, names }: Trusted): Trust {
  return {
    ca: authorities,
    checkServerIdentity: (host, cert) =>
      names.some((name) => checkServerIdentity(name, cert) === undefined)
        ? undefined
        : checkServerIdentity(host, cert),
  };
}
