/** What differs between the two searches: the node, the request, and how a curve is played. */
import { type Curve, meanOf, request, type Span } from "./curves.ts";
import type { NodeShape } from "./node.ts";
import type { Step } from "./player.ts";

export interface Resource {
  readonly description: string;
  readonly target: number;
  readonly node: NodeShape;
  /** A sandbox's limit on CPU, in real cores. */
  readonly cpu: number;
  /** How many sandboxes' requests fill the node. */
  readonly requestsPerNode: number;
  /** The overcommit at which these curves' mean use fills the node. */
  ceilingOf(curves: readonly Curve[]): number;
  stepOf(span: Span): Step;
  /** The share of the node that was in use between two readings. */
  shareOf(cores: number, memoryMiB: number): number;
}

const headroomMiB = 512;

/** The daemon's own defaults, with their times compressed as the curves' are. */
function policyAt(speed: number): string[] {
  return [
    `policy.protocol.samplePeriod=${Math.round(5000 / speed)}ms`,
    `policy.warmUp.period=${Math.round(30_000 / speed)}ms`,
    `policy.pressure.minIdle=${Math.round(2000 / speed)}ms`,
  ];
}

/** `nodeMiB` is the kernel's limit, with the headroom and the agents within it. */
export function memoryResource(nodeMiB: number, speed: number, set: readonly string[]): Resource {
  const size = [`node.memory=${nodeMiB - headroomMiB}MiB`, `node.headroom=${headroomMiB}MiB`];
  return {
    description: `Memory, on a node of ${nodeMiB} MiB`,
    target: 10,
    // No CPU work is played, so the node may declare the cores that one request needs.
    node: {
      set: [...size, `node.cpu=${request.cores}`, ...policyAt(speed), ...set],
      isOneCore: false,
    },
    cpu: request.cores,
    requestsPerNode: nodeMiB / request.memoryMiB,
    ceilingOf: (curves) => request.memoryMiB / meanOf(curves, "memoryMiB"),
    stepOf: ({ memoryMiB, seconds }) => ({
      memoryMiB,
      workMs: 0,
      busyMs: 0,
      waitMs: (1000 * seconds) / speed,
    }),
    shareOf: (_, memoryMiB) => memoryMiB / nodeMiB,
  };
}

/** One real core stands for `cores`: the node, the requests and the work are all divided by that. */
export function cpuResource(cores: number, speed: number, set: readonly string[]): Resource {
  const unbound = "policy.overcommit.memory={name: static, ratio: 10000}";
  return {
    description: `CPU, on one real core that stands for ${cores}`,
    target: 25,
    node: { set: ["node.cpu=1", unbound, ...policyAt(speed), ...set], isOneCore: true },
    cpu: request.cores / cores,
    requestsPerNode: cores / request.cores,
    ceilingOf: (curves) => (1000 * request.cores) / meanOf(curves, "cpuMilli"),
    stepOf({ cpuMilli, seconds }) {
      const [spanMs, used] = [(1000 * seconds) / speed, cpuMilli / 1000];
      // Up to one core it is one thread that works and then waits. Above the request it takes longer.
      const busyMs = spanMs * Math.max(Math.min(1, used), used / request.cores);
      const waitMs = Math.max(0, spanMs - busyMs);
      return { memoryMiB: 0, workMs: (spanMs * used) / cores, busyMs, waitMs };
    },
    shareOf: (realCores) => realCores,
  };
}
