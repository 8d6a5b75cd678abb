/** What the edge asks of a backend. A driver carries out orders, and decides nothing. */
import type { Backend, Outcome } from "../../core/model.ts";
import type { LayerInfo } from "../../sdk/api/images.ts";
import type { DriverName } from "../../sdk/api/sandboxes.ts";
import type { AgentChannel } from "../agent/session.ts";

/** Imported layers, lowest first, or the id of an image that a Docker Engine holds. */
export type Root = { readonly layers: readonly LayerInfo[] } | { readonly engineImage: string };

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
}

export interface Use {
  /** A counter. Only differences mean anything. */
  readonly cpuMs: number;
  /** Without the inactive page cache, which the kernel can drop. */
  readonly memoryMiB: number;
  /** Set by a driver that can only watch the disk, once the sandbox has passed its limit. */
  readonly exceedsDisk?: true;
}

export interface Ending {
  readonly outcome: Outcome;
  readonly reason: string;
}

export interface Instance {
  /** Rejects if the agent is gone. May be called again after a channel has closed. */
  connect(): Promise<AgentChannel>;
  measure(): Promise<Use>;
  /** What its disk takes of the data folder's file system, if it is there. */
  measureDiskMiB?(): Promise<number>;
  /** Why the agent is gone or silent. A platform fault only if no task could have caused it. */
  explainEnd(): Promise<Ending>;
  /** Resolves when no process, mount, cgroup or file of the sandbox is left. May be repeated. */
  remove(): Promise<void>;
}

export interface EngineImage {
  readonly id: string;
  readonly env: Readonly<Record<string, string>>;
  readonly user: string | null;
  readonly cwd: string | null;
}

export interface Driver {
  readonly name: DriverName;
  /** The backends that it serves, each with what a sandbox costs beyond its own memory. */
  readonly backends: Partial<
    Record<Backend, { readonly overheadMiB: number; readonly pool: boolean }>
  >;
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
