/** An edge: one node's controller, drivers and journal, behind its links to the gateways. */
import * as Effect from "effect/Effect";
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { attemptInput } from "../../core/errors.ts";
import type { NodeSpec } from "../../core/model.ts";
import type { DriverName } from "../../sdk/api/sandboxes.ts";
import { NodeMemory } from "../backends/cgroups/node-memory.ts";
import { openRootCache } from "../images/root-cache.ts";
import type { Stores } from "../layers/types.ts";
import { parseId } from "../link/ids.ts";
import type { Handlers } from "../link/link.ts";
import { type edgeCalls, nodeLabel } from "../link/messages.ts";
import type { MetricSource } from "../metrics.ts";
import { openNetwork } from "../network/open.ts";
import type { NetworkContext } from "../network/types.ts";
import { every, type Opened, opened, type Surroundings } from "../resources.ts";
import { nowMs, within } from "../time.ts";
import { beatMs } from "./agent-line.ts";
import { kernelLimitsOf, measureCapacity, nodeSpecOf } from "./capacity.ts";
import { isDiskFull } from "./disk.ts";
import { openDrivers } from "./drivers.ts";
import { keepCauses } from "./explaining.ts";
import type { Home } from "./home.ts";
import { imageRequests, UsedRoots } from "./images.ts";
import { fileRequests } from "./file-requests.ts";
import { jobRequests } from "./job-requests.ts";
import { faultsWithoutDevices, layerLister, openDevicesIfWanted } from "./layers.ts";
import { machineRequests } from "./machine-requests.ts";
import { edgeMetrics } from "./monitor/gauges.ts";
import { EdgeMeter } from "./monitor/meter.ts";
import { summaryRequests } from "./monitor/summary.ts";
import { LiveNode } from "./node.ts";
import { openEdgeCore } from "./policy.ts";
import { recover } from "./recovery.ts";
import { insideRequests } from "./requests.ts";
import { keepSampling } from "./sampling.ts";
import { sandboxRequests } from "./sandbox-requests.ts";
import { Shipper } from "./shipping/shipper.ts";
import { trajectoryRequests } from "./trajectory-requests.ts";

const leavingWaitMs = 10_000;
const shippingWaitMs = 10_000;
const forgetPeriodMs = 60_000;
const leastRootGraceMs = 10 * 60_000;
// More than any run can send in a millisecond, so each run's reports follow the last one's.
const reportsPerMs = 1000;

export interface Edge {
  readonly node: number;
  readonly spec: NodeSpec;
  readonly drivers: readonly DriverName[];
  readonly readsOnDemand: boolean;
  readonly metrics: MetricSource;
  countSandboxes(): number;
  archiveLagMs(): number;
}

function keepWatch(node: LiveNode): void {
  node.dropLapsedReservations();
  for (const sandbox of node.sandboxes.values()) {
    sandbox.inside?.line.checkPulse();
    sandbox.inside?.transfers.closeAbandoned();
    void sandbox.catchUpJournal();
  }
}

function tellOfDrain({ inform }: Surroundings, node: number, isDraining: boolean): void {
  const message = isDraining
    ? `this node takes no sandboxes until dsec node undrain ${node}`
    : "this node takes sandboxes again";
  inform?.(message, { event: isDraining ? "draining" : "undrained", node });
}

