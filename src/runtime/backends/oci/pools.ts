/** Keeps pooled boxes warm for each project and image, as many as the core orders. */
import type { Blueprint, Instance } from "../driver.ts";
import { type Boxes, commandCgroupOf } from "./boxes.ts";
import type { Instances } from "./instance.ts";
import type { Lower } from "./lowers.ts";
import { PooledBox } from "./pooled.ts";

/** How long a pool keeps the boxes of its calls while it waits for its first order. */
const firstOrderTimeoutMs = 60_000;

interface Source {
  /** The identity of `lower`. */
  readonly root: string;
  readonly lower: Lower;
  readonly blueprint: Blueprint;
}

interface Pool {
  readonly key: string;
  /** Busy boxes included. Infinite until the first order. */
  size: number;
  /** What the latest call ran on. Every spare has this root. */
  source: Source | null;
  /** The longest idle first, since it is the likeliest to have its next call prepared. */
  readonly spares: PooledBox[];
  busy: number;
  isGrowing: boolean;
  timer?: NodeJS.Timeout;
}

export class Pools {
  readonly #boxes: Boxes;
  readonly #instances: Instances;
  readonly #warn: (message: string) => void;
  readonly #pools = new Map<string, Pool>();
  readonly #busy = new Set<PooledBox>();
  readonly #startsMs = new WeakMap<PooledBox, number>();
  /** What `close` must wait for. */
  readonly #chores = new Set<Promise<void>>();
  #isClosed = false;

  constructor(boxes: Boxes, instances: Instances, warn: (message: string) => void) {
    this.#boxes = boxes;
    this.#instances = instances;
    this.#warn = warn;
  }

  async start(blueprint: Blueprint, lower: Lower): Promise<Instance> {
    const root = lower.identify();
    const pool = this.#poolOf(blueprint.project, blueprint.image);
    if (pool.source?.root !== root) for (const box of pool.spares.splice(0)) this.#drop(box);
    pool.source = { root, lower, blueprint };
    pool.busy++;
    try {
      const spare = this.#takeSpare(pool, lower);
      // A spare may have died while it waited, which must not fail the call.
      const warm = spare && (await this.#claim(spare, blueprint).catch(() => undefined));
      const box = warm ?? (await this.#claim(await this.#startBox(lower), blueprint));
      return this.#instanceOn(box, pool, root);
    } catch (error) {
      pool.busy--;
      this.#trim(pool);
      throw error;
    }
  }

  /** Takes over a busy box of an earlier daemon. It serves no further call. */
  adopt(blueprint: Blueprint, box: PooledBox): Instance {
    const pool = this.#poolOf(blueprint.project, blueprint.image);
    pool.busy++;
    return this.#instanceOn(box, pool, null);
  }

  resize(project: string, image: string, size: number): void {
    if (this.#isClosed) return;
    const pool = this.#poolOf(project, image);
    clearTimeout(pool.timer);
    pool.size = size;
    this.#trim(pool);
    if (!pool.isGrowing) this.#inBackground(this.#grow(pool));
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    for (const pool of this.#pools.values()) {
      clearTimeout(pool.timer);
      pool.size = 0;
      this.#trim(pool);
    }
    while (this.#chores.size > 0) await Promise.all(this.#chores);
    for (const box of this.#busy) box.detach();
  }

  #poolOf(project: string, image: string): Pool {
    const key = JSON.stringify([project, image]);
    let pool = this.#pools.get(key);
    if (pool === undefined) {
      const size = this.#isClosed ? 0 : Infinity;
      pool = { key, size, source: null, spares: [], busy: 0, isGrowing: false };
      pool.timer = setTimeout(() => this.resize(project, image, 0), firstOrderTimeoutMs).unref();
      this.#pools.set(key, pool);
    }
    return pool;
  }

  async #startBox(lower: Lower): Promise<PooledBox> {
    const startMs = Date.now();
    const box = await lower.use((fields) => PooledBox.start(this.#boxes, fields));
    this.#startsMs.set(box, startMs);
    return box;
  }

  #takeSpare(pool: Pool, lower: Lower): PooledBox | undefined {
    for (let box; (box = pool.spares.shift()); this.#drop(box)) {
      if (lower.hasLastedSince(this.#startsMs.get(box) ?? 0)) return box;
    }
    return undefined;
  }

  async #claim(box: PooledBox, blueprint: Blueprint): Promise<PooledBox> {
    await box.claim(blueprint).catch(async (error: unknown) => {
      await box.remove();
      throw error;
    });
    return box;
  }

  #instanceOn(box: PooledBox, pool: Pool, root: string | null): Instance {
    this.#busy.add(box);
    const isWanted = (): boolean =>
      root === pool.source?.root && pool.busy + pool.spares.length <= pool.size;
    const destroy = async (): Promise<void> => {
      const isReleased =
        isWanted() &&
        (await box.release().then(
          () => true,
          () => false,
        ));
      // Asked again, since an order or another call may have come meanwhile.
      const isKept = isReleased && isWanted();
      if (this.#busy.delete(box)) pool.busy--;
      if (isKept) pool.spares.push(box);
      this.#trim(pool);
      if (!isKept) await box.remove();
    };
    const destroyAsChore = (): Promise<void> => {
      const work = destroy();
      this.#inBackground(work.catch(() => {}));
      return work;
    };
    let isRemoved = false;
    const { name } = box;
    const instance = this.#instances.make(
      name,
      commandCgroupOf(name),
      destroyAsChore,
      root === null,
    );
    return {
      ...instance,
      // By then the box may hold another call.
      jack: () => (isRemoved ? Promise.reject(new Error("the call has ended")) : box.jack()),
      remove() {
        isRemoved = true;
        return instance.remove();
      },
    };
  }

  #trim(pool: Pool): void {
    const room = Math.max(0, pool.size - pool.busy);
    for (const box of pool.spares.splice(room)) this.#drop(box);
    const isOver = pool.size === 0 && pool.busy === 0;
    if (isOver && this.#pools.get(pool.key) === pool) this.#pools.delete(pool.key);
  }

  /** One box at a time, which leaves the CPU to the calls. */
  async #grow(pool: Pool): Promise<void> {
    pool.isGrowing = true;
    try {
      while (pool.source !== null && pool.busy + pool.spares.length < pool.size) {
        const { root, lower, blueprint } = pool.source;
        const box = await this.#startBox(lower);
        await box.prepare(blueprint).catch(async (error: unknown) => {
          await box.remove();
          throw error;
        });
        if (root === pool.source.root) pool.spares.push(box);
        else this.#drop(box);
        this.#trim(pool);
      }
    } finally {
      pool.isGrowing = false;
    }
  }

  #drop(box: PooledBox): void {
    this.#inBackground(box.remove());
  }

  #inBackground(work: Promise<void>): void {
    const chore = work
      .catch((error: Error) => this.#warn(`Could not resize a pool: ${error.message}`))
      .finally(() => this.#chores.delete(chore));
    this.#chores.add(chore);
  }
}
