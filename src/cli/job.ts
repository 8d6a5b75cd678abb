import type { JobInfo } from "../sdk/api/jobs.ts";
import { Dsec } from "../sdk/client.ts";
import { define, type Definition, jsonFlag, operand } from "./definition.ts";
import { exitCodes } from "./failure.ts";
import { formatTime, printJson, printLines, printList, say } from "./print.ts";

const inputs = { name: operand("JOB", "The job's name."), json: jsonFlag };

export const jobList = define({ json: jsonFlag }, async ({ json }) => {
  printList<JobInfo>(await new Dsec().jobs(), json, {
    NAME: (it) => it.name,
    STATE: (it) => it.state,
    RUNNING: (it) => String(it.sandboxes.running),
    PAUSED: (it) => String(it.sandboxes.paused),
    RENEWED: ({ lease }) => (lease === null ? "no lease" : formatTime(lease.renewedAtMs)),
  });
});

function commandTo(deed: "pause" | "resume"): Definition {
  return define(inputs, async ({ name, json }) => {
    const job = await new Dsec().job(name)[deed]();
    const { running, paused } = job.sandboxes;
    if (json) printJson(job);
    else printLines([`${running} running, ${paused} paused`]);
    for (const { sandbox, reason } of job.unchanged) say(`${sandbox} did not ${deed}: ${reason}`);
    if (job.unchanged.length > 0) process.exitCode = exitCodes.failure;
  });
}

export const jobPause = commandTo("pause");
export const jobResume = commandTo("resume");

export const jobRemove = define(inputs, async ({ name, json }) => {
  const job = await new Dsec().job(name).remove();
  if (json) printJson(job);
});

export const jobRollouts = define(inputs, async ({ name, json }) => {
  printList(await new Dsec().job(name).rollouts(), json, {
    NAME: (it) => it.name,
    STATE: (it) => it.end?.outcome ?? it.state,
    EXIT: (it) => String(it.end?.exitCode ?? ""),
    WORKER: (it) => it.worker ?? "",
    CREATED: (it) => formatTime(it.createdAtMs),
  });
});
