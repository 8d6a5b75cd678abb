/** Runs `task` on each item, a few at once. After a failure it starts no more, and then throws it. */
export async function forEachAtOnce<T>(
  items: readonly T[],
  width: number,
  task: (item: T, index: number) => Promise<unknown>,
): Promise<void> {
  const errors: unknown[] = [];
  let next = 0;
  const work = async (): Promise<void> => {
    while (next < items.length && errors.length === 0) {
      const index = next++;
      await task(items[index]!, index).catch((error: unknown) => errors.push(error));
    }
  };
  await Promise.all(Array.from({ length: Math.min(width, items.length) }, work));
  if (errors.length > 0) throw errors[0];
}
