/** What things cost. Every figure of the `default` preset is assumed; `ideal` charges nothing. */
import * as Schema from "effect/Schema";
import { Version } from "../../config/version.ts";
import {
  BandwidthMiBPerSecond,
  CpuMilli,
  DurationMs,
  integerBetween,
  numberBetween,
  Share,
  SizeMiB,
  withDefault,
} from "../../core/fields.ts";
import { spreadOf } from "./distribution.ts";

const PerSecond = numberBetween(0.001, 1e12);
const noLimit = "1024PiB/s";

const freeBackend = {
  start: "0s",
  warmStart: "0s",
  startsPerSecond: 1e12,
  startFailureShare: 0,
  stop: "0s",
  pause: "0s",
  resume: "0s",
  overhead: "0MiB",
  coldShare: 0,
  pausedShare: 0,
  sharesLayers: true,
  returnsFreePages: true,
};
type BackendPreset = typeof freeBackend;

const container: BackendPreset = {
  ...freeBackend,
  start: "300ms",
  startsPerSecond: 60,
  stop: "50ms",
  pause: "50ms",
  resume: "20ms",
  overhead: "4MiB",
  coldShare: 0.3,
  pausedShare: 0.05,
};

const ideal = {
  messageDelay: "0s",
  storeDelay: "0s",
  reportDelay: "0s",
  freshReports: true,
  reservedCpu: 0,
  reservedMemoryShare: 0,
  loading: "cached" as "cached" | "on-demand" | "full-pull" | "tar",
  residentShare: 0,
  storageBandwidth: noLimit,
  networkBandwidth: noLimit,
  diskBandwidth: noLimit,
  fncall: freeBackend,
  container: freeBackend,
  microvm: freeBackend,
  vm: freeBackend,
};
type Preset = typeof ideal;

const standard: Preset = {
  messageDelay: "0.5ms",
  storeDelay: "2ms",
  reportDelay: "1s",
  freshReports: false,
  reservedCpu: 0,
  reservedMemoryShare: 0.03,
  loading: "on-demand",
  residentShare: 0.25,
  storageBandwidth: "750GiB/s",
  networkBandwidth: "100Gbit/s",
  diskBandwidth: "2GiB/s",
  fncall: { ...container, warmStart: "2ms", stop: "5ms", overhead: "16MiB", coldShare: 0 },
  container,
  microvm: {
    ...container,
    start: "800ms",
    startsPerSecond: 30,
    stop: "100ms",
    pause: "200ms",
    resume: "100ms",
    overhead: "32MiB",
    pausedShare: 0,
  },
  vm: {
    ...container,
    start: "20s",
    startsPerSecond: 4,
    stop: "1s",
    pause: "1s",
    resume: "1s",
    overhead: "256MiB",
    coldShare: 0,
    pausedShare: 0,
    sharesLayers: false,
    returnsFreePages: false,
  },
};

/* eslint-disable @typescript-eslint/explicit-function-return-type -- a schema's type is its value */
const backendCosts = (preset: BackendPreset) =>
  Schema.Struct({
    start: withDefault(spreadOf(DurationMs), preset.start),
    /** FnCall only: a start in a pooled container. */
    warmStart: withDefault(spreadOf(DurationMs), preset.warmStart),
    /** On one node, where the kernel's locks make starts take turns. */
    startsPerSecond: withDefault(PerSecond, preset.startsPerSecond),
    startFailureShare: withDefault(Share, preset.startFailureShare),
    stop: withDefault(DurationMs, preset.stop),
    /** If set, stops take turns with the starts. */
    stopsPerSecond: Schema.optional(PerSecond),
    /** What a command takes beyond its own work. */
    exec: withDefault(DurationMs, "0s"),
    /** Both come on top of moving the memory through the disk. */
    pause: withDefault(DurationMs, preset.pause),
    resume: withDefault(DurationMs, preset.resume),
    overhead: withDefault(SizeMiB, preset.overhead),
    /** Of a sandbox's memory: what reclaim can free, and what stays during a pause. */
    coldShare: withDefault(Share, preset.coldShare),
    pausedShare: withDefault(Share, preset.pausedShare),
    /** Off, each guest caches its own copy of its layers, as without virtio-pmem. */
    sharesLayers: withDefault(Schema.Boolean, preset.sharesLayers),
    /** Off, a guest holds its peak, as without free-page reporting. */
    returnsFreePages: withDefault(Schema.Boolean, preset.returnsFreePages),
    /** On, what a sandbox reads and writes stays in its own memory, as in a guest kernel. */
    pageCache: withDefault(Schema.Boolean, false),
    /** The age at which the guest drops file pages that it no longer touches, as DAMON does. */
    coldAfter: Schema.optional(DurationMs),
    /** Of the size of shared layers: the guest's page structures, which are 1/64 under DAX. */
    layerMapShare: withDefault(Share, 0),
  }).pipe(
    Schema.filter(({ pageCache, coldAfter, layerMapShare }) => {
      if (pageCache || (coldAfter === undefined && layerMapShare === 0)) return true;
      const key = coldAfter === undefined ? "layerMapShare" : "coldAfter";
      return { path: [key], message: "needs pageCache: true" };
    }),
  );

