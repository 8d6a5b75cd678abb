/** One build's log, within its bounds. */
import { Turns } from "../../../promises.ts";
import { timeOf } from "../wire.ts";
import type { BuildRows, LogEntry } from "./rows.ts";

const maxLines = 10_000;
export const maxLineLength = 1000;

export class BuildLog {
  /** `base`, `finalize`, or a step's number from 1. */
  step = "base";
  private readonly rows: BuildRows;
  private readonly build: string;
  private readonly unsaved: LogEntry[] = [];
  private readonly saves = new Turns();
  private savedLines = 0;
  private outputLines = 0;

  constructor(rows: BuildRows, build: string) {
    this.rows = rows;
    this.build = build;
  }

  say(text: string, level: LogEntry["level"] = "info"): void {
    const message = text.slice(0, maxLineLength);
    this.unsaved.push({ timestamp: timeOf(Date.now()), level, step: this.step, message });
  }

  /** For what a step has printed. */
  pass(line: string): void {
    if (++this.outputLines <= maxLines) this.say(line);
    else if (this.outputLines === maxLines + 1) this.say("[... further output omitted ...]");
  }

  save(): Promise<void> {
    return this.saves.take(async () => {
      const entries = [...this.unsaved];
      await this.rows.addLines(this.build, this.savedLines, entries);
      this.savedLines += this.unsaved.splice(0, entries.length).length;
    });
  }
}
