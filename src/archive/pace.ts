import { setImmediate } from "node:timers/promises";

const sliceMs = 5;

/**
 * Small file operations cost several times more through the thread pool, so loops over them are
 * synchronous, and await this function to let the event loop run between slices.
 */
export function makePacer(): () => Promise<void> {
  let dueMs = performance.now() + sliceMs;
  return async () => {
    if (performance.now() < dueMs) return;
    await setImmediate();
    dueMs = performance.now() + sliceMs;
  };
}
