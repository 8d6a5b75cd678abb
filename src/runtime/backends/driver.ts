/** What the edge asks of a backend. A driver carries out orders, and decides nothing. */
import type { Backend, Outcome, Qos } from "../../core/model.ts";
import type { DiskInfo, LayerInfo, StackLayer } from "../../sdk/api/images.ts";
import type { DriverName, PauseInfo } from "../../sdk/api/sandboxes.ts";
import type { InputAction } from "../../sdk/api/screen.ts";
import type { AgentChannel } from "../agent/session.ts";

/** Lowest first. `stack` holds the same files as `layers`; an edge that unpacks images names none. */
export interface LayeredRoot {
  readonly layers: readonly LayerInfo[];
  readonly stack?: readonly StackLayer[] | undefined;
  /** No other sandbox will start on it, so a driver keeps no copy. */
  readonly isPassing?: boolean | undefined;
}

/** Or the id of an image that a Docker Engine holds, or a full VM's disk. */
export type Root = LayeredRoot | { readonly engineImage: string } | { readonly disk: DiskInfo };

export interface Blueprint {
  /** The sandbox's id: letters, digits and dashes. */
  readonly id: string;
  readonly backend: Backend;
  readonly project: string;
  /** The image's name, which with the project names a pool. */
  readonly image: string;
  readonly root: Root;
  readonly cpuMilli: number;
  readonly memoryMiB: number;
  readonly diskMiB: number;
  readonly pids: number;
  /** Only in a VM: commands get all of root's powers over its kernel. */
  readonly isPrivileged?: boolean | undefined;
  /** Latency-sensitive if absent. */
  readonly qos?: Qos | undefined;
  /** Absolute paths that not even root may change, beside those that always hold. */
  readonly protect?: readonly string[] | undefined;
}

export interface Use {
  /** A counter. Only differences mean anything. */
  readonly cpuMs: number;
  /** Without the inactive page cache, which the kernel can drop, or the backend's overhead. */
  readonly memoryMiB: number;
  /** The part of `memoryMiB` that `reclaim` would free. */
  readonly coldMiB?: number;
  /** Set by a driver that can only watch the disk, once the sandbox has passed its limit. */
  readonly exceedsDisk?: true;
}

export interface Ending {
  readonly outcome: Outcome;
  readonly reason: string;
}

export interface Screen {
  /** A PNG. */
  capture(): Promise<Uint8Array>;
  /** Checks them all first, and throws a `ProblemError` for one that it cannot do. */
  send(actions: readonly InputAction[]): Promise<void>;
}

/** Where the network plugs in. Nothing in the sandbox may be able to configure that namespace. */
export interface Jack {
  /** The path of a network namespace: a container's own, or the one that a VM's process is in. */
  readonly namespace: string;
  /** In a VM's namespace: the tap that leads to the guest. */
  readonly tap: string | null;
}

/**
 * The edge lets `pause`, `resume`, `reclaim` and `remove` take turns. `packChanges` and the screen
 * are used one at a time while it runs, and `remove` may cut across them.
 */
export interface Instance {
  /** Rejects if the agent is gone. May be called again after a channel has closed. */
  connect(): Promise<AgentChannel>;
  measure(): Promise<Use>;
  /** What its disk takes of the data folder's file system, if it is there. */
  measureDiskMiB?(): Promise<number>;
  /** Its agent is slow to answer. One that shares its sandbox's idle priority gets a turn. */
  prod?(): void;
  /** Why the agent is gone or silent. A platform fault only if no task could have caused it. */
  explainEnd(): Promise<Ending>;
  /** The edge has closed its channel. If it rejects, the sandbox runs on as before. */
  pause?(): Promise<void>;
  /** Someone waits: a pause under way resolves as soon as it stands still, and frees memory later. */
  hurryPause?(): void;
  /** As last measured. Null unless it is paused. */
  describePause?(): PauseInfo | null;
  /** If it rejects while `isPaused` holds, it can be tried again. Otherwise the sandbox ends. */
  resume?(): Promise<void>;
  /** The driver has the last word on this, also for a pause or resume that a crash cut short. */
  isPaused?(): boolean;
  /** Gives cold memory back to the host. */
  reclaim?(): Promise<void>;
  /**
   * Writes to a new file an OCI layer's tar of all that the sandbox has changed in its root, as of
   * one moment. Its processes stand still meanwhile, and run on whatever happens.
   */
  packChanges?(file: string): Promise<void>;
  readonly screen?: Screen;
  /** Asked only while it runs. A resume may give it a new one. */
  jack?(): Promise<Jack>;
  /** Resolves when no process, mount, cgroup or file of the sandbox is left. May be repeated. */
  remove(): Promise<void>;
}

export interface EngineImage {
  readonly id: string;
  readonly env: Readonly<Record<string, string>>;
  readonly user: string | null;
  readonly cwd: string | null;
}

export interface Abilities {
  /** What a sandbox costs beyond its own memory. */
  readonly overheadMiB: number;
  readonly pool: boolean;
  readonly pause?: boolean;
  readonly reclaim?: boolean;
}

export interface Driver {
  readonly name: DriverName;
  readonly backends: Partial<Record<Backend, Abilities>>;
  /** Leaves nothing behind if it rejects. */
  start(blueprint: Blueprint): Promise<Instance>;
  /**
   * Called once, before any start. Returns, by id, those of `wanted` of which anything is left, dead
   * or alive, and removes all else that an earlier run of this edge made, even half-way.
   */
  recover(wanted: readonly Blueprint[]): Promise<Map<string, Instance>>;
  /** Keep this many containers for the calls of one project and image, busy ones included. */
  sizePool?(project: string, image: string, size: number): void;
  /** Memory that it holds outside every sandbox's limit, such as its agents' buffers. */
  measureOwnMiB?(): number;
  findImage?(name: string): Promise<EngineImage | null>;
  /** Lets go. Sandboxes keep running; spare containers and empty cgroups are removed. */
  close(): Promise<void>;
}

/** What any driver is opened with. */
export interface DriverContext {
  /** Eight hexadecimal digits that tell this edge's cgroups and containers from any other's. */
  readonly edgeName: string;
  /** The driver's own folder, which exists. Its path may be long, and hold any character. */
  readonly folder: string;
  /** For all sandboxes together. */
  readonly limits: { readonly memoryMiB: number; readonly pids: number };
  readonly warn: (message: string) => void;
}

/** Whether a driver can work on this machine, for `dsec up` and `dsec doctor`. */
export interface Finding {
  readonly subject: string;
  readonly ok: boolean;
  /** What was found, or what is missing. */
  readonly detail: string;
  /** How to mend it. */
  readonly remedy?: string;
}
