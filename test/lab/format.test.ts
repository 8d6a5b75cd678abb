import { expect, test } from "vitest";
import {
  formatDuration,
  formatElapsed,
  formatNumber,
  formatShare,
  formatSize,
} from "../../src/lab/format.ts";

test.each([
  [0, "0"],
  [0.000012345, "0.0000123"],
  [12.345, "12.3"],
  [99.99, "100"],
  [3_012_345.6, "3,012,346"],
])("the number %d reads %s", (value, text) => expect(formatNumber(value)).toBe(text));

test.each([
  [0, 0, "0%"],
  [1, 3_000_000, "<0.01%"],
  [2_999_999, 3_000_000, ">99.99%"],
  [9996, 10_000, "99.96%"],
  [1, 3, "33.3%"],
  [7, 7, "100%"],
  [123, 10, "1,230%"],
])("%d of %d reads %s", (part, whole, text) => expect(formatShare(part, whole)).toBe(text));

test.each([
  [0, "0 s", "0"],
  [0.1 + 0.2, "300 ms", "0.3s"],
  [90, "90 s", "1m 30s"],
  [1044, "17.4 min", "17m 24s"],
  [86_400, "24 h", "1d"],
  [90 * 86_400 + 60, "90 days", "90d 1m"],
])("%d seconds last %s and end at %s", (seconds, duration, elapsed) => {
  expect([formatDuration(seconds), formatElapsed(seconds)]).toEqual([duration, elapsed]);
});

test.each([
  [0, "0 GiB"],
  [0.5, "512 MiB"],
  [1536, "1.5 TiB"],
  [2 ** 21, "2 PiB"],
])("%d GiB reads %s", (sizeGiB, text) => expect(formatSize(sizeGiB)).toBe(text));
