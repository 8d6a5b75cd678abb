/** One real gateway on PostgreSQL, under creates from the SDK, with keys and quotas. */
import { fork } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { forEachAtOnce } from "../../src/sdk/at-once.ts";
import { Dsec } from "../../src/sdk/index.ts";
import { apiKey, joinToken, Member } from "../../test/cluster/member.ts";
import { startPostgres } from "../../test/cluster/postgres.ts";
import { show, showAtLeast, showAtMost } from "../show.ts";

export interface Sizes {
  readonly edges: number;
  readonly burst: number;
  readonly live: number;
  readonly holdSeconds: number;
}

const request = { image: "task", cpu: 4, memoryMiB: 4096 };
/** The mean task of DSec's paper. */
const sandboxesPerJob = 3600;
const jobsAtOnce = 4;
const clockTicksPerSecond = 100;

function cpuSecondsOf(pid: number): number {
  const fields = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ")[1]!.split(" ");
  return (Number(fields[11]) + Number(fields[12])) / clockTicksPerSecond;
}

function peakMiBOf(pid: number): number {
  return Number(/^VmHWM:\s*(\d+)/m.exec(readFileSync(`/proc/${pid}/status`, "utf8"))![1]) / 1024;
}

async function secondsFor(task: () => Promise<unknown>): Promise<number> {
  const startMs = performance.now();
  await task();
  return (performance.now() - startMs) / 1000;
}

async function load(dsec: Dsec, sizes: Sizes, pids: Record<string, number>): Promise<number> {
  const ids = new Set<string>();
  const create = async (count: number, job: string): Promise<void> => {
    for (const { id } of await dsec.createMany(count, { ...request, job })) ids.add(id);
  };
  const burstSeconds = await secondsFor(() => create(sizes.burst, "burst"));
  showAtMost(`A first burst of ${sizes.burst}, all ready, s`, burstSeconds, 7);

  const rest = sizes.live - sizes.burst;
  const jobs = Array.from({ length: Math.ceil(rest / sandboxesPerJob) }, (_, at) =>
    Math.min(sandboxesPerJob, rest - at * sandboxesPerJob),
  );
  const before = Object.values(pids).map(cpuSecondsOf);
  const fill = (): Promise<void> =>
    forEachAtOnce(jobs, jobsAtOnce, (count, at) => create(count, `job${at}`));
  const rate = rest / (await secondsFor(fill));
  showAtLeast(`Creates a second, up to ${sizes.live}`, rate, 5000);
  Object.entries(pids).forEach(([name, pid], at) =>
    show(`  CPU for each in the ${name}, µs`, (1e6 * (cpuSecondsOf(pid) - before[at]!)) / rest),
  );

  const busySeconds = cpuSecondsOf(pids.gateway!);
  await sleep(sizes.holdSeconds * 1000);
  show(
    "Cores that the gateway uses to hold them",
    (cpuSecondsOf(pids.gateway!) - busySeconds) / sizes.holdSeconds,
  );
  const live = (await dsec.jobs()).reduce((sum, it) => sum + it.sandboxes.running, 0);
  if (live !== ids.size) throw new Error(`${ids.size} were acknowledged, and ${live} are live`);
  showAtLeast(`Live after ${sizes.holdSeconds} s, as the edges count`, live, 380_000);
  const askedAtMs = performance.now();
  show("Of them in the overview", (await dsec.overview()).totals.running);
  show("  Its answer, ms", performance.now() - askedAtMs);
  const some = [...ids].filter((_, at) => at % 100 === 0);
  await forEachAtOnce(some, 16, async (id) => void (await dsec.sandbox(id).inspect()));
  const beyond = await dsec.create({ ...request, queueMs: 0 }).then(
    () => "it started",
    (error: Error) => (error as { code?: string }).code,
  );
  if (beyond !== "busy") throw new Error(`one more than the quota was not refused: ${beyond}`);
  showAtMost("The gateway's peak memory, MiB", peakMiBOf(pids.gateway!), 1024);
  return rate;
}

/** Gives the creates a second. */
export async function measureControlPlane(sizes: Sizes): Promise<number> {
  const root = mkdtempSync(join(tmpdir(), "dsec-bench-"));
  const postgres = await startPostgres();
  const quota = `policy.projects.bench={ sandboxes: ${sizes.live}, cpu: ${request.cpu * sizes.live} }`;
  const gateway = new Member("gateway", { flags: ["--db", postgres.url], set: [quota] });
  const clients: Dsec[] = [];
  let fleet;
  try {
    const { url } = await gateway.start();
    const edges = [url, joinToken, String(sizes.edges)];
    fleet = fork(new URL("fleet.js", import.meta.url), edges, {
      // One heap holds what 160 would.
      execArgv: ["--max-old-space-size=4096", "--max-semi-space-size=128"],
    });
    await once(fleet, "message");
    const admin = new Dsec({ url, apiKey });
    const dsec = new Dsec({ url, apiKey: (await admin.keys.create("bench")).secret, retryMs: 0 });
    clients.push(admin, dsec);
    writeFileSync(join(root, "file"), "No sandbox reads this.");
    await dsec.images.import(request.image, root);
    const pids = { gateway: gateway.process!.pid!, edges: fleet.pid!, client: process.pid };
    return await load(dsec, sizes, pids);
  } finally {
    for (const client of clients) client.close();
    const warnings = gateway.log.split("\n").filter((it) => it.includes("warning"));
    fleet?.disconnect();
    await gateway.kill("SIGTERM");
    await postgres.stop();
    for (const folder of [root, gateway.folder]) rmSync(folder, { recursive: true });
    for (const line of warnings.slice(0, 10)) console.error(line);
  }
}
