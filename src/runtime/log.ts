/** A daemon's log, as text or as JSON lines. No line holds a secret, and no event floods it. */
import type { LogDetail } from "./problem.ts";

export type LogFormat = "text" | "json";
type Level = "info" | "warn" | "error";

export interface LogOptions {
  readonly format: LogFormat;
  readonly role: "up" | "gateway" | "edge";
  /** Those that the daemon was given. It knows those that it makes by their look. */
  readonly secrets: readonly (string | undefined)[];
  readonly write: (line: string) => void;
}

const floodWindowMs = 10_000;
// Every edge of a large cluster may join at once.
const linesPerWindow = 200;
const maxTextLength = 8000;
// A shorter one would be found within words.
const minSecretLength = 8;
const hidden = "[secret]";
const madeSecret = /dsec_[\w-]{32,}|e2b_[0-9a-f]{16,}/g;
// Not the word that stands for one in an example.
const passwordInUrl = /(?<=:\/\/[^\s/:@]{0,256}:)(?!PASSWORD@)[^\s/]+(?=@)/g;
const prefixes: Record<Level, string> = { info: "", warn: "warning: ", error: "error: " };

export class Log {
  readonly format: LogFormat;
  private readonly options: LogOptions;
  private readonly secrets: readonly string[];
  /** By event, in the current window. */
  private readonly counts = new Map<string, number>();

  constructor(options: LogOptions) {
    this.options = options;
    this.format = options.format;
    this.secrets = options.secrets.filter(
      (it): it is string => (it?.length ?? 0) >= minSecretLength,
    );
  }

  add(level: Level, message: string, detail: LogDetail): void {
    if (this.counts.size === 0) setTimeout(() => this.endWindow(), floodWindowMs).unref();
    const count = (this.counts.get(detail.event) ?? 0) + 1;
    this.counts.set(detail.event, count);
    if (count <= linesPerWindow) this.write(level, message, detail);
  }

  private endWindow(): void {
    for (const [of, count] of this.counts) {
      const lines = count - linesPerWindow;
      if (lines <= 0) continue;
      this.write("warn", `left out ${lines} lines of ${of}`, { event: "log-flood", of, lines });
    }
    this.counts.clear();
  }

  private clean(text: string): string {
    const safe = this.secrets
      .reduce((rest, secret) => rest.replaceAll(secret, hidden), text)
      .replace(madeSecret, hidden)
      .replace(passwordInUrl, hidden);
    return safe.length > maxTextLength ? `${safe.slice(0, maxTextLength)}...` : safe;
  }

  private write(level: Level, message: string, { event, ...fields }: LogDetail): void {
    const { format, role, write } = this.options;
    const time = new Date().toISOString();
    if (format === "text") {
      // Only a line of the daemon's own begins at the margin, so no name can forge one.
      return write(`${time} ${prefixes[level]}${this.clean(message).replaceAll("\n", "\n  ")}`);
    }
    const head = { time, level, role, event, message };
    const cleaned = (_: string, value: unknown): unknown =>
      typeof value === "string" ? this.clean(value) : value;
    write(JSON.stringify({ ...head, ...fields, ...head }, cleaned));
  }
}
