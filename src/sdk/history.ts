/** For `dsec trace export`. It is no part of the public SDK, as the trace is the format to rely on. */
import type { History, HistoryEntry } from "./api/history.ts";
import { queryOf, type Selector } from "./client.ts";
import { withQuery } from "./options.ts";
import { settingsOfAll } from "./settings.ts";
import { Transport } from "./transport.ts";

/** A page at a time, of each cluster that the environment names. */
export async function* readHistory(
  selector: Selector,
  sinceMs: number | undefined,
): AsyncGenerator<readonly HistoryEntry[], void> {
  const query = { ...queryOf(selector), sinceMs };
  for (const settings of settingsOfAll({})) {
    const cluster = new Transport(settings);
    try {
      let after: string | undefined;
      do {
        const path = withQuery("/history", { ...query, after });
        const page = await cluster.json<History>({ method: "GET", path });
        yield page.sandboxes;
        after = page.next ?? undefined;
      } while (after !== undefined);
    } finally {
      cluster.close();
    }
  }
}
