/** The agent loop. It is the same in the trainer and in a worker. */
import { DsecError } from "dsec-ts/sdk";
import { nextAction } from "./model.js";

const limits = { cwd: "/task", timeoutMs: 600_000, maxOutputBytes: 4096 };

/** Whether a result or an error says nothing about the model, so that it must not be scored. */
export function isVoid({ platformFault, outcome }) {
  // These two mean that someone else ended the sandbox, as when its job was reclaimed.
  return platformFault || outcome === "stopped" || outcome === "expired";
}

/** Every request has a key. Run again, it gets the recorded results, and then goes on. */
async function play(box, task) {
  const transcript = [];
  const scored = (score) => ({ sandbox: box.id, score, transcript });
  try {
    await box.files.write("/task/ledger", `${task.start}\n`, { key: "ledger" });
    for (let action; (action = nextAction(task, transcript)) !== null;) {
      const result = await box.run(action, { ...limits, key: `step-${transcript.length}` });
      if (isVoid(result)) return null;
      transcript.push({ action, observation: result.stdout });
    }
    const test = `sum=0; while read n; do sum=$((sum + n)); done <ledger; test $sum = ${task.goal}`;
    // In a clean sandbox that gets only the ledger, as the model may have changed any tool here.
    const verdict = await box.verify(test, {
      ...limits,
      workspace: "/task",
      key: `${box.id}/reward`,
    });
    return isVoid(verdict) ? null : scored(verdict.exitCode === 0 ? 1 : 0);
  } catch (error) {
    // The model wrecked its own sandbox, which must not earn it another try.
    const isWrecked = error.code === "ended" || error.code === "sandbox-full";
    if (isWrecked && !isVoid(error)) return scored(0);
    throw error;
  }
}

/** Null if the episode has to be run again, under another name. */
export async function runEpisode(dsec, { job, name, image, task }) {
  let box;
  try {
    box = await dsec.create({
      key: `${job}/${name}`,
      job,
      image,
      memoryMiB: 64,
      // Ahead of workers in the queue, as those can only end once they have got their sandbox.
      priority: 1,
      // The job's lease cleans up instead.
      idleTtlMs: 0,
    });
    return await play(box, task);
  } catch (error) {
    if (error instanceof DsecError && isVoid(error)) return null;
    throw error;
  } finally {
    await box?.remove();
  }
}
