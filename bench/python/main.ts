/** `npm run bench:python [-- --rollouts N] [--rounds N]`, as root on an idle machine. */
import { execFile } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { cpus, release, tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { parseArgs, promisify } from "node:util";
import { makeBusyboxRoot } from "../../test/live/busybox.ts";
import { startDaemon } from "../../test/live/daemon.ts";
import { median } from "../live/jobs.ts";

interface Turn {
  readonly wallS: number;
  readonly cpuS: number;
  /** As the gateway counted them, once all had been created. */
  readonly alive: number;
  /** Rollouts that raised, or did not earn their reward. */
  readonly errors: readonly string[];
  /** Its /proc/self/status. The peak that getrusage gives may be its parent's. */
  readonly status: string;
}

const { values: flags } = parseArgs({
  options: {
    rollouts: { type: "string", default: "1000" },
    rounds: { type: "string", default: "3" },
  },
});
const [rollouts, rounds] = [Number(flags.rollouts), Number(flags.rounds)];
if (![rollouts, rounds].every((it) => Number.isInteger(it) && it > 0)) {
  throw new Error("--rollouts and --rounds take a whole number above 0");
}

const run = promisify(execFile);
const python = "build/python/client/bin/python";
const clients = [
  { name: "`AsyncDsec`", command: [python, "bench/python/rollouts.py", "async"] },
  { name: "`Dsec`, a thread each", command: [python, "bench/python/rollouts.py", "threads"] },
  {
    name: "The TypeScript SDK",
    command: [process.execPath, fileURLToPath(new URL("rollouts.js", import.meta.url))],
  },
].map((it) => ({ ...it, turns: [] as Turn[] }));

/** Each turn has a daemon of its own, so that none inherits another's records. */
async function takeTurn([program, ...args]: string[], root: string): Promise<Turn> {
  const daemon = await startDaemon({
    set: ["node.ociRuntime=crun", "policy.overcommit=none", ...roomFor(rollouts)],
  });
  try {
    await daemon.client.images.import("bench", root);
    const env = { ...daemon.env, PYTHONPATH: "clients/python/src", PYTHONDONTWRITEBYTECODE: "1" };
    const { stdout, stderr } = await run(program!, [...args, String(rollouts)], { env });
    process.stderr.write(stderr);
    return JSON.parse(stdout) as Turn;
  } finally {
    await daemon.stop();
  }
}

function roomFor(count: number): string[] {
  return [`node.cpu=${count}`, `node.memory=${1024 + 64 * count}MiB`];
}

function rowOf(name: string, turns: readonly Turn[]): string {
  const figures = [
    median(turns.map((it) => it.wallS)).toFixed(1),
    median(turns.map((it) => it.cpuS)).toFixed(1),
    median(turns.map((it) => Number(/VmHWM:\s*(\d+)/.exec(it.status)![1]) / 1024)).toFixed(0),
    turns.flatMap((it) => it.errors).length,
  ];
  return `| ${[name, ...figures].join(" | ")} |`;
}

const scratch = mkdtempSync(join(tmpdir(), "dsec-bench-"));
try {
  const root = makeBusyboxRoot(scratch);
  const version = (await run(python, ["--version"])).stdout.trim();
  console.log(
    `${cpus().length} x ${cpus()[0]?.model}, Linux ${release()}, Node ${process.versions.node}, ${version}\n`,
  );
  // They take turns, since a shared machine's speed drifts.
  for (let round = 0; round < rounds; round++) {
    for (const { name, command, turns } of clients) {
      const turn = await takeTurn(command, root);
      turns.push(turn);
      console.log(`${rowOf(name, [turn])} ${turn.alive} alive at once ${turn.errors[0] ?? ""}`);
      if (turn.errors.length > 0 || turn.alive !== rollouts) process.exitCode = 1;
    }
  }
  console.log(`\nMedians of ${rounds} rounds of ${rollouts} rollouts, and all their errors:\n`);
  console.log("| Client | Wall time, s | Its CPU, s | Its peak memory, MiB | Errors |");
  for (const { name, turns } of clients) console.log(rowOf(name, turns));
} finally {
  rmSync(scratch, { recursive: true });
}
