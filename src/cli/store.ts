import * as Effect from "effect/Effect";
import { InputError } from "../core/errors.ts";
import { exportLayers } from "../runtime/gateway/moving/from-database.ts";
import type { Copied } from "../runtime/gateway/moving/objects.ts";
import { copyToDatabase } from "../runtime/gateway/moving/to-database.ts";
import { addressOf, nameOf } from "../runtime/layers/store/open.ts";
import { StoreFault } from "../runtime/layers/types.ts";
import { ProblemError } from "../runtime/problem.ts";
import type { Opened } from "../runtime/resources.ts";
import { daemonInputs, readDaemonInputs } from "./daemon-input.ts";
import { fromEnvironment } from "./daemon.ts";
import { define, flag, refuse } from "./definition.ts";
import { say } from "./print.ts";
import { runEffect } from "./run-effect.ts";

const { data, config, set } = daemonInputs;
const db = flag("--db", "URL", "The PostgreSQL database. Or set DSEC_DB.");

function databaseUrlOf(given: string | undefined): string {
  return given ?? fromEnvironment("DSEC_DB") ?? refuse("give --db, or set DSEC_DB");
}

function move<A>(moving: Opened<A>): Promise<A> {
  return runEffect(Effect.scoped(moving)).catch((error: unknown) => {
    if (!(error instanceof StoreFault || error instanceof ProblemError)) throw error;
    throw new InputError({ message: `${error.message}; nothing is lost, so run this again` });
  });
}

function describe({ objects, bytes }: Copied): string {
  return `${objects} stored object(s), of which ${Math.ceil(bytes / 2 ** 20)} MiB were new there`;
}

export const storeCopy = define({ data, db }, async (values) => {
  const { folder } = readDaemonInputs({ data: values.data, config: undefined, set: [] });
  const copying = copyToDatabase(folder, databaseUrlOf(values.db));
  const { rows, layers } = await move(copying);
  if (typeof layers !== "string") say(`Copied ${rows} rows and ${describe(layers)}.`);
  else
    say(`Copied ${rows} rows. The layers stay in ${layers}: give every gateway that layers.store.`);
  say("Go on with dsec gateway --db and dsec edge --join, both with the same --data.");
});

export const storeExport = define({ db, config, set }, async (values) => {
  const { folder, config: settings } = readDaemonInputs({ ...values, data: undefined });
  if (settings.layers.store === undefined) refuse("name the new store: --set layers.store=...");
  const address = addressOf(settings.layers, folder);
  const copied = await move(exportLayers(databaseUrlOf(values.db), address));
  say(`Copied ${describe(copied)}. Start every gateway with layers.store=${nameOf(address)}.`);
  say("Once they work, free the database's copies with: truncate objects, object_chunks");
});
