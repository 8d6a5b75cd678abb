/**
 * A signal ends Node without its `exit` listeners, which remove half-written files. This runs them,
 * and then dies of the same signal, so that a shell loop stops too.
 */
export function cleanUpOnSignals(): void {
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"] as const) {
    process.once(signal, () => {
      process.once("exit", () => process.kill(process.pid, signal));
      process.exit(1);
    });
  }
}

/** The reason of an `interruption`. */
export class Interrupted extends Error {}

/**
 * Aborts on the first of these signals, so that the work can be undone. The process dies of that
 * signal once it is, or at once of a second one.
 */
export function interruption(
  signals: readonly NodeJS.Signals[] = ["SIGINT", "SIGTERM", "SIGHUP"],
): AbortSignal {
  const controller = new AbortController();
  const onSignal = (signal: NodeJS.Signals): void => {
    for (const it of signals) process.off(it, onSignal);
    process.once("exit", () => process.kill(process.pid, signal));
    controller.abort(new Interrupted());
  };
  for (const signal of signals) process.on(signal, onSignal);
  return controller.signal;
}
