/** The FnCall containers that the core has ordered kept warm on one node. */
import type { SandboxSpec } from "../../core/model.ts";

interface Pool {
  size: number;
  busy: number;
}

export class WarmPools {
  /** Containers that wait for a call. */
  idle = 0;
  private readonly pools = new Map<string, Pool>();

  resize(key: Pick<SandboxSpec, "project" | "image">, size: number): void {
    this.change(key, (pool) => (pool.size = size));
  }

  /** True if a warm container was free. */
  take(key: SandboxSpec): boolean {
    const idleBefore = this.idle;
    this.change(key, (pool) => pool.busy++);
    return this.idle < idleBefore;
  }

  give(key: SandboxSpec): void {
    this.change(key, (pool) => pool.busy--);
  }

  private change(
    { project, image }: Pick<SandboxSpec, "project" | "image">,
    edit: (pool: Pool) => void,
  ): void {
    const key = `${project.length} ${project}${image}`;
    const pool = this.pools.get(key) ?? { size: 0, busy: 0 };
    this.idle -= Math.max(0, pool.size - pool.busy);
    edit(pool);
    this.idle += Math.max(0, pool.size - pool.busy);
    if (pool.size + pool.busy > 0) this.pools.set(key, pool);
    else this.pools.delete(key);
  }
}
