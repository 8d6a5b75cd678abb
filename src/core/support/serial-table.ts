/**
 * Items under rising serial numbers, found by `serial % length`. A `Map` does the same job, but
 * rehashes as it churns, and every sandbox passes through three of these.
 */
export interface SerialTable<Item extends Numbered> {
  slots: (Item | null)[];
  size: number;
  lastSerial: number;
}

export interface Numbered {
  readonly serial: number;
}

export function makeTable<Item extends Numbered>(lastSerial = 0): SerialTable<Item> {
  return { slots: emptySlots(16), size: 0, lastSerial };
}

function emptySlots<Item>(length: number): (Item | null)[] {
  return new Array<Item | null>(length).fill(null);
}

/** An unused serial. It skips those whose slot an older item holds, so old items cost no room. */
export function nextSerial(table: SerialTable<Numbered>): number {
  if (table.size * 2 >= table.slots.length) grow(table);
  const mask = table.slots.length - 1;
  do table.lastSerial++;
  while (table.slots[table.lastSerial & mask] !== null);
  return table.lastSerial;
}

function grow(table: SerialTable<Numbered>): void {
  const items = itemsOf(table);
  table.slots = emptySlots(table.slots.length * 2);
  for (const item of items) table.slots[item.serial & (table.slots.length - 1)] = item;
}

/** The serial must be new to the table. */
export function insert<Item extends Numbered>(table: SerialTable<Item>, item: Item): void {
  while (table.slots[item.serial & (table.slots.length - 1)] !== null) grow(table);
  table.slots[item.serial & (table.slots.length - 1)] = item;
  table.size++;
}

export function find<Item extends Numbered>(table: SerialTable<Item>, serial: number): Item | null {
  const item = table.slots[serial & (table.slots.length - 1)] as Item | null;
  return item !== null && item.serial === serial ? item : null;
}

/** The serial must be in the table. */
export function remove(table: SerialTable<Numbered>, serial: number): void {
  table.slots[serial & (table.slots.length - 1)] = null;
  table.size--;
}

/** A copy, so the caller may change the table while it loops. */
export function itemsOf<Item extends Numbered>(table: SerialTable<Item>): Item[] {
  return table.slots.filter((item) => item !== null);
}
