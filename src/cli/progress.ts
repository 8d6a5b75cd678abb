import { formatDuration, formatNumber } from "../lab/format.ts";

export interface Progress {
  /** Of the whole run, from 0 to 1. */
  readonly share: number;
  readonly simulatedSeconds: number;
  readonly concurrent: number;
  readonly started: number;
}

export interface ProgressBar {
  /** Cheap when nothing is due, and uses no timer, so a busy loop may call it. */
  update(progress: Progress): void;
  /** Erases the bar. Later updates are ignored. */
  finish(): void;
}

export interface StatusLine {
  /** `describe` is called only when a line is due. It gets the room in columns, on a terminal. */
  show(describe: (columns: number | undefined) => string): void;
  erase(): void;
}

const redrawPeriodMs = 100;
const firstPlainLineMs = 2000;
const plainLinePeriodMs = 5000;
const barColumns = 24;
const eraseToEndOfLine = "\x1b[K";

function clampShare(share: number): number {
  return share > 0 ? Math.min(share, 1) : 0;
}

function formatPercent(share: number): string {
  return `${Math.floor(100 * clampShare(share))}%`.padStart(4);
}

/** The most useful first, since a narrow terminal drops the last. */
function listFacts(progress: Progress): string[] {
  return [
    `${formatDuration(progress.simulatedSeconds)} simulated`,
    `${formatNumber(progress.started)} started`,
    `${formatNumber(progress.concurrent)} live`,
  ];
}

function formatBar(progress: Progress, columns: number): string {
  const width = Math.min(barColumns, Math.floor(columns / 5));
  const filled = Math.floor(width * clampShare(progress.share));
  let line = `${formatPercent(progress.share)} ${"█".repeat(filled)}${"░".repeat(width - filled)}`;
  for (const fact of listFacts(progress)) {
    if (line.length + 2 + fact.length > columns) break;
    line += `  ${fact}`;
  }
  return line.slice(0, columns);
}

/** Redrawn in place on a terminal; elsewhere, occasional lines that suit a log. */
export function makeStatusLine(stream: NodeJS.WriteStream): StatusLine {
  const inPlace = stream.isTTY && process.env.TERM !== "dumb";
  let dueMs = performance.now() + (inPlace ? redrawPeriodMs : firstPlainLineMs);
  let isShown = false;
  return {
    show(describe) {
      const nowMs = performance.now();
      if (nowMs < dueMs) return;
      dueMs = nowMs + (inPlace ? redrawPeriodMs : plainLinePeriodMs);
      if (!inPlace) return void stream.write(`${describe(undefined)}\n`);
      // Some terminals wrap as soon as the last column is written, and some report no width.
      stream.write(`\r${describe((stream.columns || 80) - 1)}${eraseToEndOfLine}`);
      isShown = true;
    },
    erase() {
      if (isShown) stream.write(`\r${eraseToEndOfLine}`);
      isShown = false;
    },
  };
}

export function makeProgressBar(stream: NodeJS.WriteStream): ProgressBar {
  const line = makeStatusLine(stream);
  let hasFinished = false;
  return {
    update(progress) {
      if (hasFinished) return;
      line.show((columns) =>
        columns === undefined
          ? `${formatPercent(progress.share)}  ${listFacts(progress).join(", ")}`
          : formatBar(progress, columns),
      );
    },
    finish() {
      line.erase();
      hasFinished = true;
    },
  };
}
