/** Fills a new daemon with idle containers, and sees what the whole machine pays for them. */
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import type { Daemon } from "../../test/live/daemon.ts";
import { show, showAtLeast, showAtMost } from "../show.ts";
import { createAnswering, echo, inParallel, removeAll, roundTripMs } from "./jobs.ts";
import type { Platform } from "./platform.ts";

const target = { containers: 3200, eachMiB: 2 };
const lastBatch = 200;
// The kernel frees what earlier containers held some time after their end.
const settleMs = 10_000;

function meminfoMiB(name: string): number {
  return (
    Number(new RegExp(`^${name}:\\s*(\\d+)`, "m").exec(readFileSync("/proc/meminfo", "utf8"))![1]) /
    1024
  );
}

export async function measureDensity(
  daemon: Daemon,
  platform: Platform,
  count: number,
): Promise<void> {
  await removeAll((await createAnswering(platform, 1, 1)).boxes);
  await sleep(settleMs);
  const [availableMiB, freeMiB] = [meminfoMiB("MemAvailable"), meminfoMiB("MemFree")];
  const first = await createAnswering(platform, Math.max(0, count - lastBatch), 16);
  const last = await createAnswering(platform, lastBatch, 16);
  const boxes = [...first.boxes, ...last.boxes];
  const answersPerSecond = await inParallel(boxes.length, 16, (at) => echo(boxes[at]!, at));
  await sleep(settleMs);

  showAtLeast(
    "Live containers, all answering",
    (await daemon.client.list()).length,
    target.containers,
  );
  showAtMost(
    "Host memory each, MiB",
    (availableMiB - meminfoMiB("MemAvailable")) / boxes.length,
    target.eachMiB,
  );
  showAtMost(
    "The same with the page cache, MiB",
    (freeMiB - meminfoMiB("MemFree")) / boxes.length,
    target.eachMiB,
  );
  show("Creates a second while filling, queue included", first.perSecond);
  show(`Creates a second for the last ${lastBatch}`, last.perSecond);
  show("Commands a second, one in each", answersPerSecond);
  show("Exec round trip when full, ms", await roundTripMs(boxes[0]!, 500));

  await daemon.kill();
  const killedAtMs = performance.now();
  await daemon.start();
  await inParallel(boxes.length, 16, (at) => echo(boxes[at]!, at));
  show("From kill -9 until all have answered again, s", (performance.now() - killedAtMs) / 1000);
  show("Removals a second", await removeAll(boxes));
}