/** Done once it has adopted what runs, and has reported. A gateway must have let it in. */
export function startEdge(
  around: Surroundings,
  { folder, journal, uplinks }: Home,
  stores: Stores,
  gateway: NetworkContext["gateway"],
): Opened<Edge> {
  const { config, warn } = around;
  const joined = uplinks.standing!;
  return Effect.gen(function* () {
    const { edgeName, lastSerial } = journal;
    const { live, follower } = yield* openEdgeCore(around, uplinks);
    const capacity = yield* attemptInput(() => measureCapacity(config.node, folder));
    const cache = yield* attemptInput(() => openRootCache(join(folder, "roots"), stores.tars));
    const roots = new UsedRoots(cache, () => leastRootGraceMs + 2 * live.core.settings.pool.window);
    const devices = yield* opened(
      () => openDevicesIfWanted(config.layers, { edgeName, folder, warn }, stores.address),
      (it) => it?.close(),
    );
    yield* every(beatMs, "follow the layer store", warn, () => devices?.readFrom(stores.address));
    const images = { layers: stores.tars, roots, devices };
    const drivers = yield* opened(
      () =>
        openDrivers(around, {
          edgeName,
          folder,
          limits: kernelLimitsOf(capacity),
          warn,
          ...images,
        }),
      (all) => Promise.all(all.map((it) => it.close())),
    );

    let sandboxes: LiveNode["sandboxes"] | undefined = undefined;
    const onDenial: NetworkContext["onDenial"] = (id, event) =>
      void sandboxes?.get(parseId(id).serial)?.trajectory.noteEvent(event);
    const networkFolder = join(folder, "network");
    mkdirSync(networkFolder, { recursive: true });
    const network = yield* opened(
      () =>
        openNetwork({ edgeName, folder: networkFolder, gateway, onDenial, warn }, config.network),
      (it) => it.close(),
    );

    const { node: id, epoch } = joined;
    const labels = { ...config.node.labels, [nodeLabel]: `${id}` };
    const spec = nodeSpecOf(capacity, { ...config.node, labels }, drivers);
    const lastSequence = Math.floor(nowMs()) * reportsPerMs;
    const reporting = { reportsEveryChange: true, alwaysReportsUsage: true, reportsClosure: true };
    const options = { id, epoch, spec, lastSerial, lastSequence, ...reporting };
    const machine = live.keep("node", live.core.node(options));
    const isOpen = (serial: number): boolean => sandboxes?.get(serial)?.isRemoved === false;
    const shipping = { journal, uplinks, objects: stores.objects, isOpen, warn };
    // Before the node, so that it stops after that. A gateway's own edge is lost only with it.
    const shipper = yield* opened(
      () =>
        uplinks.isRemote ? new Shipper({ ...shipping, periodMs: config.cluster.shipPeriod }) : null,
      (it) => it?.stop(shippingWaitMs),
    );
    const node = yield* opened(
      () =>
        new LiveNode({
          machine,
          reservationTtlMs: () => live.core.settings.protocol.reservationTtl,
          policyVersion: () => live.policy.version,
          journal,
          drivers,
          faults: devices ?? faultsWithoutDevices({ edgeName, folder, warn }),
          gateways: uplinks,
          meter: new EdgeMeter(warn, () => uplinks.standing!.epoch),
          readsOnDemand: devices !== null,
          network,
          warn,
          isDiskFull: () => isDiskFull(folder),
        }),
      (it) => within(leavingWaitMs, it.leave()),
    );
    sandboxes = node.sandboxes;
    const explaining = keepCauses(node, machine, live);
    yield* attemptInput(() => recover(node, drivers, epoch));
    yield* attemptInput(async () => shipper?.start());
    const handlers = {
      ...sandboxRequests(node),
      ...insideRequests(node),
      ...fileRequests(node),
      ...explaining,
      ...jobRequests(node),
      ...summaryRequests(node),
      ...trajectoryRequests(node),
      ...imageRequests(node, drivers, roots, devices),
      ...machineRequests(node, stores),
    } satisfies Handlers<typeof edgeCalls>;
    uplinks.serve(
      {
        handlers,
        hear: (notice) => node.hear(notice),
        send(event) {
          if (event._tag === "Drain") tellOfDrain(around, id, event.isDraining);
          node.send(event);
        },
        changePolicy: (order) => void follower.follow(order),
      },
      joined,
    );

    yield* keepSampling(live, warn, node, {
      spec,
      drivers,
      memory: NodeMemory.find(edgeName),
      folder,
      listLayers: layerLister(node, devices),
      onDiskExceeded(sandbox) {
        const reason = `it wrote more than its disk limit of ${sandbox.record.spec.diskMiB} MiB`;
        node.onDeath(sandbox, { outcome: "crashed", reason });
      },
    });
    yield* every(beatMs, "watch the agents", warn, () => keepWatch(node));
    yield* every(
      Math.min(forgetPeriodMs, config.retention.age),
      "drop old records",
      warn,
      async () => {
        const cutLogs = await journal.forgetOld(config.retention, nowMs());
        if (cutLogs > 0) warn(`the journal is full, so ${cutLogs} logs were dropped unshipped`);
      },
    );
    const archiveLagMs = (): number => shipper?.lagMs ?? 0;
    return {
      node: id,
      spec,
      drivers: drivers.map(({ name }) => name),
      readsOnDemand: devices !== null,
      metrics: edgeMetrics(node, uplinks, archiveLagMs),
      countSandboxes: () => node.sandboxes.size,
      archiveLagMs,
    };
  });
}
