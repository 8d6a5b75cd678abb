import { forEachAtOnce } from "../sdk/at-once.ts";
import { hasCode } from "../sdk/error.ts";
import { reportFailure } from "./failure.ts";

const removalsAtOnce = 16;

/** As `rm` does, it goes on past a name that it cannot remove. Gives those that it removed. */
export async function removeEach(
  names: readonly string[],
  remove: (name: string) => Promise<unknown>,
): Promise<string[]> {
  const removed = new Set(names);
  await forEachAtOnce([...removed], removalsAtOnce, (name) =>
    remove(name).catch((error: unknown) => {
      if (!hasCode(error, "not-found", "conflict", "invalid")) throw error;
      removed.delete(name);
      process.exitCode = reportFailure(error, {});
    }),
  );
  return [...removed];
}
