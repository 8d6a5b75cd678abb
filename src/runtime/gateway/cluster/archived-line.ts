/** Answers for a sandbox whose edge no longer can, as the edge does for one that has ended. */
import { formatId, noSuchSandbox } from "../../link/ids.ts";
import type { Line } from "../../link/link.ts";
import type { edgeCalls, Target } from "../../link/messages.ts";
import { ProblemError } from "../../problem.ts";
import type { Archive } from "./archive.ts";

/** The calls that the archive can answer. */
export const archivedCalls: ReadonlySet<keyof typeof edgeCalls> = new Set([
  "awaitReady",
  "inspect",
  "remove",
] as const);

export function archivedLine(archive: Archive): Line {
  return {
    async ask(name, request) {
      const target = request as Target;
      const info = await archive.find(target);
      if (info?.state !== "ended") throw noSuchSandbox(formatId(target.sandbox));
      if (archivedCalls.has(name)) return info as never;
      const message = `sandbox ${info.id} has ended (${info.outcome}): ${info.reason}`;
      throw new ProblemError({ code: "ended", message, outcome: info.outcome! });
    },
  };
}
