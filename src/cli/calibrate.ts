import { access, constants, stat, writeFile } from "node:fs/promises";
import { cpus, freemem, release } from "node:os";
import { dirname } from "node:path";
import { calibrate as measure } from "../lab/calibrate/calibrate.ts";
import type { Site } from "../lab/live/site.ts";
import { settingsOf } from "../runtime/policy/block.ts";
import { programPath } from "../runtime/programs.ts";
import { define, flag, refuse, toggle, wholeBetween } from "./definition.ts";
import { configFlag, withGivenSite, withLocalSite } from "./live-site.ts";
import { say } from "./print.ts";
import { interruption } from "./signals.ts";

const inputs = {
  out: flag("--out", "FILE", "The costs file to write. Otherwise it goes to stdout."),
  seconds: wholeBetween(
    flag("--seconds", "N", "How long to time each backend's starts. 60 by default."),
    1,
    9999,
  ),
  cluster: toggle("--cluster", "Measure the idle cluster at DSEC_URL, and not a node of its own."),
  vmImage: flag("--vm-image", "NAME", "With --cluster, measure full VMs too, from this disk."),
  config: configFlag,
};

/** Nothing but the machine holds a start back, and memory is reported soon. */
const policy = {
  overcommit: { name: "static", ratio: 1000 },
  protocol: { samplePeriod: "500ms", reportPeriod: "500ms" },
};
const mostNodeMiB = 8192;

export const calibrate = define(inputs, async ({ out, seconds = 60, cluster, vmImage, config }) => {
  if (cluster && config !== undefined) refuse("--config does not go with --cluster");
  if (!cluster && vmImage !== undefined) refuse("--vm-image needs --cluster, which has the image");
  if (out !== undefined) {
    await access(dirname(out), constants.W_OK).catch(() =>
      refuse(`--out ${out}: cannot write in its folder`),
    );
    const existing = await stat(out).catch(() => undefined);
    if (existing?.isDirectory()) refuse(`--out ${out}: this is a folder; name a file`);
  }
  const signal = interruption();
  const run = async ({ admin: dsec }: Site): Promise<string> => {
    const inForce = await dsec.policy.version((await dsec.policy.status()).version);
    const { samplePeriod, reportPeriod } = settingsOf(inForce.policy).protocol;
    const machine = `${cpus().length} cores of ${cpus()[0]?.model}, with Linux ${release()}`;
    const times = { budgetMs: 1000 * seconds, reportLagMs: 2 * samplePeriod + reportPeriod };
    const options = {
      dsec,
      ...times,
      signal,
      vmImage,
      program: programPath("dsec-player"),
      inform: say,
    };
    return measure(options, cluster ? "a cluster" : machine);
  };
  const node = [`node.memory=${Math.min(mostNodeMiB, Math.floor(freemem() / 2 ** 21))}MiB`];
  const shape = { configFile: config, gateway: [], edges: [node], projects: [] };
  const text = await (cluster
    ? withGivenSite(run)
    : withLocalSite({ ...shape, policy: settingsOf(policy) }, signal, run));
  if (out === undefined) return void process.stdout.write(text);
  await writeFile(out, text);
  say(`Wrote ${out}. A scenario takes it as costs: ${out}`);
});
