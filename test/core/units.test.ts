import * as Schema from "effect/Schema";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import * as fields from "../../src/core/fields.ts";
import * as units from "../../src/core/units.ts";

describe("parsers", () => {
  test.each([
    ...["4G", "4Gi", "4 GiB", "4gb", " 4096 ", "4,0 GB", "4\u00a0GiB", "4 096"].map(
      (text) => [text, 4096] as const,
    ),
    ["512k", 0.5],
    ["1048576 bytes", 1],
    ["1.5TiB", 1.5 * 2 ** 20],
    ["0,125G", 128],
    ["1,536.5", 1536.5],
    ["3,000,000", 3e6],
    ["3_000_000", 3e6],
    ["1e3", 1000],
  ])("the size %j is %d MiB", (text, mib) => {
    expect(units.parseSizeMiB(text)).toBe(mib);
  });

  test.each(["", "GiB", "-1G", "4 GiBs", "1,536", "1,536GiB", "1.2.3", "1 2", "1e999", "0x10"])(
    "%j is no size",
    (text) => expect(units.parseSizeMiB(text)).toBeUndefined(),
  );

  test.each([
    ["500m", 500],
    [".5", 500],
    ["0,5", 500],
    ["2 vCPUs", 2000],
    ["1.1", 1100],
    ["2G", undefined],
  ])("%j of CPU is %j millicores", (text, milli) => {
    expect(units.parseCpuMilli(text)).toBe(milli);
  });

  test.each([
    ["90", 90_000],
    ["1.5 h", 5_400_000],
    ["1h30m", 5_400_000],
    ["1 minute 30 seconds", 90_000],
    ["1e3ms", 1000],
    ["2D", 172_800_000],
    ["500µs", 0.5],
    ["500μs", 0.5],
    ["1h30", undefined],
    ["1:30", undefined],
    ["-5s", undefined],
    ["", undefined],
  ])("the duration %j is %j ms", (text, ms) => {
    expect(units.parseDurationMs(text)).toBe(ms);
  });

  test.each([
    ["3GiB/s", 3072],
    ["3 GB / sec", 3072],
    ["3GBps", 3072],
    ["500", 500],
    ["8Gbit/s", 1e9 / 2 ** 20],
    ["8 Gbps", 1e9 / 2 ** 20],
    ["8Gb/s", undefined],
    ["3GiB/h", undefined],
  ])("the rate %j is %j MiB a second", (text, mib) => {
    expect(units.parseBandwidthMiBPerSecond(text)).toBe(mib);
  });

  test("one quantity in two units is the very same number", () => {
    fc.assert(
      fc.property(fc.nat(1e6), (count) => {
        expect(units.parseDurationMs(`${count / 1000}s`)).toBe(count);
        expect(units.parseShare(`${count / 10}%`)).toBe(count / 1000);
      }),
      { seed: 1, numRuns: 1000 },
    );
  });
});

describe("fields", () => {
  const { aboveZero, integerBetween, numberBetween } = fields;

  test.each([
    [1, "1k", fields.SizeMiB],
    [333, 0.3333, fields.CpuMilli],
    [8000, "8 GPUs", fields.GpuMilli],
    [0.8, "80%", fields.Share],
    [10, "10ms", fields.PeriodMs],
    [0, 0, fields.DurationMs],
    [3072, "3GiB/s", fields.BandwidthMiBPerSecond],
    [-1.5, "-1,5", numberBetween(-2, 2)],
    [3e6, "3_000_000", integerBetween(1, 1e9)],
  ])("reads %d from %j, and writes it back", (value, written, field) => {
    expect(Schema.decodeSync(field)(written)).toBe(value);
    expect(Schema.decodeSync(field)(Schema.encodeSync(field)(value))).toBe(value);
  });

  test.each([
    ["3651d", 'up to 3650d, got "3651d"', fields.DurationMs],
    [Infinity, "got Infinity", fields.DurationMs],
    ["9ms", "from 10ms", fields.PeriodMs],
    [80, "a share from 0 to 1", fields.Share],
    ["8 cores", "expected GPUs", fields.GpuMilli],
    [0, "above zero", fields.BandwidthMiBPerSecond],
    [1.5, "a whole number from 1 to 9", integerBetween(1, 9)],
    ["800%", "a whole number", integerBetween(1, 9)],
    ["-+1", "a number from -2 to 2", numberBetween(-2, 2)],
    ["0.1m", "more than zero", aboveZero(fields.CpuMilli)],
  ])("refuses %j", (written, message, field) => {
    expect(() => Schema.decodeSync(field)(written)).toThrow(message);
  });

  test("a default is decoded like a written value", () => {
    const inner = Schema.Struct({ memory: fields.withDefault(fields.SizeMiB, "4GiB") });
    const outer = Schema.Struct({ node: fields.withDefault(inner, {}) });
    expect(Schema.decodeSync(outer)({})).toEqual({ node: { memory: 4096 } });
  });
});
