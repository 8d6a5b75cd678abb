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
