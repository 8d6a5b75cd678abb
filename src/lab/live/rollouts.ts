/** Plays rollouts in real sandboxes, as an agent's loop would drive them. */
import { InputError } from "../../core/errors.ts";
import type { CallOptions, CommandResult, CreateOptions, Sandbox } from "../../sdk/index.ts";
import { DsecError } from "../../sdk/index.ts";
import { durationOf, type Rollout, type SimSpec } from "../../sim/workload/rollout.ts";
import { inputOf, player, playerImage } from "./player.ts";
import type { Ending } from "./tally.ts";
import type { Trainer } from "./trainer.ts";
import { stepsOf, totalMs, turnsOf } from "./turns.ts";

const completed: Ending = { kind: "completed", cause: "exited" };
// The least that the API takes.
const least = { cpuMilli: 10, memoryMiB: 8, diskMiB: 8 };

export type OnEnded = (rollout: Rollout, ending: Ending) => void;

export function checkPlayable({ backend, gpuMilli, nodeLabels }: SimSpec): void {
  const lacking =
    (backend === "vm" && "full VMs, which boot from a disk of your own") ||
    (gpuMilli > 0 && "GPUs") ||
    (nodeLabels !== null && "node labels");
  if (lacking) throw new InputError({ message: `a live load cannot play ${lacking}` });
}

function requestOf({ name, stage }: Trainer, spec: SimSpec): CreateOptions & CallOptions {
  return {
    image: playerImage,
    cpu: Math.max(least.cpuMilli, spec.cpuMilli) / 1000,
    memoryMiB: Math.max(least.memoryMiB, spec.memoryMiB),
    diskMiB: Math.max(least.diskMiB, spec.diskMiB),
    ...{ job: name, labels: stage.labels, priority: spec.priority, qos: spec.qos },
    ...{ cloud: spec.cloudEligible, signal: stage.signal },
  };
}

function endingOfOutcome(outcome: string): Ending {
  return { kind: outcome === "lost" ? "lost" : "killed", cause: outcome };
}

function endingOfResult({ outcome, exitCode, stderr }: CommandResult): Ending {
  if (outcome !== "exited") return endingOfOutcome(outcome);
  if (exitCode === 0) return completed;
  throw new Error(`the player failed with code ${exitCode}: ${stderr.trim()}`);
}

/** Throws what is not the fate of one sandbox, but of the run. */
function endingOfError(error: unknown, hasStarted: boolean): Ending {
  if (!(error instanceof DsecError)) throw error;
  const { code, outcome, field } = error;
  if (code === "ended") return endingOfOutcome(outcome ?? code);
  if (hasStarted && code === "unavailable") return { kind: "lost", cause: code };
  const isUnplaceable = code === "unsupported" && field !== "backend";
  if (!hasStarted && (code === "busy" || code === "unavailable" || isUnplaceable)) {
    return { kind: "rejected", cause: code };
  }
  throw error;
}

async function playTurns(
  trainer: Trainer,
  rollout: Rollout,
  box: Sandbox,
  signal: AbortSignal,
): Promise<Ending> {
  if (trainer.pausesNow) await box.pause();
  await trainer.think(0, signal);
  for (const { busy, idle } of turnsOf(rollout, trainer.stage.scenario)) {
    const ending = endingOfResult(await box.run([player], { stdin: inputOf(busy, idle), signal }));
    if (ending !== completed) return ending;
    await trainer.think(totalMs(idle), signal);
  }
  return completed;
}

async function playIn(trainer: Trainer, rollout: Rollout, box: Sandbox): Promise<Ending> {
  const { signal, tally } = trainer.stage;
  const own = new AbortController();
  const stop = (): void => own.abort();
  const [beganAtMs, durationMs] = [trainer.ownMs, durationOf(rollout)];
  signal.addEventListener("abort", stop);
  trainer.running.set(rollout, own);
  const ending = await playTurns(trainer, rollout, box, own.signal)
    .catch((error: unknown): Ending => {
      signal.throwIfAborted();
      return own.signal.aborted ? endingOfOutcome("preempted") : endingOfError(error, true);
    })
    .finally(() => {
      signal.removeEventListener("abort", stop);
      trainer.running.delete(rollout);
    });
  const tookMs = trainer.ownMs - beganAtMs;
  if (ending.kind === "lost") return ending;
  const { outcome } = await box.remove().catch((error: unknown) => ({
    outcome: endingOfError(error, true).cause,
  }));
  if (ending !== completed) return ending;
  // It may have ended during its last think.
  if (outcome !== "stopped") return endingOfOutcome(outcome ?? "lost");
  if (durationMs >= 1) tally.slowdown.record(tookMs / durationMs);
  return completed;
}

/** Its client hears nothing of it until it has ended, and then learns how long it ran. */
async function playCall(trainer: Trainer, rollout: Rollout, onEnded: OnEnded): Promise<void> {
  const { clock, scenario, tally } = trainer.stage;
  const requestedAtMs = clock.nowMs;
  const stdin = inputOf([...stepsOf(rollout, scenario)]);
  let readyAtMs: number | null = null;
  const ending = await trainer.clients.creator
    .call({ ...requestOf(trainer, rollout.spec), argv: [player], stdin })
    .then((result) => {
      const durationMs = durationOf(rollout);
      readyAtMs = Math.max(requestedAtMs, clock.nowMs - result.durationMs);
      tally.noteReady(requestedAtMs, readyAtMs);
      const isWhole = endingOfResult(result) === completed && durationMs >= 1;
      if (isWhole) tally.slowdown.record(result.durationMs / durationMs);
      return endingOfResult(result);
    })
    .catch((error: unknown) => endingOfError(error, false));
  tally.noteEnded(readyAtMs, ending);
  onEnded(rollout, ending);
}

/** All start, or none. Resolves when all have ended. */
export async function playGroup(
  trainer: Trainer,
  rollouts: readonly Rollout[],
  onEnded: OnEnded,
): Promise<unknown> {
  const { clock, tally } = trainer.stage;
  const { spec } = rollouts[0]!;
  const { backend, ttlMs, idleTtlMs } = spec;
  const requestedAtMs = clock.nowMs;
  const end = (rollout: Rollout, readyAtMs: number | null, ending: Ending): void => {
    tally.noteEnded(readyAtMs, ending);
    onEnded(rollout, ending);
  };
  rollouts.forEach(() => tally.noteRequested(requestedAtMs));
  trainer.noteRequested();
  if (backend === "fncall")
    return Promise.all(rollouts.map((it) => playCall(trainer, it, onEnded)));
  const made = await trainer.clients.creator
    .createMany(rollouts.length, { ...requestOf(trainer, spec), backend, ttlMs, idleTtlMs })
    .catch((error: unknown) => endingOfError(error, false));
  if ("kind" in made) return rollouts.forEach((it) => end(it, null, made));
  const readyAtMs = clock.nowMs;
  return Promise.all(
    rollouts.map(async (rollout, at) => {
      tally.noteReady(requestedAtMs, readyAtMs);
      end(
        rollout,
        readyAtMs,
        await playIn(trainer, rollout, trainer.clients.dsec.sandbox(made[at]!.id)),
      );
    }),
  );
}
