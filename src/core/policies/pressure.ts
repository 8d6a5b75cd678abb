import * as Schema from "effect/Schema";
import { DurationMs, Share, withDefault } from "../fields.ts";
import type { PressurePolicy, SandboxView } from "./types.ts";

/** Thresholds are shares of a node's memory. `none` still refuses work, and leaves the rest to the kernel. */
export const PressureChoice = Schema.Struct({
  name: withDefault(Schema.Literal("ladder", "none"), "ladder"),
  refuseAt: withDefault(Share, 0.85),
  reclaimAt: withDefault(Share, 0.7),
  pauseAt: withDefault(Share, 0.92),
  evictAt: withDefault(Share, 0.96),
  /** How long a sandbox must be idle before pressure may pause it. */
  minIdle: withDefault(DurationMs, "2s"),
}).pipe(
  Schema.filter(
    (it) =>
      (Math.max(it.refuseAt, it.reclaimAt) <= it.pauseAt && it.pauseAt <= it.evictAt) ||
      "expected refuseAt and reclaimAt <= pauseAt <= evictAt",
  ),
);
export type PressureChoice = typeof PressureChoice.Type;

function lessImportantFirst(a: SandboxView, b: SandboxView): number {
  const qos = Number(b.spec.qos === "best-effort") - Number(a.spec.qos === "best-effort");
  return a.spec.priority - b.spec.priority || qos;
}

/** Frees the most memory for the least work thrown away. */
function worthEvicting(sandbox: SandboxView): number {
  return sandbox.memoryMiB / (sandbox.ageMs + 60_000);
}

export function pressurePolicy({ name, minIdle }: PressureChoice): PressurePolicy {
  if (name === "none") return { name, choose: () => [] };
  return {
    name,
    choose(step, candidates) {
      switch (step) {
        case "reclaim":
          return candidates.sort((a, b) => lessImportantFirst(a, b) || b.coldMiB - a.coldMiB);
        case "pause":
          return candidates
            .filter((it) => it.idleForMs >= minIdle)
            .sort((a, b) => lessImportantFirst(a, b) || b.idleForMs - a.idleForMs);
        case "evict":
          return candidates.sort(
            (a, b) => lessImportantFirst(a, b) || worthEvicting(b) - worthEvicting(a),
          );
      }
    },
  };
}