const CpuCosts = Schema.Struct({
  /** A node's `cpu` counts threads. */
  threadsPerCore: withDefault(integerBetween(1, 8), 1),
  /** The extra time that a thread takes for each busy sibling. */
  siblingSlowdown: withDefault(numberBetween(0, 1), 0.4),
  /** The same through clock, cache and memory bus: none up to a load, and this at full load. */
  sharedSlowdown: withDefault(numberBetween(0, 10), 0),
  sharedAbove: withDefault(numberBetween(0, 0.99), 0),
  /** Under `qos: none`, the extra time that waking work waits behind other work at full load. */
  wakeSlowdown: withDefault(numberBetween(0, 10), 0),
  /** How the kernel treats best-effort sandboxes. `core-scheduling` includes `sched-idle`. */
  qos: withDefault(Schema.Literal("none", "sched-idle", "core-scheduling"), "sched-idle"),
});
export type CpuCosts = typeof CpuCosts.Type;

const costsNamed = <Name extends string>(name: Name, preset: Preset) =>
  Schema.Struct({
    name: Schema.Literal(name),
    version: Version,
    /** One way: client to placer, placer to node, placer to store, node's report to placer. */
    messageDelay: withDefault(DurationMs, preset.messageDelay),
    storeDelay: withDefault(DurationMs, preset.storeDelay),
    reportDelay: withDefault(DurationMs, preset.reportDelay),
    freshReports: withDefault(Schema.Boolean, preset.freshReports),
    /** The least time between two reports of a node. */
    reportGap: withDefault(DurationMs, "0s"),
    /** What each node's system keeps. */
    reservedCpu: withDefault(CpuMilli, preset.reservedCpu),
    reservedMemoryShare: withDefault(numberBetween(0, 0.9), preset.reservedMemoryShare),
    storageBandwidth: withDefault(BandwidthMiBPerSecond, preset.storageBandwidth),
    networkBandwidth: withDefault(BandwidthMiBPerSecond, preset.networkBandwidth),
    diskBandwidth: withDefault(BandwidthMiBPerSecond, preset.diskBandwidth),
    /** At which one core gives a process new pages. Without it, memory grows at once. */
    faultBandwidth: Schema.optional(BandwidthMiBPerSecond),
    /** How long freed pages can be had again for nothing. */
    pageReuse: withDefault(DurationMs, "0s"),
    layers: withDefault(
      Schema.Struct({
        loading: withDefault(
          Schema.Literal("cached", "on-demand", "full-pull", "tar"),
          preset.loading,
        ),
        /** Of a layer: what a start needs at once, and what a rollout reads. */
        metadataShare: withDefault(Share, 0.002),
        readShare: withDefault(Share, 0.078),
        /** Of what is read: what stays in the page cache while the layer is in use. */
        residentShare: withDefault(Share, preset.residentShare),
        /** On each node, for layers that no sandbox uses now. */
        cache: withDefault(SizeMiB, "500GiB"),
        /** Of one thread that decompresses and unpacks. Without it, that takes no time or CPU. */
        unpackSpeed: Schema.optional(BandwidthMiBPerSecond),
        /** On each node, given an `unpackSpeed`. Docker's default is 3. */
        pullsAtOnce: withDefault(integerBetween(1, 1e6), 3),
      }),
      {},
    ),
    cpu: withDefault(CpuCosts, {}),
    fncall: withDefault(backendCosts(preset.fncall), {}),
    container: withDefault(backendCosts(preset.container), {}),
    microvm: withDefault(backendCosts(preset.microvm), {}),
    vm: withDefault(backendCosts(preset.vm), {}),
  });
/* eslint-enable @typescript-eslint/explicit-function-return-type */

export const Costs = Schema.Union(costsNamed("default", standard), costsNamed("ideal", ideal));
export type Costs = typeof Costs.Type;
export type BackendCosts = Costs["container"];
