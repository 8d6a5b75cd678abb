/** Starts and removes sandboxes until it is killed, and says which ones it keeps. */
import { writeSync } from "node:fs";
import { attach, blueprintOf, openDriver } from "./rig.ts";

const { site, wanted } = JSON.parse(process.argv[2]);
const driver = await openDriver(site);
await driver.recover(wanted);

async function keepOne(backend) {
  const blueprint = blueprintOf({ backend });
  const { run } = await attach(await driver.start(blueprint));
  await run(`echo ${blueprint.id} >/mine; sleep 600 >/dev/null 2>&1 &`);
  return blueprint;
}

async function churn(backend) {
  for (;;) await (await driver.start(blueprintOf({ backend }))).remove();
}

const kept = await Promise.all(["container", "fncall"].map(keepOne));
driver.sizePool("default", "busybox", wanted.length + 6);
writeSync(1, `${JSON.stringify(kept)}\n`);
await Promise.all(["container", "container", "container", "fncall", "fncall"].map(churn));
