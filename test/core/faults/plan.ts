/** What one run is made of: settings, nodes, a workload and the rates of its faults. */
import fc from "fast-check";
import { abilities, GiB, liveStartMs, nodeSpec } from "../rigs/parts.ts";

const oneOf = fc.constantFrom;
const named = (...names) => oneOf(...names.map((name) => ({ name })));
const record = (fields) => fc.record(fields, { noNullPrototype: true });

export const quotaCpuMilli = 6000;

const projects = fc.oneof(
  fc.constant({}),
  ...[2, 3].map((least) =>
    record({
      a: record({
        sandboxes: fc.integer({ min: least, max: 8 }),
        cpu: fc.constant(quotaCpuMilli / 1000),
        weight: oneOf(1, 3),
      }),
      "a/x": record({ sandboxes: fc.integer({ min: 1, max: 4 }), memory: oneOf("3GiB", "8GiB") }),
      b: oneOf({}, { memory: "6GiB" }),
    }),
  ),
);

const policy = record({
  placement: named(
    ...["power-of-k", "random", "round-robin", "least-allocated"],
    ...["best-fit", "e2b", "layer-locality", "layer-affinity"],
  ),
  overcommit: fc.oneof(
    named("none"),
    oneOf({ name: "static", ratio: 1.5 }, { name: "static", ratio: 4 }),
    named("percentile-sum", "n-sigma", "max", "pooled", "per-resource"),
  ),
  pressure: oneOf(
    { minIdle: "200ms" },
    { refuseAt: 0.5, reclaimAt: 0.55, pauseAt: 0.6, evictAt: 0.7, minIdle: "0s" },
    { name: "none" },
  ),
  queueing: named("fair-share", "priority", "fifo"),
  queueTimeout: oneOf("8s", "2s", "0s"),
  queueLimit: oneOf(1000, 1000, 4),
  maxConcurrentStarts: oneOf(1, 2, 8),
  maxStartBacklog: oneOf(64, 3),
  warmUp: record({
    period: oneOf("2s", "0s"),
    memoryCharge: oneOf(1, 0.3),
    perJob: fc.boolean(),
    coverLargestJob: fc.boolean(),
  }),
  pauseLimit: oneOf("1h", "4s"),
  userIsolation: oneOf(false, false, true),
  cloudThreshold: oneOf(0.8, 0.2),
  pool: fc.constant({ window: "2s" }),
  projects,
  protocol: record({
    samplePeriod: fc.constant("1s"),
    reportPeriod: fc.constantFrom("1s", "2s"),
    staleAfter: oneOf("2s", "500ms"),
    replyTimeout: oneOf("300ms", "100ms"),
    maxResends: oneOf(30, 30, 2),
    reservationTtl: oneOf("3s", "400ms"),
    leaseTerm: oneOf("5s", "1s"),
    leaseBlock: oneOf(256, 2, 0),
    usagePeriod: oneOf("2s", "500ms"),
  }),
});

const backends = {
  container: abilities(),
  microvm: abilities({ reclaim: false, overheadMiB: 64 }),
  vm: abilities({ pause: false, overheadMiB: 256 }),
  fncall: abilities({ pause: false, reclaim: false, pool: true, overheadMiB: 32 }),
};
const { container, microvm, fncall } = backends;

/** The first is always there. It can hold any project's whole quota. */
const nodeKinds = [
  { backends, maxSandboxes: 12, diskMiB: 8 * GiB },
  { backends: { container, fncall }, cpuMilli: 4000, memoryMiB: 4 * GiB, maxSandboxes: 4 },
  { backends: { container, microvm }, gpuMilli: 2000, diskMiB: 3 * GiB, labels: { zone: "east" } },
  { backends: { container }, cloud: true, memoryMiB: 6 * GiB },
];

const nodes = fc
  .array(oneOf(...nodeKinds), { minLength: 1, maxLength: 4 })
  .map((kinds) =>
    [nodeKinds[0], ...kinds].map((it, id) =>
      nodeSpec({ ...it, labels: { ...it.labels, id: String(id) } }),
    ),
  );

export function plans({ requests, faultsMs }) {
  return record({
    seed: fc.noShrink(fc.noBias(fc.nat())),
    policy,
    nodes,
    requests: fc.integer({ min: Math.ceil(requests / 4), max: requests }),
    faultsMs: fc.constant(faultsMs),
    lostAfterMs: oneOf(4000, 1500),
    startMs: oneOf(0, liveStartMs),
    sparseDisks: fc.boolean(),
    reportsEveryChange: fc.boolean(),
    // With no delay at all, a retry that nothing paces shows as a livelock.
    delayMs: oneOf(0, 5, 40, 150),
    loss: oneOf(0, 0.03, 0.2),
    duplication: oneOf(0, 0.2),
    straggling: oneOf(0, 0.05),
    backendFailure: oneOf(0, 0.1),
    impatience: oneOf(0, 0.4),
    outages: fc.integer({ min: 0, max: 4 }),
  });
}
