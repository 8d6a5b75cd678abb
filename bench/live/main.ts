/** `npm run bench:live [-- --runtime runc] [--root FOLDER] [--containers N]`, as root on an idle machine. */
import { mkdtempSync, rmSync } from "node:fs";
import { cpus, release, tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { makeBusyboxRoot } from "../../test/live/busybox.ts";
import { type Daemon, startDaemon } from "../../test/live/daemon.ts";
import { startDockerEngine } from "../../test/live/docker-engine.ts";
import { show, showAtLeast } from "../show.ts";
import { measureDensity } from "./density.ts";
import { callsPerSecond, createsPerSecond, execMs, firstResultMs, median } from "./jobs.ts";
import { dockerPlatform, dsecPlatform, type Platform } from "./platform.ts";

const { values: flags } = parseArgs({
  options: {
    runtime: { type: "string", default: "crun" },
    root: { type: "string" },
    containers: { type: "string", default: "3200" },
  },
});

const rounds = 3;

interface Job {
  readonly name: string;
  readonly isRate: boolean;
  readonly targetRatio: number;
  /** Docker gets fewer repeats, so that each side runs for a like time. */
  readonly counts: readonly [dsec: number, docker: number];
  readonly measure: (platform: Platform, count: number) => Promise<number>;
}

/** Each side is given its better number of clients. */
function atBest(
  rate: (platform: Platform, count: number, atOnce: number) => Promise<number>,
): Job["measure"] {
  return async (platform, count) =>
    Math.max(await rate(platform, count, 4), await rate(platform, count, 16));
}

// prettier-ignore
const jobs: readonly Job[] = [
  { name: "Create to first result, ms", isRate: false, targetRatio: 5, counts: [50, 9], measure: firstResultMs },
  { name: "Exec round trip, ms", isRate: false, targetRatio: 15, counts: [1000, 40], measure: execMs },
  { name: "Creates a second", isRate: true, targetRatio: 5, counts: [192, 32], measure: atBest(createsPerSecond) },
  { name: "Function calls a second", isRate: true, targetRatio: 30, counts: [1000, 32], measure: atBest(callsPerSecond) },
];

/** The two take turns, since a shared machine's speed drifts. */
async function compare(
  { name, isRate, targetRatio, counts, measure }: Job,
  dsec: Platform,
  docker: Platform,
): Promise<void> {
  const [ours, theirs, ratios]: [number[], number[], number[]] = [[], [], []];
  for (let round = 0; round < rounds; round++) {
    ours.push(await measure(dsec, counts[0]));
    theirs.push(await measure(docker, counts[1]));
    ratios.push(isRate ? ours[round]! / theirs[round]! : theirs[round]! / ours[round]!);
  }
  show(`${name}: dsec`, median(ours));
  show(`${name}: Docker`, median(theirs));
  showAtLeast(
    `  times faster (${ratios.map((it) => it.toFixed(1)).join(", ")})`,
    median(ratios),
    targetRatio,
  );
}

async function withDaemon(
  root: string,
  use: (daemon: Daemon, dsec: Platform) => Promise<void>,
): Promise<void> {
  const daemon = await startDaemon({ set: [`node.ociRuntime=${flags.runtime}`] });
  try {
    await use(daemon, await dsecPlatform(daemon.client, root));
  } finally {
    await daemon.stop();
  }
}

const scratch = mkdtempSync(join(tmpdir(), "dsec-bench-"));
try {
  const root = flags.root ?? makeBusyboxRoot(scratch);
  console.log(
    `${cpus().length} x ${cpus()[0]?.model}, Linux ${release()}, Node ${process.versions.node}, ${flags.runtime}\n`,
  );
  // First, while no dying container of the other jobs gives memory back.
  const containers = Number(flags.containers);
  if (containers > 0)
    await withDaemon(root, (daemon, dsec) => measureDensity(daemon, dsec, containers));
  const engine = await startDockerEngine();
  await withDaemon(root, async (_, dsec) => {
    const docker = await dockerPlatform(engine.host, root);
    for (const job of jobs) await compare(job, dsec, docker);
  }).finally(() => engine.stop());
} finally {
  rmSync(scratch, { recursive: true });
}
