/** A core, sandboxes and nodes with plain defaults, so a test states only what matters to it. */
import * as Effect from "effect/Effect";
import * as Schema from "effect/Schema";
import { Core, coreLayer } from "../../../src/core/core.ts";
import { PolicySettings } from "../../../src/core/settings.ts";

export const GiB = 1024;

/** A live driver's time: milliseconds since 1970, with a fraction. */
export const liveStartMs = 1_798_000_000_000.37;

/** `policy` is the `policy:` block as a user writes it. */
export function coreOf(policy = {}, own = {}, onFault = undefined) {
  const settings = Schema.decodeUnknownSync(PolicySettings, { onExcessProperty: "error" })(policy);
  return Effect.runSync(Effect.provide(Core, coreLayer(settings, own, onFault)));
}

export function sandbox(fields = {}) {
  return {
    backend: "container",
    cpuMilli: 1000,
    memoryMiB: GiB,
    diskMiB: 0,
    gpuMilli: 0,
    project: "default",
    user: "ann",
    job: "job",
    priority: 0,
    qos: "latency-sensitive",
    image: "image",
    layers: [],
    nodeLabels: null,
    cloudEligible: false,
    idleTtlMs: 0,
    ttlMs: 0,
    ...fields,
  };
}

export function abilities(fields = {}) {
  return { pause: true, reclaim: true, pool: false, overheadMiB: 0, ...fields };
}

export function nodeSpec(fields = {}) {
  return {
    cpuMilli: 8000,
    memoryMiB: 8 * GiB,
    diskMiB: 100 * GiB,
    gpuMilli: 0,
    maxSandboxes: 1000,
    labels: {},
    cloud: false,
    backends: { container: abilities() },
    ...fields,
  };
}

export function times(count, make) {
  return Array.from({ length: count }, (_, index) => make(index));
}

export function sum(items, valueOf) {
  return items.reduce((total, item) => total + valueOf(item), 0);
}

/** Fixed, so a failure repeats. `DSEC_SEED` and `DSEC_RUNS` override them, for soaking. */
export function runs(count) {
  return {
    seed: Number(process.env.DSEC_SEED ?? 1),
    numRuns: Number(process.env.DSEC_RUNS ?? count),
  };
}
