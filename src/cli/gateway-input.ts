/** The flags of the two commands that run a gateway. */
import { loadNamedModule } from "../config/policy-module.ts";
import type { GatewayOptions } from "../runtime/gateway/gateway.ts";
import { defaultPort } from "../sdk/api/limits.ts";
import { daemonInputs, readDaemonInputs } from "./daemon-input.ts";
import * as Daemon from "./daemon.ts";
import type { Values } from "./definition.ts";

export const gatewayInputs = {
  ...daemonInputs,
  port: Daemon.portFlag(defaultPort),
  host: Daemon.hostFlag,
  ...Daemon.certificateFlags,
  logFormat: Daemon.logFormatFlag,
};

export async function readGatewayInputs(
  { port, host, cert, key, ...place }: Values<typeof gatewayInputs>,
  ca?: string,
): Promise<GatewayOptions> {
  const { folder, config, loaded } = readDaemonInputs(place);
  return {
    config: Daemon.withTlsFlags(config, { cert, key, ca }),
    policyModule: await loadNamedModule(loaded),
    folder,
    host: host ?? "127.0.0.1",
    port: port ?? defaultPort,
    adminKey: Daemon.fromEnvironment("DSEC_API_KEY"),
    joinToken: Daemon.fromEnvironment("DSEC_JOIN_TOKEN"),
    warn: Daemon.warn,
    inform: Daemon.inform,
  };
}
