/** `npm run bench:density -- qos|memory|cpu|simulated`, as root on an idle machine: docs/density.md. */
import { mkdtempSync, rmSync } from "node:fs";
import { cpus, release, tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { cutTo, readCurves, request } from "./curves.ts";
import { buildPlayer } from "./player.ts";
import { measureQos } from "./qos.ts";
import { cpuResource, memoryResource } from "./resources.ts";
import { search } from "./search.ts";
import { simulateCurves } from "./simulated.ts";

const { values: flags, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    at: { type: "string", multiple: true, default: [] },
    set: { type: "string", multiple: true, default: [] },
    trials: { type: "string", default: "4" },
    seed: { type: "string", default: "1" },
    speed: { type: "string", default: "10" },
    window: { type: "string", default: "600" },
    rollouts: { type: "string", default: "1000" },
    gib: { type: "string", default: "16" },
    cores: { type: "string", default: "32" },
    steps: { type: "string", default: "600" },
  },
});

function atLeast(least: number, name: string, text: string): number {
  if (Number(text) >= least && Number.isFinite(Number(text))) return Number(text);
  throw new Error(`--${name} takes a number of at least ${least}, not ${text}`);
}

const flag = (name: Exclude<keyof typeof flags, "at" | "set">, least = 1): number =>
  atLeast(least, name, flags[name]);

async function run(what: string | undefined, scratch: string): Promise<void> {
  if (what === "qos") return measureQos(buildPlayer(scratch), flag("steps"), flags.set);
  if (what !== "memory" && what !== "cpu" && what !== "simulated") {
    throw new Error("Name one of qos, memory, cpu and simulated.");
  }
  const seed = flag("seed", 0);
  const whole = (await readCurves()).slice(0, flag("rollouts"));
  const curves = cutTo(whole, flag("window", 10), seed);
  if (what === "simulated") return simulateCurves(curves, scratch, seed);
  const resource =
    what === "memory"
      ? memoryResource(1024 * flag("gib", 5), flag("speed"), flags.set)
      : cpuResource(flag("cores", request.cores), flag("speed"), flags.set);
  const levels = flags.at.map((it) => atLeast(1, "at", it));
  const bench = { root: buildPlayer(scratch), resource, curves, seed };
  await search(bench, whole, { steps: flag("trials"), levels });
}

const scratch = mkdtempSync(join(tmpdir(), "dsec-bench-"));
try {
  console.log(
    `${cpus().length} x ${cpus()[0]?.model}, Linux ${release()}, Node ${process.versions.node}\n`,
  );
  await run(positionals[0], scratch);
} finally {
  rmSync(scratch, { recursive: true });
}
