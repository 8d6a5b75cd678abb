import type { FormatName } from "../format-names.ts";
import type { Notes } from "../notes.ts";
import type { TraceRow } from "../row.ts";
import type { TextFile } from "../text-file.ts";

/** What a reader may use and say while it reads one trace. */
export interface Reading {
  readonly notes: Notes;
  /** Opens a side file. It is closed when the reading ends. */
  open(path: string): Promise<TextFile>;
  /** Moves all arrivals so that the earliest is at zero. */
  startAtEarliest(): void;
}

export type Batches = AsyncGenerator<readonly TraceRow[], void>;

export interface Format {
  readonly name: FormatName;
  /** The file to start from when the user names a folder. */
  readonly fileInFolder?: RegExp;
  recognises(file: TextFile): boolean;
  /** Rows in file order, in small batches. */
  read(file: TextFile, reading: Reading): Batches;
}
