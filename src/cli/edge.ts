import { joinCluster } from "../runtime/edge/joining.ts";
import { checkGatewayUrl } from "../runtime/link/dial.ts";
import { daemonInputs, readDaemonInputs } from "./daemon-input.ts";
import * as Daemon from "./daemon.ts";
import { define, flag, refuse, repeated, required } from "./definition.ts";
import { say } from "./print.ts";

const defaultPort = 7421;

const inputs = {
  join: required(
    repeated(flag("--join", "URL", "Any gateway. It tells of the others. May be repeated.")),
  ),
  ...daemonInputs,
  port: Daemon.portFlag(defaultPort),
  host: Daemon.hostFlag,
  ca: Daemon.caFlag,
  logFormat: Daemon.logFormatFlag,
};

export const edge = define(inputs, async ({ join, port, host, ca, logFormat, ...place }) => {
  const { folder, config } = readDaemonInputs(place);
  Daemon.startLog("edge", logFormat, config);
  const urls = join.flatMap((it) => it.split(",")).map((it) => it.trim());
  const joining = joinCluster({
    gatewayUrls: urls.map((it) => checkGatewayUrl("--join", it)),
    joinToken:
      Daemon.fromEnvironment("DSEC_JOIN_TOKEN") ??
      refuse("set DSEC_JOIN_TOKEN to the gateway's, which is in join.env if it made one"),
    config: Daemon.withTlsFlags(config, { ca }),
    ...{ folder, host: host ?? "127.0.0.1", port: port ?? defaultPort, warn: Daemon.warn },
    inform: Daemon.inform,
  });
  await Daemon.runDaemon(
    joining,
    (running) => {
      say(`dsec edge is ready as node ${running.node}, with /healthz on port ${running.port}`);
      Daemon.describeEdge(running);
      say(`  store:    ${running.store}`);
    },
    (running) => running,
  );
});
