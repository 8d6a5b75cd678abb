/** Why a sandbox did not complete. */
export const lossCauses = {
  "queue-timeout": "rejected: no room before the queue timeout",
  "queue-full": "rejected: the queue was full",
  quota: "rejected: over its project's quota",
  unplaceable: "rejected: no node could ever hold it",
  unconfirmed: "rejected: the store or the node never answered",
  evicted: "evicted by the pressure ladder",
  "kernel-oom": "killed by the kernel: the node ran out of memory",
  "own-oom": "killed at its own memory limit",
  expired: "ended by a TTL or the pause limit",
  failed: "failed to start",
  preempted: "thrown away by a preempted trainer",
  "node-lost": "lost with its node",
} as const;
export type LossCause = keyof typeof lossCauses;

/** Percentiles are within 0.1%; the mean and the maximum are exact. All zero without samples. */
export interface Distribution {
  readonly mean: number;
  readonly p50: number;
  readonly p90: number;
  readonly p99: number;
  readonly max: number;
}

/** Equally long columns. Point `i` covers `stepSeconds` from `i * stepSeconds`; at most 1,024. */
export interface Timeline {
  readonly stepSeconds: number;
  /** The highest value within each step. */
  readonly concurrent: readonly number[];
  readonly paused: readonly number[];
  readonly waiting: readonly number[];
  readonly peakCreatesPerSecond: readonly number[];
  readonly maxStartLatencySeconds: readonly number[];
  readonly cpuRequestedCores: readonly number[];
  /** What sandboxes would use without contention, so it can pass the capacity. */
  readonly cpuDemandCores: readonly number[];
  readonly memoryRequestedGiB: readonly number[];
  readonly memoryUsedGiB: readonly number[];
  /** Counts within each step. */
  readonly creates: readonly number[];
  /** Only the causes that occurred. */
  readonly losses: Readonly<Partial<Record<LossCause, readonly number[]>>>;
  /** Sandboxes on the emptiest, the median and the fullest own node, at one instant of each step. */
  readonly nodeSandboxesMin: readonly number[];
  readonly nodeSandboxesMedian: readonly number[];
  readonly nodeSandboxesMax: readonly number[];
}

export interface NodeResult {
  readonly pool: string;
  readonly cloud: boolean;
  readonly started: number;
  readonly peakSandboxes: number;
  /** Of the node's physical memory, from 0 to 1. */
  readonly peakMemoryShare: number;
}

export interface ProjectResult {
  readonly project: string;
  readonly requested: number;
  readonly completed: number;
  readonly rejected: number;
  readonly peakConcurrent: number;
  readonly meanStartLatencySeconds: number;
}

export interface SloCheck {
  readonly name: string;
  readonly limit: number;
  readonly measured: number;
  readonly met: boolean;
}

/** What `dsec sim --json` prints. Every figure but `wallSeconds` and `peakRssMiB` is simulated. */
export interface SimulationResult {
  readonly formatVersion: 1;
  readonly scenario: {
    readonly name: string;
    readonly seed: number;
    readonly detail: "phases" | "calls";
    /** Own nodes and their totals; cloud nodes are apart. */
    readonly nodes: number;
    readonly cloudNodes: number;
    readonly cpuCores: number;
    readonly memoryGiB: number;
    readonly placers: number;
    /** One line each, for people. */
    readonly workload: string;
    readonly placement: string;
    readonly overcommit: string;
  };
  /** `requested` = `completed` + `rejected` + `killed` + `lost`. */
  readonly sandboxes: {
    readonly requested: number;
    /** Became ready. */
    readonly started: number;
    readonly completed: number;
    readonly rejected: number;
    /** Ended early on a working node; `losses` has the causes. */
    readonly killed: number;
    readonly lost: number;
  };
  readonly losses: Readonly<Record<LossCause, number>>;
  /** `evicted`, `kernel-oom` and `failed`, over all that were requested. */
  readonly platformKillShare: number;
  /** Sandboxes between ready and ended, paused ones included. */
  readonly peakConcurrent: number;
  /** After the first request. */
  readonly peakConcurrentAtSeconds: number;
  readonly meanConcurrent: number;
  /** Sandboxes that became ready in the best whole second. */
  readonly peakCreatesPerSecond: number;
  /** Ready to ended, of every sandbox that started. */
  readonly lifetimeSeconds: Distribution;
  /** Requested to ready. */
  readonly startLatencySeconds: Distribution;
  /** A completed sandbox's lifetime, less the time its trainer was away, over its duration. */
  readonly slowdown: Distribution;
  readonly slowdownByQos: {
    readonly latencySensitive: Distribution;
    readonly bestEffort: Distribution;
  };
  /** The first request to the last sandbox's end. */
  readonly finishSeconds: number;
  /** A job's first request to its last sandbox's end. */
  readonly jobCompletionSeconds: Distribution;
  readonly jobs: number;
  readonly resources: {
    readonly peakCpuRequestedCores: number;
    readonly peakCpuDemandCores: number;
    readonly peakMemoryRequestedGiB: number;
    readonly peakMemoryUsedGiB: number;
    readonly meanMemoryUsedGiB: number;
    /** Integrated over the whole run. */
    readonly memoryUsedGiBHours: number;
    readonly peakDiskRequestedGiB: number;
    /** Layers and sandboxes' own writes, on all nodes. Pauses are left out. */
    readonly diskWrittenGiB: number;
    readonly peakGpusRequested: number;
  };
  readonly placement: {
    readonly offers: number;
    readonly refusals: number;
    /** The most sandboxes requested and not yet ready. */
    readonly peakWaiting: number;
    readonly cloudStarts: number;
    /** Time for which each cloud node held any ready sandbox, summed. */
    readonly cloudNodeHours: number;
    readonly cloudSandboxHours: number;
    /** Sandboxes on the fullest own node over those on the mean one, each summed over time. */
    readonly imbalance: number;
    /** Of the unplaceable: those that no node could hold alone, so that more nodes cannot help. */
    readonly unsuited: number;
  };
  readonly pressure: {
    readonly reclaims: number;
    readonly reclaimedGiB: number;
    readonly pauses: number;
    readonly resumes: number;
  };
  readonly layers: {
    readonly fetchedGiB: number;
    readonly diskWrittenGiB: number;
    /** Of layer mounts, from 0 to 1. */
    readonly cacheHitShare: number;
  };
  readonly fncall: { readonly warmStarts: number; readonly coldStarts: number };
  readonly failures: { readonly nodes: number; readonly placers: number };
  readonly trainers: {
    readonly preemptions: number;
    /** From a trainer's return until each paused sandbox runs, or the trainer is preempted again. */
    readonly resumeSeconds: Distribution;
    /** GPU time that trainers spent waiting for a start, for a resume, or repeating lost work. */
    readonly idleGpuHours: {
      readonly start: number;
      readonly resume: number;
      readonly redo: number;
    };
  };
  readonly slo: readonly SloCheck[];
  /** At most 100, the largest first. */
  readonly projects: readonly ProjectResult[];
  /** Assumptions that the input forced, such as a trace without use. */
  readonly notes: readonly string[];
  readonly simulatedSeconds: number;
  readonly events: number;
  readonly wallSeconds: number;
  readonly peakRssMiB: number;
  /** A hash of the core's commands: equal digests mean equal decisions. */
  readonly decisionDigest: string;
  /** `--json` leaves these two out unless `--timeline` is given. */
  readonly timeline: Timeline;
  readonly nodes: readonly NodeResult[];
}
