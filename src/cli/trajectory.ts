import { existsSync } from "node:fs";
import type { TrajectoryEntry } from "../sdk/api/trajectories.ts";
import { Dsec } from "../sdk/client.ts";
import type { CreateOptions } from "../sdk/create.ts";
import type { ReplayReport, ReplaySource } from "../sdk/replay/types.ts";
import { define, flag, jsonFlag, operand, optionalOperand, refuse, toggle } from "./definition.ts";
import { exitCodes } from "./failure.ts";
import { passOn, printJson, printLines } from "./print.ts";
import { duration, environmentInputs, wholeNumber } from "./sandbox-input.ts";
import { interruption } from "./signals.ts";

const exportInputs = {
  id: optionalOperand("ID", "The sandbox, which may have ended."),
  job: flag("--job", "NAME", "All this job's sandboxes, one after the other."),
  events: toggle("--events", "Only denials, floods and limit hits. That cannot be replayed."),
};

/** In ASCII, which no shell's code page changes, and which cannot drive a terminal. */
function lineOf(entry: TrajectoryEntry): Buffer {
  const escape = (it: string): string => `\\u${it.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return Buffer.from(`${JSON.stringify(entry).replace(/[^ -~]/g, escape)}\n`);
}

export const trajectoryExport = define(exportInputs, async ({ id, job, events }) => {
  if ((id === undefined) === (job === undefined)) refuse("give one of ID and --job NAME");
  const dsec = new Dsec();
  let isEmpty = true;
  for await (const entry of id
    ? dsec.sandbox(id).trajectory()
    : dsec.job(job ?? "").trajectories()) {
    isEmpty = false;
    if (!events || entry.type === "event") await passOn(process.stdout, lineOf(entry));
  }
  if (isEmpty) refuse(`--job ${job}: there is no record of any sandbox of this job`);
});

const { image, layers, cpu, memoryMiB, diskMiB, env, secrets, labels, job } = environmentInputs;

const replayInputs = {
  source: operand("FILE|ID", "JSON Lines, - for stdin, or a sandbox. Its commands will be run."),
  sandbox: flag("--sandbox", "ID", "Of several in the file, only this one."),
  untilStep: wholeNumber(flag("--until", "STEP", "The last step to carry out.")),
  keep: toggle("--keep", "Leave the new sandbox running, to go on from there."),
  offline: toggle("--offline", "Open no network, whatever the trajectory says."),
  realTime: toggle("--real-time", "Leave as much time between all steps as there was."),
  patienceMs: duration("--patience", "A command gets ten times its recorded time, and this; 1m."),
  secrets,
  image: { ...image, isOptional: true, description: "In place of the recorded image." },
  backend: flag("--backend", "B", "In place of the recorded backend."),
  ...{ layers, cpu, memoryMiB, diskMiB, env, labels, job },
  json: jsonFlag,
};

function sourceOf(dsec: Dsec, text: string): ReplaySource {
  if (text === "-") return process.stdin;
  return /^sb-[\d-]+$/.test(text) && !existsSync(text) ? dsec.sandbox(text).trajectory() : text;
}

function describe(report: ReplayReport, isKept: boolean): string[] {
  const { original, sandbox, differences, differenceCount, skipped, skippedCount } = report;
  if (sandbox === null) return [`${original} was left out: ${skipped[0]!.reason}`];
  const unlisted = differenceCount + skippedCount - differences.length - skipped.length;
  const counts = `compared ${report.compared}, differences ${differenceCount}, skipped ${skippedCount}`;
  return [
    `${original} in ${sandbox}${isKept ? " (kept)" : ""}, to step ${report.lastStep}: ${counts}`,
    ...(report.imageChanged ? ["  the image's digests are not the recorded ones"] : []),
    ...differences.flatMap(({ step, command, field, recorded, replayed }) => [
      `  step ${step}: ${field} differs${command === null ? "" : ` (command ${command})`}`,
      `    recorded: ${JSON.stringify(recorded)}`,
      `    replayed: ${JSON.stringify(replayed)}`,
    ]),
    ...skipped.map(({ step, reason }) => `  step ${step}: skipped: ${reason}`),
    ...(unlisted > 0 ? [`  and ${unlisted} more`] : []),
  ];
}

export const trajectoryReplay = define(
  replayInputs,
  async ({ source, json, backend, ...given }) => {
    const { sandbox, untilStep, keep, offline, realTime, patienceMs, secrets, ...create } = given;
    const dsec = new Dsec();
    const signal = interruption();
    // A read of stdin could wait for ever.
    if (source === "-") signal.addEventListener("abort", () => process.stdin.destroy());
    const reports = await dsec.replay(sourceOf(dsec, source), {
      ...{ sandbox, untilStep, keep, offline, realTime, patienceMs, secrets, signal },
      create: { ...create, backend: backend as CreateOptions["backend"] },
    });
    if (json) printJson(reports);
    else printLines(reports.flatMap((it) => describe(it, keep)));
    if (reports.some((it) => it.differenceCount > 0)) process.exitCode = exitCodes.failure;
  },
);
