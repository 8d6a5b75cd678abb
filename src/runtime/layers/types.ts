/** A volume is a read-only disk that is kept in chunks: an EROFS layer, or the disk of a full VM. */
import type { VolumeInfo } from "../../sdk/api/images.ts";
import type { LayerStore } from "../images/types.ts";
import type { Trusted } from "../link/trust.ts";
import type { ObjectStore } from "./store/objects.ts";

export type DirectAddress =
  | { readonly folder: string }
  | {
      readonly bucket: string;
      readonly prefix: string;
      readonly endpoint?: string | undefined;
      readonly region?: string | undefined;
    };

export interface GatewaysAddress {
  /** The URL of each, as last heard. Their answers keep this fresh. */
  readonly gateways: readonly string[];
  /** Each may lead to any gateway. */
  readonly seeds: readonly string[];
  readonly token: string;
  readonly deployment: string;
  readonly trusted: Trusted;
}

/** Plain data, so that another process can open the same store. It may hold a secret. */
export type StoreAddress = DirectAddress | GatewaysAddress | { readonly database: true };

/** The store is out of reach, or what it gave is missing or damaged. Never the task's doing. */
export class StoreFault extends Error {
  readonly kind: "unreachable" | "missing" | "damaged";

  constructor(kind: StoreFault["kind"], message: string, options?: ErrorOptions) {
    super(message, options);
    this.kind = kind;
  }
}

export interface VolumeReader {
  readonly chunkBytes: number;
  /** One request to the store. Each chunk is checked, and whole: the last is filled with zeros. */
  read(firstChunk: number, count: number, signal?: AbortSignal): Promise<Buffer[]>;
  /** For a copy that was kept elsewhere. */
  matches(chunk: number, bytes: Buffer): boolean;
}

/** Its methods fail with a `StoreFault`, and `add` with an `InputError` for a source's own fault. */
export interface VolumeStore {
  /** `content` gives exactly `bytes`. Publishes the whole volume or nothing. */
  add(content: AsyncIterable<Buffer>, bytes: number): Promise<VolumeInfo>;
  open(volume: VolumeInfo, signal?: AbortSignal): Promise<VolumeReader>;
  has(digest: string): Promise<boolean>;
  remove(digest: string): Promise<void>;
}

export interface Stores {
  /** An edge's changes as it runs. */
  readonly address: StoreAddress;
  /** What the two below keep their objects in. */
  readonly objects: ObjectStore;
  readonly tars: LayerStore;
  readonly volumes: VolumeStore;
  /** A local, private folder for work in progress, which is emptied at start-up. */
  readonly drafts: string;
}

/** A node's volumes as block devices, which are read on demand and outlive the daemon. */
export interface Devices {
  /**
   * Gives `task` the path of a read-only block device for each volume. Its size is the volume's,
   * filled with zeros to a multiple of 2 MiB. All users of a volume share one device, which lasts
   * until `task` is done, and then for as long as anyone has it open or mounted. The paths are links
   * in /proc that last as long as `task`: root can open, stat and mount them, but not bind them.
   * `keepMounted` is for layers that the host mounts, whose page cache then outlasts a sandbox.
   */
  use<A>(
    volumes: readonly VolumeInfo[],
    task: (paths: string[]) => Promise<A>,
    options?: { readonly keepMounted?: boolean },
  ): Promise<A>;
  /**
   * Why a read of one of these failed at or after `sinceMs`, or why the device died that was taken
   * at `takenMs`, which is when the sandbox began to start or resume. Both are of `Date.now`. Cheap.
   */
  faultSince(volumes: readonly VolumeInfo[], sinceMs: number, takenMs?: number): string | null;
  /** The digests of the volumes that have a device, and of those with chunks in the cache. */
  list(): Promise<{ readonly attached: string[]; readonly cached: string[] }>;
  /** Reads from there from now on. Cheap if that is no change. */
  readFrom(address: StoreAddress): void;
  /** Devices that are in use keep working. */
  close(): Promise<void>;
}
