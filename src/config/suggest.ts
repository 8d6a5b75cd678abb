import { distance } from "fastest-levenshtein";

/** A name without its letter case and word style: `Queue-Timeout` and `queueTimeout` fold alike. */
export function foldName(name: string): string {
  return name
    .normalize("NFKC")
    .toLowerCase()
    .replace(/[\s_\p{Pd}\p{Cf}]/gu, "");
}

const minPrefixLength = 3;

function sortedLetters(word: string): string {
  return [...word].sort().join("");
}

/** Edits from one folded name to another, or Infinity if a slip would not explain them. */
function slipCost(word: string, name: string): number {
  const allowed = Math.max(1, Math.floor(Math.max(word.length, name.length) / 3));
  const shorterLength = Math.min(word.length, name.length);
  if (Math.abs(word.length - name.length) <= allowed) {
    const edits = distance(word, name);
    // Two swapped letters are one slip, though they take two edits.
    if (edits === 2 && sortedLetters(word) === sortedLetters(name)) return 1;
    if (edits <= allowed && edits < Math.max(word.length, name.length)) return edits;
  }
  const abbreviates = name.startsWith(word) || word.startsWith(name);
  return abbreviates && shorterLength >= minPrefixLength ? allowed + 1 : Infinity;
}

/** The known name that `word` most likely misspells or abbreviates, if any is near. */
export function closestName(word: string, known: readonly string[]): string | undefined {
  const folded = foldName(word);
  let best: string | undefined;
  let bestCost = Infinity;
  for (const name of known) {
    const cost = slipCost(folded, foldName(name));
    if (cost < bestCost) [best, bestCost] = [name, cost];
  }
  return best;
}
