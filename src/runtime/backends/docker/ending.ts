/** Why a container's agent is gone or silent. */
import type { ContainerInspectInfo } from "dockerode";
import { setTimeout as sleep } from "node:timers/promises";
import type { Ending } from "../driver.ts";
import { dial, type Engine, messageOf, nullIfAbsent } from "./engine.ts";

type State = ContainerInspectInfo["State"];

const killedCode = 137;
/** What the Engine records when it never learnt the real code, as after a restart. */
const unknownCode = 255;
/** The Engine hears of an exit, and of an OOM kill, a moment after the channel closes. */
const settleMs = 300;

export function inspectContainer(engine: Engine, id: string): Promise<ContainerInspectInfo | null> {
  const container = engine.api.getContainer(id);
  return engine.call((abortSignal) => container.inspect({ abortSignal })).catch(nullIfAbsent);
}

/** OOMKilled stays set once any command has run out of memory, so it cannot rule this out. */
async function wasKilledByRequest(engine: Engine, id: string, state: State): Promise<boolean> {
  const secondsOf = (time: string, plusMs: number): string =>
    ((Date.parse(time) + plusMs) / 1000).toFixed(3);
  const events = await engine.call((abortSignal) =>
    dial<object>(engine.api, {
      path: "/events?",
      options: {
        since: secondsOf(state.StartedAt, 0),
        // The event is logged after the signal is sent, so it can follow the exit.
        until: secondsOf(state.FinishedAt, settleMs),
        filters: { container: [id], event: ["kill"] },
      },
      abortSignal,
    }),
  );
  // One event comes parsed, and none or several as bytes.
  return !Buffer.isBuffer(events) || events.length > 0;
}

function lost(reason: string): Ending {
  return { outcome: "lost", reason };
}

async function judge(
  engine: Engine,
  { Id, State: state }: ContainerInspectInfo,
  startedAt: string,
  stderr: string,
): Promise<Ending> {
  if (state.Dead || state.Status === "removing") return lost("its container was removed");
  if (state.Status === "created") return lost("its container was never started");
  if (state.StartedAt !== startedAt) return lost("its container was restarted from outside");
  if (state.Paused) return lost("its container was paused from outside");
  if (state.Running) return { outcome: "crashed", reason: "its agent stopped answering" };
  if (await wasKilledByRequest(engine, Id, state)) {
    return lost("its container was stopped from outside");
  }
  if (state.ExitCode === killedCode) {
    // Nothing inside a pid namespace can send SIGKILL to its first process.
    if (!state.OOMKilled) return lost("its container was killed from outside");
    return { outcome: "oom", reason: "it ran out of memory, and its agent was killed" };
  }
  if (state.ExitCode === unknownCode || state.ExitCode === 0) {
    return lost("the Docker Engine let go of its container");
  }
  const said = stderr === "" ? "" : `: ${stderr}`;
  return { outcome: "crashed", reason: `its agent exited with code ${state.ExitCode}${said}` };
}

export async function explainEnd(
  engine: Engine,
  id: string,
  startedAt: string,
  stderr: () => string,
): Promise<Ending> {
  try {
    await sleep(settleMs);
    const container = await inspectContainer(engine, id);
    if (container === null) return lost("its container was removed");
    return await judge(engine, container, startedAt, stderr());
  } catch (error) {
    return lost(`the Docker Engine is out of reach: ${messageOf(error)}`);
  }
}
