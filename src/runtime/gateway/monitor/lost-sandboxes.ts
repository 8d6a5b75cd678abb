/** The sandboxes of the nodes that were lost lately. No edge is left to count them, so the store does. */
import { emptyTally, type JobLoad, outcomeWindowMs } from "../../link/loads.ts";
import type { Roster } from "../cluster/roster.ts";
import type { Store } from "../tables.ts";

export class LostSandboxes {
  private readonly sql: Store;
  private readonly roster: Pick<Roster, "rows">;
  /** By node and epoch. An ended epoch is read once. */
  private readonly counted = new Map<string, readonly JobLoad[]>();
  private reading: Promise<void> | null = null;

  constructor(sql: Store, roster: Pick<Roster, "rows">) {
    this.sql = sql;
    this.roster = roster;
  }

  /** As far as they have been read. */
  list(): JobLoad[] {
    const recent = new Set(this.recentLosses().map(String));
    for (const key of this.counted.keys()) if (!recent.has(key)) this.counted.delete(key);
    return [...this.counted.values()].flat();
  }

  /** One query at a time, however many nodes were lost and however many look on. */
  read(): Promise<void> {
    const readAll = async (): Promise<void> => {
      for (const loss of this.recentLosses()) {
        if (!this.counted.has(String(loss)))
          this.counted.set(String(loss), await this.count(...loss));
      }
    };
    return (this.reading ??= readAll().finally(() => (this.reading = null)));
  }

  private recentLosses(): [node: number, epoch: number][] {
    return [...this.roster.rows.values()].flatMap(({ node, lostAtMs }) =>
      Object.entries(lostAtMs)
        .filter(([, atMs]) => Date.now() - atMs < outcomeWindowMs)
        .map(([epoch]): [number, number] => [node, Number(epoch)]),
    );
  }

  private async count(node: number, epoch: number): Promise<JobLoad[]> {
    const rows = await this.sql
      .selectFrom("sandboxes")
      .select(({ fn }) => ["project", "job", fn.countAll<number>().as("lost")])
      .where("node", "=", node)
      .where("epoch", "=", epoch)
      .where("ended_at_ms", "is", null)
      .groupBy(["project", "job"])
      .execute();
    return rows.map(({ project, job, lost }) => ({
      ...emptyTally(project, job),
      sandboxes: { lost },
    }));
  }
}
