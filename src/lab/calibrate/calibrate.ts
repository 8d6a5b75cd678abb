/** Measures a live cluster into a costs file. What it cannot measure keeps the default's value. */
import { randomBytes } from "node:crypto";
import { setMaxListeners } from "node:events";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { mean, median } from "simple-statistics";
import { Document, isMap, visit } from "yaml";
import { reportGapMs } from "../../core/sampling.ts";
import { DsecError, type Sandbox } from "../../sdk/index.ts";
import { importPlayer, inputOf, player, playerImage } from "../live/player.ts";
import {
  type Measured,
  measureBackend,
  measureCalls,
  type Subject,
  succeeded,
} from "./backends.ts";
import { asDuration, type Probe, rest, sample, timed } from "./probe.ts";

const fileMiB = 128;
const touchedMiB = 64;
const mostHolders = 32;
// Linux reports free pages to a virtual machine's host after this long.
const pageReportMs = 2000;
const leastGainOfReuse = 3;

export interface CalibrateOptions extends Omit<Probe, "labels"> {
  /** guest/player. */
  readonly program: string;
  /** The image of a full VM, without which those are not measured. */
  readonly vmImage: string | undefined;
  /** Hears what is measured next, and what is left out. */
  readonly inform: (message: string) => void;
}

function asRate(sizeMiB: number, ms: number): string {
  return `${Math.ceil((1000 * sizeMiB) / Math.max(1, ms))}MiB/s`;
}

/** Random bytes, which no store can compress and no cache has seen. */
async function measureBandwidths(probe: Probe, program: string): Promise<Measured> {
  const { dsec, labels, signal } = probe;
  const image = `dsec-probe:${randomBytes(4).toString("hex")}`;
  const fill = (folder: string): Promise<void> =>
    writeFile(join(folder, "data"), randomBytes(fileMiB * 2 ** 20));
  await importPlayer(dsec, program, image, fill);
  try {
    const size = { memoryMiB: 2 * fileMiB, diskMiB: 2 * fileMiB };
    // The start counts, as some nodes fetch a whole image before it.
    const [startMs, made] = await timed(() => dsec.create({ image, ...size, labels, signal }));
    await using box = made;
    const run = async (...words: string[]): Promise<number> =>
      succeeded(await box.run([player, ...words], { signal })).durationMs;
    return {
      networkBandwidth: asRate(fileMiB, startMs + (await run("read", "/data"))),
      diskBandwidth: asRate(fileMiB, await run("write", "/written", `${fileMiB}`)),
    };
  } finally {
    await dsec.images.remove(image);
  }
}

/** A virtual machine may give free pages back to its host, and pay for them again. */
async function measureFaults(probe: Probe): Promise<Measured> {
  const { dsec, labels, signal } = probe;
  const stdin = inputOf([{ durationMs: 0, cpuMilli: 0, memoryMiB: touchedMiB, toolShare: 1 }]);
  const boxes: Sandbox[] = [];
  const touch = async (): Promise<number> => {
    const size = { memoryMiB: 2 * touchedMiB, diskMiB: 8 };
    boxes.push(await dsec.create({ image: playerImage, ...size, labels, signal }));
    return Number(succeeded(await boxes.at(-1)!.run([player], { stdin, signal })).stdout) / 1000;
  };
  await rest(probe, Math.min(probe.budgetMs, 2 * pageReportMs));
  const freshMs = mean(await sample(probe, 0.15, touch, mostHolders));
  const reusedMs = median(await sample(probe, 0.03, () => boxes.shift()!.remove().then(touch)));
  await Promise.all(boxes.map((it) => it.remove()));
  const pageReuse = asDuration(freshMs > leastGainOfReuse * reusedMs ? pageReportMs : 0);
  return { faultBandwidth: asRate(touchedMiB, freshMs), pageReuse };
}

async function measureAll(probe: Probe, options: CalibrateOptions): Promise<Measured> {
  const { program, vmImage, inform } = options;
  const roundTripsMs = await sample(
    probe,
    0.05,
    async () => (await timed(() => probe.dsec.keys.self()))[0],
  );
  const hopMs = median(roundTripsMs) / 2;
  const hop = asDuration(hopMs);
  const costs: Measured = {
    ...{ messageDelay: hop, storeDelay: hop, reportDelay: hop },
    ...{ freshReports: true, reportGap: asDuration(reportGapMs) },
  };
  const measure = async (name: string, work: () => Promise<Measured>): Promise<void> => {
    inform(`Measuring ${name}`);
    Object.assign(
      costs,
      await work().catch((error: unknown) => {
        if (!(error instanceof DsecError) || error.code !== "unsupported") throw error;
        inform(`Left out ${name}: ${error.message}`);
      }),
    );
  };
  const subjects: Subject[] = [{ backend: "container" }, { backend: "microvm" }];
  if (vmImage !== undefined) subjects.push({ backend: "vm", image: vmImage });
  for (const it of subjects) {
    await measure(it.backend, async () => ({
      [it.backend]: await measureBackend(probe, it, hopMs),
    }));
  }
  await measure("fncall", async () => ({ fncall: await measureCalls(probe, hopMs) }));
  await measure("page faults", () => measureFaults(probe));
  await measure("bandwidths", () => measureBandwidths(probe, program));
  return costs;
}

/** Gives the file's text. It removes its sandboxes, whatever happens. */
export async function calibrate(options: CalibrateOptions, whereabouts: string): Promise<string> {
  setMaxListeners(0, options.signal);
  const labels = { "dsec/calibrate": randomBytes(4).toString("hex") };
  const costs = await measureAll({ ...options, labels }, options).finally(() =>
    options.dsec.removeMany({ labels }),
  );
  const file = new Document({ name: "default", version: 1, ...costs });
  file.commentBefore = ` Measured by dsec calibrate on ${whereabouts}.\n What is absent has the default's value, which is assumed.`;
  visit(file, {
    Pair(_, { key, value }) {
      if (String(key) === "quantiles" && isMap(value)) value.flow = true;
    },
  });
  return file.toString({ lineWidth: 0 });
}
