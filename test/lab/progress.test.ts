import { stripVTControlCharacters } from "node:util";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { makeProgressBar } from "../../src/cli/progress.ts";

const halfway = { share: 0.5, simulatedSeconds: 43_200, concurrent: 380_000, started: 1_500_000 };

beforeEach(() => {
  vi.useFakeTimers({ toFake: ["performance"] });
  vi.stubEnv("TERM", "xterm");
});
afterEach(() => {
  vi.useRealTimers();
  vi.unstubAllEnvs();
});

/** What a bar writes when it is updated every 10 ms of a fake clock, and then finished. */
function writesOver(runMs: number, traits: object, progress = halfway): string[] {
  const writes: string[] = [];
  const stream = { ...traits, write: (text: string) => writes.push(text) };
  const bar = makeProgressBar(stream as unknown as NodeJS.WriteStream);
  for (let elapsedMs = 0; elapsedMs < runMs; elapsedMs += 10) {
    vi.advanceTimersByTime(10);
    bar.update(progress);
  }
  bar.finish();
  return writes;
}

test("a terminal is redrawn ten times a second, and left clean", () => {
  const bar = "\r 50% ████████░░░░░░░░  12 h simulated  1,500,000 started  380,000 live\x1b[K";
  const writes = writesOver(1000, { isTTY: true, columns: 81 });
  expect(writes).toEqual([...Array(10).fill(bar), "\r\x1b[K"]);
});

test("the bar never reaches the last column", () => {
  for (let columns = 1; columns <= 120; columns++) {
    const [bar] = writesOver(100, { isTTY: true, columns });
    expect(stripVTControlCharacters(bar).replace("\r", "").length).toBeLessThan(columns);
  }
});

test.each([
  [NaN, "  0%"],
  [-1, "  0%"],
  [0.999, " 99%"],
  [1.2, "100%"],
])("a share of %d shows as %s", (share, text) => {
  const [bar] = writesOver(100, { isTTY: true, columns: 0 }, { ...halfway, share });
  expect(bar.slice(1, 5)).toBe(text);
});

test("a log gets nothing from a short run, and a line every five seconds from a long one", () => {
  const line = " 50%  12 h simulated, 1,500,000 started, 380,000 live\n";
  expect(writesOver(1990, {})).toEqual([]);
  expect(writesOver(12_000, {})).toEqual([line, line, line]);
});

test("a dumb terminal is treated as a log", () => {
  vi.stubEnv("TERM", "dumb");
  expect(writesOver(3000, { isTTY: true, columns: 80 })).toEqual(writesOver(3000, {}));
});
