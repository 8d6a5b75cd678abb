/** What the edge holds of a sandbox once its driver has made it. */
import type { Ending, Instance } from "../backends/driver.ts";
import type { Warn } from "../problem.ts";
import { ignore } from "../promises.ts";
import { nowMs } from "../time.ts";
import { AgentLine } from "./agent-line.ts";
import { Commands } from "./commands.ts";
import { noteHits } from "./hits.ts";
import type { Journal } from "./journal.ts";
import type { EdgeMeter } from "./monitor/meter.ts";
import type { Plug } from "./plug.ts";
import type { SandboxRecord } from "./record.ts";
import type { Trajectory } from "./trajectory.ts";
import { Transfers } from "./transfers.ts";

export interface Inside {
  readonly instance: Instance;
  readonly line: AgentLine;
  readonly commands: Commands;
  readonly transfers: Transfers;
}

export interface Surroundings {
  readonly journal: Journal;
  readonly meter: EdgeMeter;
  readonly warn: Warn;
  /** Whether the file system that holds the sandboxes' disks is full at this moment. */
  readonly isDiskFull: () => boolean;
  /** Why a read of its layers has failed since that time of `nowMs`, if one has. */
  layerFault(record: SandboxRecord, sinceMs: number): string | null;
}

interface Owner {
  readonly record: SandboxRecord;
  readonly trajectory: Trajectory;
  readonly plug: Plug;
  readonly inside: Inside | null;
  noteActivity(): void;
}

// A VMM dies of a failed read at once, and its end is noticed within this time.
const deathNoticedWithinMs = 60_000;

export function openInside(
  instance: Instance,
  owner: Owner,
  surroundings: Surroundings,
  concluded: Promise<void>,
  onGone: () => void,
): Inside {
  const { record, trajectory, plug } = owner;
  const line = new AgentLine(instance, onGone, record.pausedAtMs !== null);
  const layerFault = (sinceMs: number): string | null => surroundings.layerFault(record, sinceMs);
  const commands = new Commands({
    sandbox: record,
    line,
    log: surroundings.journal.commands,
    trajectory,
    noteEvents: async (command, result) => {
      surroundings.meter.noteCommand(record, command, result.end);
      await Promise.all([plug.flush().catch(ignore), noteHits(trajectory, command, result)]);
    },
    concluded,
    noteActivity: () => owner.noteActivity(),
    warn: surroundings.warn,
    isDiskFull: surroundings.isDiskFull,
    layerFault,
  });
  const transfers = new Transfers(line, record.setup, trajectory, layerFault);
  return { instance, line, commands, transfers };
}

export async function explainDeath(
  { record, inside }: Owner,
  surroundings: Surroundings,
): Promise<Ending> {
  const fault = surroundings.layerFault(record, nowMs() - deathNoticedWithinMs);
  if (fault !== null) return { outcome: "failed", reason: fault };
  const ending = await inside?.instance.explainEnd().catch(ignore);
  return ending ?? { outcome: "lost", reason: "its agent stopped answering" };
}
