/** Output for people. Text that others chose must not be able to drive their terminal. */

const unprintable = /[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu;

export function printable(text: string): string {
  return text.replace(unprintable, (it) =>
    it === "\n" ? "\\n" : `\\u${it.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

/** On stderr. */
export function say(message: string): void {
  const shown = message.replace(/[^\n\t]+/g, printable);
  process.stderr.write(`${shown}\n`);
}

export function printLines(lines: readonly string[]): void {
  process.stdout.write(lines.map((it) => `${printable(it)}\n`).join(""));
}

/** JSON leaves some control characters as they are, and their escapes read back the same. */
export function printJson(value: unknown): void {
  printLines(JSON.stringify(value, null, 2).split("\n"));
}

export function printRows(rows: readonly (readonly string[])[]): void {
  const cells = rows.map((row) => row.map(printable));
  const widths = (cells[0] ?? []).map((_, column) =>
    cells.reduce((width, row) => Math.max(width, row[column]!.length), 0),
  );
  const pad = (cell: string, column: number): string => cell.padEnd(widths[column]!);
  printLines(cells.map((row) => row.map(pad).join("  ").trimEnd()));
}

/** As JSON, or as a table with these columns. */
export function printList<T>(
  items: readonly T[],
  asJson: boolean,
  columns: Readonly<Record<string, (item: T) => string>>,
): void {
  if (asJson) return printJson(items);
  const cellsOf = (item: T): string[] => Object.values(columns).map((cell) => cell(item));
  printRows([Object.keys(columns), ...items.map(cellsOf)]);
}

export function formatTime(epochMs: number): string {
  return new Date(epochMs).toISOString().replace(/\.\d+Z$/, "Z");
}

export function formatPairs(pairs: object): string {
  return Object.entries(pairs)
    .map(([name, value]) => `${name}=${String(value)}`)
    .join(",");
}

/** Resolves when the reader has room for more, and fails if it has left. */
export function passOn(stream: NodeJS.WriteStream, bytes: Uint8Array): Promise<void> {
  return new Promise((resolve, reject) => {
    stream.write(bytes, (error) => (error ? reject(error) : resolve()));
  });
}
