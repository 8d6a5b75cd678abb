import type { TrajectoryEntry } from "./api/trajectories.ts";
import { type Abortable, refuseUnknown, withQuery } from "./options.ts";
import { jsonLinesIn, readChunks } from "./response.ts";
import type { Transport } from "./transport.ts";

export interface TrajectoryOptions extends Abortable {
  /** The step to start from, such as the one after the last that was read. */
  readonly from?: number | undefined;
}

export type TrajectoryEvent = Extract<TrajectoryEntry, { readonly type: "event" }>;

export async function* readTrajectory(
  transport: Transport,
  sandboxPath: string,
  { from = 0, signal, ...rest }: TrajectoryOptions,
): AsyncGenerator<TrajectoryEntry> {
  refuseUnknown(rest);
  const retry = transport.newRetry(signal);
  for (;;) {
    try {
      const path = withQuery(`${sandboxPath}/trajectory`, { from });
      const response = await transport.open({ method: "GET", path, signal }, retry);
      for await (const entry of jsonLinesIn<TrajectoryEntry>(readChunks(response))) {
        retry.noteDelivery();
        from = entry.step + 1;
        yield transport.qualify(entry);
      }
      return;
    } catch (error) {
      await retry.after(error);
    }
  }
}

export async function eventsOf(
  entries: AsyncIterable<TrajectoryEntry>,
): Promise<TrajectoryEvent[]> {
  const events: TrajectoryEvent[] = [];
  for await (const entry of entries) if (entry.type === "event") events.push(entry);
  return events;
}
