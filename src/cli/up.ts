import { type Daemon, startDaemon } from "../runtime/up.ts";
import { describeEdge, describeGateway, runDaemon, startLog } from "./daemon.ts";
import { define } from "./definition.ts";
import { gatewayInputs, readGatewayInputs } from "./gateway-input.ts";
import { say } from "./print.ts";

export const up = define(gatewayInputs, async (values) => {
  const options = await readGatewayInputs(values);
  startLog("up", values.logFormat, options.config);
  const greet = (daemon: Daemon): void => {
    say(`dsec is ready at ${daemon.url}`);
    describeEdge(daemon.edge);
    describeGateway(daemon);
  };
  await runDaemon(startDaemon(options), greet, ({ edge }) => edge);
});
