/** How an edge that has joined reaches the layer store: by itself if it can, or else through gateways. */
import * as Effect from "effect/Effect";
import { refuse } from "../../archive/errors.ts";
import { attemptInput, InputError } from "../../core/errors.ts";
import { type Choice, ChosenStore } from "../layers/store/chosen-store.ts";
import { GatewayStore } from "../layers/store/gateway-store.ts";
import type { ObjectStore } from "../layers/store/objects.ts";
import { emptyPrivateFolder, nameOf, objectsAt, storesOn } from "../layers/store/open.ts";
import { ownerOf } from "../layers/store/owner.ts";
import type { DirectAddress, GatewaysAddress, StoreAddress, Stores } from "../layers/types.ts";
import { messageOf, type Warn } from "../problem.ts";
import { every, type Opened } from "../resources.ts";
import { within } from "../time.ts";

const firstLookMs = 3000;
const lookPeriodMs = 60_000;

export interface EdgeStoreOptions {
  /** This edge's `layers.store`, or else the gateways' if they have named one. */
  readonly direct: DirectAddress | null;
  readonly isOwn: boolean;
  /** As they are known now. */
  readonly gateways: () => GatewaysAddress;
  readonly drafts: string;
  readonly warn: Warn;
}

export interface EdgeStores extends Stores {
  /** For the operator. */
  describe(): string;
}

class Ways implements Choice {
  private readonly options: EdgeStoreOptions;
  private relayed: { readonly urls: string; readonly store: ObjectStore } | null = null;
  private candidate: ObjectStore | null = null;
  private readonly direct: Partial<Record<"read" | "write", ObjectStore>> = {};
  private hindrance = "it does not answer";
  private looking: Promise<void> | null = null;

  constructor(options: EdgeStoreOptions) {
    this.options = options;
  }

  get address(): StoreAddress {
    return this.direct.read ? this.options.direct! : this.options.gateways();
  }

  choose(use: "read" | "write"): ObjectStore {
    return this.direct[use] ?? this.throughGateways();
  }

  placeOf(key: string): string {
    return this.choose("read").placeOf(key);
  }

  describe(): string {
    const { direct } = this.options;
    if (direct === null) return "through the gateways";
    if (this.direct.write) return nameOf(direct);
    if (this.direct.read) return `${nameOf(direct)}, but written through the gateways`;
    return `through the gateways, and not ${nameOf(direct)}: ${this.hindrance}`;
  }

  /** One at a time, as a file system that hangs keeps a thread for each call. */
  look(): Promise<void> {
    return (this.looking ??= this.tryDirect().finally(() => (this.looking = null)));
  }

  private async tryDirect(): Promise<void> {
    const { direct, isOwn, drafts, gateways } = this.options;
    if (direct === null || this.direct.write) return;
    const store = (this.candidate ??= await objectsAt(direct, drafts));
    try {
      const owner = await ownerOf(store);
      if (owner !== gateways().deployment) {
        this.hindrance = owner === null ? "it is not this cluster's" : "it is another cluster's";
        if (isOwn && owner !== null) refuse(`layers.store: ${nameOf(direct)} is another cluster's`);
        return;
      }
      this.direct.read = store;
      await store.check();
      this.direct.write = store;
    } catch (error) {
      if (error instanceof InputError && !this.direct.read) throw error;
      this.hindrance = messageOf(error);
    }
  }

  private throughGateways(): ObjectStore {
    const address = this.options.gateways();
    const urls = address.gateways.join();
    if (this.relayed?.urls !== urls) {
      this.relayed = { urls, store: new GatewayStore(address, this.options.drafts) };
    }
    return this.relayed.store;
  }
}

/** It waits little for a store that is out of reach, and turns to that once it answers. */
export function openEdgeStores(options: EdgeStoreOptions): Opened<EdgeStores> {
  const { drafts, warn } = options;
  const ways = new Ways(options);
  return Effect.gen(function* () {
    yield* attemptInput(() => emptyPrivateFolder(drafts));
    yield* attemptInput(() => within(firstLookMs, ways.look()));
    let said = ways.describe();
    yield* every(lookPeriodMs, "use the layer store directly", warn, async () => {
      await ways.look();
      const now = ways.describe();
      if (now !== said && !("gateways" in ways.address)) warn(`the layer store is now ${now}`);
      said = now;
    });
    return {
      ...storesOn(new ChosenStore(ways), ways.address, drafts),
      get address() {
        return ways.address;
      },
      describe: () => ways.describe(),
    };
  });
}
