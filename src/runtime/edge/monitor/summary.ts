/** A node's part of the cluster's overview. */
import type { Handlers } from "../../link/link.ts";
import { JobTallies } from "../../link/loads.ts";
import type { edgeCalls } from "../../link/messages.ts";
import type { Sandbox } from "../sandbox.ts";
import type { EdgeMeter } from "./meter.ts";

interface Summed {
  readonly sandboxes: { values(): Iterable<Pick<Sandbox, "record" | "usage">> };
  readonly meter: EdgeMeter;
}

export function summaryRequests(node: Summed): Pick<Handlers<typeof edgeCalls>, "summarise"> {
  return {
    summarise({ maxJobs }) {
      const tallies = new JobTallies().addAll(node.meter.recentOutcomes());
      for (const { record, usage } of node.sandboxes.values()) {
        if (record.end !== null) continue;
        const { project, job, cpuMilli, memoryMiB } = record.spec;
        const tally = tallies.of(project, job);
        tally.cpuUsed += usage?.cpu ?? 0;
        tally.memoryUsedMiB += usage?.memoryMiB ?? 0;
        // As in the node's own report, a paused one requests nothing.
        if (record.pausedAtMs !== null) {
          tally.paused++;
          continue;
        }
        tally.running++;
        tally.cpuRequested += cpuMilli / 1000;
        tally.memoryRequestedMiB += memoryMiB;
      }
      return Promise.resolve(tallies.largest(maxJobs));
    },
  };
}
