/** A trainer that may be killed at any moment. Started again as before, it gives the same results. */
import { once } from "node:events";
import { parseArgs } from "node:util";
import { Dsec } from "dsec-ts/sdk";
import { isVoid, runEpisode } from "./episode.js";
import { agentLayer, nodeImage, taskImage } from "./images.js";
import { taskAt } from "./model.js";

const maxAttempts = 5;
const penaltyPerEvent = 0.25;

const { values: flags } = parseArgs({
  options: {
    style: { type: "string", default: "local" },
    job: { type: "string" },
    image: { type: "string" },
    rollouts: { type: "string", default: "10" },
    "at-once": { type: "string", default: "100" },
    "lease-ms": { type: "string", default: "10000" },
  },
});
const [count, atOnce, leaseMs] = ["rollouts", "at-once", "lease-ms"].map((name) => {
  if (!/^[1-9]\d*$/.test(flags[name])) throw new Error(`--${name}: expected a number from 1`);
  return Number(flags[name]);
});

const dsec = new Dsec();
const job = dsec.job(flags.job ?? `example-${flags.style}`);

/** Each gives a function that runs an episode, or joins the one that has its name. */
const styles = {
  local: async () => (episode) => runEpisode(dsec, episode),
  async hosted() {
    const worker = { image: await nodeImage(dsec), layers: [await agentLayer(dsec)] };
    return async (episode) => {
      const options = { ...worker, memoryMiB: 128, stdin: JSON.stringify(episode) };
      const rollout = await job.startRollout(episode.name, ["node", "/agent/worker.js"], options);
      const result = await rollout.wait();
      if (isVoid(result)) return null;
      if (result.exitCode !== 0) throw new Error(`${episode.name} failed:\n${result.stderr}`);
      return JSON.parse(result.stdout);
    };
  },
};
if (!Object.hasOwn(styles, flags.style)) throw new Error("--style: expected local or hosted");

async function rollOut(run, image, task) {
  for (let attempt = 1; attempt <= maxAttempts; attempt++) {
    // No clock and no chance in the name: the next trainer must arrive at the same one.
    const played = await run({ job: job.name, name: `task-${task.index}.${attempt}`, image, task });
    if (played === null) continue;
    const events = [];
    for await (const entry of dsec.sandbox(played.sandbox).trajectory()) {
      if (entry.type === "event") events.push(entry.event);
    }
    const reward = played.score - penaltyPerEvent * events.length;
    return { task: task.index, attempt, reward, events, ...played };
  }
  throw new Error(`the platform failed task ${task.index} ${maxAttempts} times`);
}

async function train() {
  const image = flags.image ?? (await taskImage(dsec));
  const run = await styles[flags.style]();
  const results = [];
  let next = 0;
  async function lane() {
    for (let at; (at = next++) < count;) results[at] = await rollOut(run, image, taskAt(at));
  }
  await Promise.all(Array.from({ length: Math.min(atOnce, count) }, lane));
  return results;
}

const preempted = once(process, "SIGTERM");
// This resumes the job. Once this process stops renewing the lease, the platform pauses it.
const lease = await job.lease({ leaseMs });
console.error(`job ${job.name}: ${count} rollouts, ${flags.style}`);

const ending = await Promise.race([
  train().then((results) => ({ results })),
  preempted.then(() => ({ isPreempted: true })),
  once(lease.signal, "abort").then(() => ({})),
]);

if (ending.results) {
  // A real trainer would update its model here.
  for (const result of ending.results) console.log(JSON.stringify(result));
  await job.remove();
} else {
  // First, as any further request of an episode would wake its sandbox.
  dsec.close();
  if (ending.isPreempted) await new Dsec().job(job.name).pause();
  console.error(
    ending.isPreempted ? "paused; run this again to go on" : lease.signal.reason.message,
  );
  process.exitCode = ending.isPreempted ? 143 : 1;
}
