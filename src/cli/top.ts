import { setTimeout as sleep } from "node:timers/promises";
import type { Overview } from "../sdk/api/overview.ts";
import { Dsec } from "../sdk/client.ts";
import { hasCode } from "../sdk/error.ts";
import { define, jsonFlag, refuse, toggle } from "./definition.ts";
import { printJson } from "./print.ts";
import { duration } from "./sandbox-input.ts";
import { cleanUpOnSignals } from "./signals.ts";
import { topLines } from "./top-text.ts";

// A screen of its own, without a cursor, on which a long line is cut off and does not wrap.
const enterScreen = "\x1b[?1049h\x1b[?25l\x1b[?7l";
const leaveScreen = "\x1b[?7h\x1b[?25h\x1b[?1049l";
const [usualRows, usualColumns] = [24, 80];
const longestPeriodMs = 3_600_000;

const inputs = {
  periodMs: duration("--every", "How often a terminal is refreshed; 2s by default. q quits."),
  once: toggle("--once", "Print it once and whole, as when it is piped."),
  json: jsonFlag,
};

function hasColours(): boolean {
  return process.stdout.isTTY && process.stdout.hasColors();
}

function draw(overview: Overview): void {
  const rows = process.stdout.rows || usualRows;
  const columns = process.stdout.columns || usualColumns;
  const lines = topLines(overview, { rows, columns, hasColours: hasColours() });
  process.stdout.write(`\x1b[H\x1b[2K${lines.join("\r\n\x1b[2K")}\x1b[J`);
}

/** Gives what undoes it. */
function takeTerminal(): () => void {
  const { stdin, stdout } = process;
  const release = (): void => {
    process.off("exit", release);
    stdout.write(leaveScreen);
    if (stdin.isTTY) stdin.setRawMode(false).pause();
  };
  cleanUpOnSignals();
  process.on("exit", release);
  stdout.write(enterScreen);
  if (stdin.isTTY) {
    stdin.setRawMode(true).on("data", (keys: Buffer) => {
      if (["q", "\x03", "\x04"].some((it) => keys.includes(it))) process.exit();
    });
  }
  return release;
}

/** Once it has begun, it outlasts a gateway that is away. */
async function follow(periodMs: number): Promise<never> {
  const dsec = new Dsec({ retryMs: 0 });
  let last = await dsec.overview();
  let shown = last;
  const release = takeTerminal();
  process.stdout.on("resize", () => draw(shown));
  try {
    for (;;) {
      draw(shown);
      await sleep(periodMs);
      try {
        shown = last = await dsec.overview();
      } catch (error) {
        if (!hasCode(error, "unreachable", "unavailable", "busy")) throw error;
        shown = { ...last, notices: [`These figures are old: ${error.message}`] };
      }
    }
  } finally {
    release();
  }
}

export const top = define(inputs, async ({ periodMs = 2000, once, json }) => {
  if (periodMs < 1000 || periodMs > longestPeriodMs) refuse("--every: expected from 1s to 1h");
  if (process.stdout.isTTY && process.env.TERM !== "dumb" && !once && !json) await follow(periodMs);
  const overview = await new Dsec().overview();
  if (json) return printJson(overview);
  const lines = topLines(overview, { rows: Infinity, columns: Infinity, hasColours: hasColours() });
  process.stdout.write(`${lines.join("\n")}\n`);
});
