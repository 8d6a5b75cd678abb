/** A binary heap of items by deadline. Items know their place, so one can leave at any time. */
export interface Deadlines<Item extends Scheduled> {
  readonly items: Item[];
  readonly timesMs: number[];
}

export interface Scheduled {
  /** Negative while the item has no deadline. */
  heapIndex: number;
}

export function makeDeadlines<Item extends Scheduled>(): Deadlines<Item> {
  return { items: [], timesMs: [] };
}

export function earliestMs(heap: Deadlines<Scheduled>): number {
  return heap.timesMs.length > 0 ? heap.timesMs[0]! : Infinity;
}

export function deadlineMs(heap: Deadlines<Scheduled>, item: Scheduled): number {
  return item.heapIndex < 0 ? Infinity : heap.timesMs[item.heapIndex]!;
}

export function setDeadline<Item extends Scheduled>(
  heap: Deadlines<Item>,
  item: Item,
  atMs: number,
): void {
  if (item.heapIndex < 0) {
    item.heapIndex = heap.items.push(item) - 1;
    heap.timesMs.push(atMs);
  }
  settle(heap, item.heapIndex, item, atMs);
}

export function clearDeadline(heap: Deadlines<Scheduled>, item: Scheduled): void {
  if (item.heapIndex < 0) return;
  const last = heap.items.pop()!;
  const lastMs = heap.timesMs.pop()!;
  if (last !== item) settle(heap, item.heapIndex, last, lastMs);
  item.heapIndex = -1;
}

/** Moves the hole at `start` up or down until the item belongs in it. */
function settle(heap: Deadlines<Scheduled>, start: number, item: Scheduled, atMs: number): void {
  const { items, timesMs } = heap;
  let hole = start;
  for (;;) {
    let next = (hole - 1) >> 1;
    if (hole === 0 || timesMs[next]! <= atMs) {
      next = 2 * hole + 1;
      if (next + 1 < items.length && timesMs[next + 1]! < timesMs[next]!) next++;
      if (next >= items.length || timesMs[next]! >= atMs) break;
    }
    items[hole] = items[next]!;
    timesMs[hole] = timesMs[next]!;
    items[hole]!.heapIndex = hole;
    hole = next;
  }
  items[hole] = item;
  timesMs[hole] = atMs;
  item.heapIndex = hole;
}
