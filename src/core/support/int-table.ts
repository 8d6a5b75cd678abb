/**
 * Rows of 32-bit integers by key, under open addressing in one typed array. Nodes hold thousands
 * of layers each, and a `Map` of them costs three cache misses for each that this costs.
 */
export interface IntTable {
  /** A row's first number is its key, which must not be zero: that marks an empty row. */
  rows: Int32Array;
  readonly width: number;
  mask: number;
  size: number;
}

export function makeIntTable(fields: number): IntTable {
  return { rows: new Int32Array(16 * (fields + 1)), width: fields + 1, mask: 15, size: 0 };
}

function homeOf(table: IntTable, key: number): number {
  return (Math.imul(key, 0x9e3779b1) >>> 8) & table.mask;
}

/** Where the key's row starts in `rows`, or the empty row where it belongs. A change moves rows. */
export function rowOf(table: IntTable, key: number): number {
  const { rows, mask, width } = table;
  let index = homeOf(table, key);
  while (rows[index * width] !== key && rows[index * width] !== 0) index = (index + 1) & mask;
  return index * width;
}

function copyRow(table: IntTable, to: number, source: Int32Array, from: number): void {
  for (let field = 0; field < table.width; field++) table.rows[to + field] = source[from + field]!;
}

/** The key must be new. Returns its row, whose fields are zero. */
export function addRow(table: IntTable, key: number): number {
  if (4 * ++table.size > 3 * table.mask) {
    const old = table.rows;
    table.mask = 2 * table.mask + 1;
    table.rows = new Int32Array(2 * old.length);
    for (let from = 0; from < old.length; from += table.width) {
      if (old[from] !== 0) copyRow(table, rowOf(table, old[from]!), old, from);
    }
  }
  const row = rowOf(table, key);
  table.rows[row] = key;
  return row;
}

/** Moves later rows back into the gap, so that searches need no tombstones. */
export function removeRow(table: IntTable, row: number): void {
  const { rows, mask, width } = table;
  let gap = (row / width) | 0;
  for (let index = (gap + 1) & mask; rows[index * width] !== 0; index = (index + 1) & mask) {
    const home = homeOf(table, rows[index * width]!);
    if (((index - home) & mask) < ((index - gap) & mask)) continue;
    copyRow(table, gap * width, rows, index * width);
    gap = index;
  }
  for (let field = 0; field < width; field++) rows[gap * width + field] = 0;
  table.size--;
}
