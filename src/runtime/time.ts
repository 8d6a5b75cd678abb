/** Milliseconds since 1970 that never go back, even when the system's clock does. */
export function nowMs(): number {
  return performance.timeOrigin + performance.now();
}

/** The promise's value, or undefined once `limitMs` has passed. Null sets no limit. */
export async function within<A>(
  limitMs: number | null,
  promise: Promise<A>,
): Promise<A | undefined> {
  if (limitMs === null) return promise;
  let timer: NodeJS.Timeout | undefined;
  const late = new Promise<undefined>((resolve) => {
    timer = setTimeout(resolve, limitMs, undefined);
  });
  try {
    return await Promise.race([promise, late]);
  } finally {
    clearTimeout(timer);
  }
}

/** Runs a task every `periodMs`, never two at once. Returns what stops it. */
export function repeat(
  periodMs: number,
  task: () => Promise<void>,
  onError: (error: unknown) => void,
): () => void {
  let isRunning = false;
  const timer = setInterval(
    () => {
      if (isRunning) return;
      isRunning = true;
      void task()
        .catch(onError)
        .finally(() => (isRunning = false));
    },
    Math.min(periodMs, longestTimerMs),
  );
  return () => clearInterval(timer);
}

/** Node fires a longer timer at once. */
export const longestTimerMs = 2 ** 31 - 1;
