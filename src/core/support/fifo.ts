/** A first-in, first-out queue as plain data. `Array.shift` is linear on long arrays. */
export interface Fifo<Item> {
  items: (Item | undefined)[];
  head: number;
  size: number;
}

export function makeFifo<Item>(): Fifo<Item> {
  return { items: new Array<Item | undefined>(8).fill(undefined), head: 0, size: 0 };
}

function slotOf(fifo: Fifo<unknown>, position: number): number {
  return (fifo.head + position) & (fifo.items.length - 1);
}

/** The item at a position below `size`; the oldest is at zero. */
export function itemAt<Item>(fifo: Fifo<Item>, position: number): Item {
  return fifo.items[slotOf(fifo, position)] as Item;
}

function makeRoom<Item>(fifo: Fifo<Item>): void {
  const items = new Array<Item | undefined>(fifo.size * 2).fill(undefined);
  for (let position = 0; position < fifo.size; position++) items[position] = itemAt(fifo, position);
  fifo.items = items;
  fifo.head = 0;
}

export function pushBack<Item>(fifo: Fifo<Item>, item: Item): void {
  if (fifo.size === fifo.items.length) makeRoom(fifo);
  fifo.items[slotOf(fifo, fifo.size++)] = item;
}

/** Puts the item at the front, behind the leading items that `staysAhead` accepts. */
export function pushFront<Item>(
  fifo: Fifo<Item>,
  item: Item,
  staysAhead: (other: Item) => boolean,
): void {
  if (fifo.size === fifo.items.length) makeRoom(fifo);
  fifo.head = slotOf(fifo, -1);
  fifo.size++;
  let position = 0;
  for (; position + 1 < fifo.size && staysAhead(itemAt(fifo, position + 1)); position++) {
    fifo.items[slotOf(fifo, position)] = itemAt(fifo, position + 1);
  }
  fifo.items[slotOf(fifo, position)] = item;
}

/** The queue must not be empty. */
export function popFront<Item>(fifo: Fifo<Item>): Item {
  const item = fifo.items[fifo.head] as Item;
  fifo.items[fifo.head] = undefined;
  // A queue that is mostly empty then stays within one cache line.
  fifo.head = --fifo.size === 0 ? 0 : slotOf(fifo, 1);
  return item;
}

/** The queue must not be empty. */
export function popBack<Item>(fifo: Fifo<Item>): Item {
  const item = itemAt(fifo, --fifo.size);
  fifo.items[slotOf(fifo, fifo.size)] = undefined;
  return item;
}

/** Removes the oldest item that matches. It costs only as much as that item is far from the front. */
export function takeFirst<Item>(fifo: Fifo<Item>, matches: (item: Item) => boolean): Item | null {
  let position = 0;
  while (position < fifo.size && !matches(itemAt(fifo, position))) position++;
  if (position === fifo.size) return null;
  const item = itemAt(fifo, position);
  for (; position > 0; position--) fifo.items[slotOf(fifo, position)] = itemAt(fifo, position - 1);
  popFront(fifo);
  return item;
}
