// Stands in for an edge on a test's host: its parent calls the built `Network` through it.
import * as Schema from "effect/Schema";
import { openNetwork } from "../../dist/runtime/network/open.js";
import { NetworkSettings } from "../../dist/runtime/network/settings.js";

const { context, settings } = JSON.parse(process.argv[2]);
const network = await openNetwork(
  {
    ...context,
    onDenial: (sandbox, event) => process.send({ denial: { sandbox, ...event } }),
    warn: (warning) => process.send({ warning }),
  },
  Schema.decodeSync(NetworkSettings)(settings),
);
process.on("message", ({ id, name, args }) =>
  network[name](...args).then(
    () => process.send({ id }),
    (error) => process.send({ id, problem: error.problem ?? { message: error.stack } }),
  ),
);
process.on("disconnect", () => process.exit());
