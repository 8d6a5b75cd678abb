/** The notes of many runs, as a few lines. */

const maxNotes = 20;
// Not the digits of a name, such as p99.
const number = /((?<![\w.])\d+(?:,\d{3})*(?:\.\d+)?)/;

function rangeOf(numbers: readonly string[]): string {
  const amountOf = (text: string): number => Number(text.replaceAll(",", ""));
  const sorted = [...new Set(numbers)].sort((a, b) => amountOf(a) - amountOf(b));
  return sorted.length === 1 ? sorted[0]! : `${sorted[0]} to ${sorted.at(-1)}`;
}

/** Notes that differ only in their numbers become one, with the range of each. */
export function mergeNotes(notes: readonly string[]): string[] {
  const variantsByWords = new Map<string, string[][]>();
  for (const note of new Set(notes)) {
    // Words and numbers in turn.
    const parts = note.split(number);
    const words = JSON.stringify(parts.filter((_, at) => at % 2 === 0));
    if (!variantsByWords.has(words)) variantsByWords.set(words, []);
    variantsByWords.get(words)!.push(parts);
  }
  const lines = [...variantsByWords.values()].map((variants) =>
    variants[0]!.map((_, at) => rangeOf(variants.map((parts) => parts[at]!))).join(""),
  );
  if (lines.length <= maxNotes) return lines;
  return [...lines.slice(0, maxNotes), `And ${lines.length - maxNotes} more notes.`];
}
