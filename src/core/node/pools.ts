/** Sizes each FnCall pool to its recent peak. Projects never share a pooled container. */
import { memoryPeakMiB } from "./holdings.ts";
import type { Node, NodeState, Pool, Sandbox } from "./state.ts";

export function countPoolUse(node: Node, { spec, abilities }: Sandbox, sign: 1 | -1): void {
  if (!abilities.pool) return;
  const { project, image } = spec;
  const key = JSON.stringify([project, image]);
  let pool = node.state.pools.get(key);
  if (pool === undefined) {
    const { overheadMiB } = abilities;
    const windowEndsAtMs = node.nowMs + node.settings.pool.window;
    pool = {
      project,
      image,
      overheadMiB,
      busy: 0,
      peakBusy: 0,
      lastPeakBusy: 0,
      windowEndsAtMs,
      size: 0,
    };
    node.state.pools.set(key, pool);
  }
  pool.busy += sign;
  pool.peakBusy = Math.max(pool.peakBusy, pool.busy);
}

function sparesThatFit(state: NodeState, { overheadMiB }: Pool): number {
  if (overheadMiB === 0) return Infinity;
  return Math.max(0, Math.floor((state.spec.memoryMiB - memoryPeakMiB(state)) / overheadMiB));
}

export function resizePools(node: Node, underPressure: boolean): void {
  const { state, nowMs } = node;
  if (state.pools.size === 0) return;
  const { window, headroom, maxSize } = node.settings.pool;
  state.poolMiB = 0;
  for (const [key, pool] of state.pools) {
    if (nowMs >= pool.windowEndsAtMs) {
      pool.lastPeakBusy = pool.peakBusy;
      pool.peakBusy = pool.busy;
      pool.windowEndsAtMs = nowMs + window;
    }
    const peakBusy = Math.max(pool.peakBusy, pool.lastPeakBusy);
    const wanted = underPressure ? pool.busy : Math.ceil(peakBusy * (1 + headroom));
    const size = Math.min(maxSize, wanted, pool.busy + sparesThatFit(state, pool));
    if (size !== pool.size) {
      node.emit({
        _tag: "SizePool",
        node: state.id,
        project: pool.project,
        image: pool.image,
        size,
      });
    }
    pool.size = size;
    state.poolMiB += Math.max(0, size - pool.busy) * pool.overheadMiB;
    if (peakBusy === 0) state.pools.delete(key);
  }
}
