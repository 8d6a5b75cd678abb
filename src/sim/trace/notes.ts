export function formatCount(count: number): string {
  return count.toLocaleString("en-US");
}

/** What a reader assumed or skipped. Repeats are counted, so a long file makes few notes. */
export class Notes {
  private readonly entries = new Map<string, { count: number; firstPlace: string } | undefined>();

  add(note: string): void {
    this.entries.set(note, undefined);
  }

  /** Notes something about one line of a file. */
  count(note: string, path: string, line: number): void {
    const entry = this.entries.get(note);
    if (entry === undefined) this.entries.set(note, { count: 1, firstPlace: `${path}:${line}` });
    else entry.count++;
  }

  list(): string[] {
    return [...this.entries].map(([note, entry]) => {
      if (entry === undefined) return note;
      return entry.count === 1
        ? `${note} (1 line, at ${entry.firstPlace})`
        : `${note} (${formatCount(entry.count)} lines, the first at ${entry.firstPlace})`;
    });
  }
}
