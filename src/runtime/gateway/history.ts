import type { HistoryEntry } from "../../sdk/api/history.ts";
import { type Listed, requestedAtMsOf } from "../link/past.ts";

function durationMsOf({ past, createdAtMs, endedAtMs }: Listed): number | null {
  if (past?.durationMs !== undefined) return past.durationMs;
  // Its edge was lost with it, so its start and its pauses count too.
  return endedAtMs === null ? null : Math.max(0, Math.round(endedAtMs - createdAtMs));
}

export function historyEntryOf(listed: Listed): HistoryEntry {
  const { id, outcome, platformFault, project, job, backend, image, layers, past } = listed;
  const { cpu, memoryMiB, diskMiB, priority, qos } = listed;
  return {
    ...{ id, outcome, platformFault, project, job, backend, image, layers },
    ...{ cpu, memoryMiB, diskMiB, priority, qos },
    requestedAtMs: requestedAtMsOf(listed),
    group: past?.group ?? null,
    imageMiB: past?.imageMiB ?? null,
    durationMs: durationMsOf(listed),
    use: past?.use ?? null,
  };
}
