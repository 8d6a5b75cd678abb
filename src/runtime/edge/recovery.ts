/** Takes over what earlier runs of an edge left, and has the drivers remove all else. */
import type { Driver, Instance } from "../backends/driver.ts";
import { formatId } from "../link/ids.ts";
import { askCore } from "./finding.ts";
import type { LiveNode } from "./node.ts";
import { adoptionOf, blueprintOf, isWorker, type SandboxRecord } from "./record.ts";
import { Sandbox } from "./sandbox.ts";

/** No command or step rewrites the record that counts their bytes. */
async function recount({ journal }: LiveNode, { record, trajectory }: Sandbox): Promise<void> {
  record.outputBytes = await journal.commands.trim(record.id.serial, Infinity);
  await trajectory.recover();
}

async function adopt(node: LiveNode, record: SandboxRecord, instance: Instance): Promise<void> {
  const sandbox = node.register(record);
  await recount(node, sandbox);
  sandbox.adopt(instance);
  node.send(adoptionOf(record, Math.ceil(instance.describePause?.()?.residentMiB ?? 0)));
}

/** The core has forgotten what was asked of it. Only once all are adopted does it know its room. */
function askAgain(node: LiveNode): void {
  // As in a job's resume, workers come last.
  const rank = ({ record }: Sandbox): number => Number(isWorker(record));
  for (const sandbox of [...node.sandboxes.values()].sort((a, b) => rank(a) - rank(b))) {
    const { pausedBy } = sandbox.record;
    if (pausedBy === undefined) continue;
    askCore(node, sandbox, pausedBy === "lack-of-room" ? "resume" : "pause");
  }
}

function explainLoss(record: SandboxRecord, drivers: readonly Driver[], epoch: number): string {
  if (record.id.epoch !== epoch) return "its node was declared lost";
  return drivers.some(({ name }) => name === record.driver)
    ? "it was gone when the daemon came back"
    : `the daemon came back without the ${record.driver} driver`;
}

export async function recover(
  node: LiveNode,
  drivers: readonly Driver[],
  epoch: number,
): Promise<void> {
  const orphans = new Set(await node.journal.running());
  const records = [...orphans].filter(({ id }) => id.epoch === epoch);
  const plugged = records.filter(({ network }) => network !== null);
  await node.network.keepOnly(plugged.map(({ id }) => formatId(id)));
  for (const driver of drivers) {
    const own = records.filter((record) => record.driver === driver.name);
    const instances = await driver.recover(own.map(blueprintOf));
    for (const record of own) {
      const instance = instances.get(formatId(record.id));
      if (instance === undefined) continue;
      orphans.delete(record);
      await adopt(node, record, instance);
    }
  }
  for (const record of orphans) {
    const orphan = new Sandbox(record, node);
    await recount(node, orphan);
    await orphan.stop({ outcome: "lost", reason: explainLoss(record, drivers, epoch) });
    node.meter.noteEnd(record);
  }
  askAgain(node);
}
