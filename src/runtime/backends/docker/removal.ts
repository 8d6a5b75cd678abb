/** Removes an edge's containers, and finds those that no sandbox owns. */
import { setTimeout as sleep } from "node:timers/promises";
import { type Engine, messageOf, nullIfAbsent, statusOf } from "./engine.ts";
import { containerName, edgeLabel, sandboxLabel } from "./settings.ts";

const conflict = 409;
const retryMs = 50;
/** A create whose caller has gone still lands, and on a busy Engine much later. */
const sweepDelaysMs = [500, 1000, 2000, 4000, 8000, 15_000, 30_000, 60_000, 120_000];

/** Resolves to whether it was this call that removed it. */
export function removeContainer(engine: Engine, idOrName: string): Promise<boolean> {
  const container = engine.api.getContainer(idOrName);
  return engine.call(async (abortSignal) => {
    for (;;) {
      try {
        const options = { force: true, v: true, abortSignal };
        await container.remove(options);
        return true;
      } catch (error) {
        if (statusOf(error) === 404) return false;
        // Another removal is under way.
        if (statusOf(error) !== conflict) throw error;
      }
      await sleep(retryMs, undefined, { signal: abortSignal });
    }
  });
}

/** Removes those of the edge's volumes that no container uses, and whose sandbox is picked. */
export async function removeVolumes(
  engine: Engine,
  edgeName: string,
  picks: (sandboxId: string) => boolean,
): Promise<void> {
  const filters = { label: [`${edgeLabel}=${edgeName}`], dangling: ["true"] };
  const { Volumes } = await engine.call((abortSignal) =>
    engine.api.listVolumes({ filters, abortSignal }),
  );
  for (const { Name, Labels } of Volumes ?? []) {
    if (!picks(Labels[sandboxLabel] ?? "")) continue;
    const volume = engine.api.getVolume(Name);
    await engine.call((abortSignal) => volume.remove({ abortSignal })).catch(nullIfAbsent);
  }
}

/** The edge's containers, by sandbox id. */
export async function listContainers(
  engine: Engine,
  edgeName: string,
): Promise<Map<string, string>> {
  const filters = { label: [`${edgeLabel}=${edgeName}`] };
  const containers = await engine.call((abortSignal) =>
    engine.api.listContainers({ all: true, filters, abortSignal }),
  );
  return new Map(
    containers.flatMap(({ Id, Names, Labels }) => {
      const sandboxId = Labels[sandboxLabel] ?? "";
      // Labels alone prove nothing: `docker commit` hands them down to other people's containers.
      return Names.includes(`/${containerName(edgeName, sandboxId)}`) ? [[sandboxId, Id]] : [];
    }),
  );
}

/** Calls `sweep` at growing intervals for some minutes after each `begin`. */
export function sweepSchedule(
  sweep: () => Promise<void>,
  warn: (message: string) => void,
): { begin(): void; end(): void } {
  let timer: NodeJS.Timeout | undefined;
  let round = 0;
  let hasEnded = false;
  const next = (): void => {
    const delayMs = sweepDelaysMs[round++];
    if (hasEnded || delayMs === undefined) return void (timer = undefined);
    timer = setTimeout(() => {
      timer = undefined;
      sweep()
        .catch((error: unknown) => {
          // Keep at it, at the longest interval, until one gets through.
          round = Math.min(round, sweepDelaysMs.length - 1);
          if (!hasEnded) warn(`Could not remove stray containers: ${messageOf(error)}`);
        })
        .finally(() => timer ?? next());
    }, delayMs).unref();
  };
  return {
    begin() {
      if (timer && round <= 1) return;
      clearTimeout(timer);
      round = 0;
      next();
    },
    end() {
      hasEnded = true;
      clearTimeout(timer);
    },
  };
}
