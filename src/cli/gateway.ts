import * as Effect from "effect/Effect";
import { startGateway } from "../runtime/gateway/gateway.ts";
import { checkGatewayUrl } from "../runtime/link/dial.ts";
import { caFlag, describeGateway, fromEnvironment, runDaemon, startLog } from "./daemon.ts";
import { define, flag } from "./definition.ts";
import { gatewayInputs, readGatewayInputs } from "./gateway-input.ts";
import { say } from "./print.ts";

const inputs = {
  ...gatewayInputs,
  ca: caFlag,
  db: flag("--db", "URL", "A PostgreSQL database, which gateways can share. Or set DSEC_DB."),
  advertise: flag("--advertise", "URL", "Where edges and the other gateways reach this very one."),
};

export const gateway = define(inputs, async ({ ca, db, advertise, ...values }) => {
  const options = {
    ...(await readGatewayInputs(values, ca)),
    databaseUrl: db ?? fromEnvironment("DSEC_DB"),
    advertisedUrl: advertise === undefined ? undefined : checkGatewayUrl("--advertise", advertise),
  };
  startLog("gateway", values.logFormat, options.config);
  await runDaemon(
    Effect.tap(startGateway(options), (it) => it.serve),
    (running) => {
      say(`dsec gateway is ready at ${running.url}`);
      describeGateway(running);
    },
  );
});
