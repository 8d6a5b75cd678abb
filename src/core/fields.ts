/** Schemas for the fields of a configuration, as people write them. */
import * as ParseResult from "effect/ParseResult";
import * as Schema from "effect/Schema";
import {
  parseBandwidthMiBPerSecond,
  parseCpuMilli,
  parseDurationMs,
  parseGpuMilli,
  parseShare,
  parseSizeMiB,
} from "./units.ts";

export type Quantity = Schema.Schema<number, string | number>;

interface QuantityKind {
  /** Completes "expected ...". */
  readonly expected: string;
  readonly parse: (text: string) => number | undefined;
  readonly format: (value: number) => string | number;
}

function quantity({ expected, parse, format }: QuantityKind): Quantity {
  const written = Schema.Union(Schema.String, Schema.Number).annotations({
    description: expected,
  });
  return Schema.transformOrFail(written, Schema.Number, {
    decode: (input, _, ast) => {
      const value = parse(String(input));
      if (value !== undefined) return ParseResult.succeed(value);
      const got = typeof input === "number" ? input : JSON.stringify(input.slice(0, 60));
      return ParseResult.fail(new ParseResult.Type(ast, input, `expected ${expected}, got ${got}`));
    },
    encode: (value) => ParseResult.succeed(format(value)),
  });
}

function within(
  parse: QuantityKind["parse"],
  min: number,
  max: number,
): (text: string) => number | undefined {
  return (text) => {
    const value = parse(text);
    return value !== undefined && value >= min && value <= max ? value : undefined;
  };
}

function rounded(parse: QuantityKind["parse"], round: (value: number) => number): typeof parse {
  return (text) => {
    const value = parse(text);
    return value === undefined ? undefined : round(value);
  };
}

const tenYearsMs = 3650 * 86_400_000;

export const DurationMs = quantity({
  expected: "a duration such as 500ms, 30s or 2h, up to 3650d",
  parse: within(parseDurationMs, 0, tenYearsMs),
  format: (ms) => `${ms}ms`,
});

export const PeriodMs = quantity({
  expected: "a duration such as 30s or 2h, from 10ms to 3650d",
  parse: within(parseDurationMs, 10, tenYearsMs),
  format: (ms) => `${ms}ms`,
});

export const SizeMiB = quantity({
  expected: "a size such as 512MiB or 4GiB, up to 1024PiB",
  parse: within(rounded(parseSizeMiB, Math.ceil), 0, 2 ** 40),
  format: (mib) => `${mib}MiB`,
});

export const BandwidthMiBPerSecond = quantity({
  expected: "a rate above zero, such as 500MiB/s, 3GiB/s or 25Gbit/s",
  parse: within(parseBandwidthMiBPerSecond, 1e-3, 2 ** 50),
  format: (mib) => `${mib}MiB/s`,
});

export const CpuMilli = quantity({
  expected: "cores such as 4, 0.5 or 500m, up to a billion",
  parse: within(rounded(parseCpuMilli, Math.round), 0, 1e12),
  format: (milli) => milli / 1000,
});

export const GpuMilli = quantity({
  expected: "GPUs such as 8 or 0.5, up to a million",
  parse: within(rounded(parseGpuMilli, Math.round), 0, 1e9),
  format: (milli) => milli / 1000,
});

export const Share = quantity({
  expected: "a share from 0 to 1, such as 0.8 or 80%",
  parse: within(parseShare, 0, 1),
  format: (share) => share,
});

function parseSigned(text: string): number | undefined {
  const negative = /^[-−][\d.]/.test(text.trim());
  const value = parseShare(negative ? text.trim().slice(1) : text);
  return negative && value !== undefined ? 0 - value : value;
}

export function numberBetween(min: number, max: number): Quantity {
  return quantity({
    expected: `a number from ${min} to ${max}`,
    parse: within(parseSigned, min, max),
    format: (value) => value,
  });
}

export function integerBetween(min: number, max: number): Quantity {
  const parse = within(parseSigned, min, max);
  return quantity({
    expected: `a whole number from ${min} to ${max}`,
    parse: (text) =>
      Number.isInteger(parse(text)) && !text.includes("%") ? parse(text) : undefined,
    format: (value) => value,
  });
}

export function aboveZero(field: Quantity): Quantity {
  return field.pipe(Schema.filter((value) => value > 0 || "expected more than zero"));
}

/** Annotates a field with its default as written, so that an override can change a part of it. */
export const writtenDefaultId: unique symbol = Symbol.for("dsec/writtenDefault");

/** A field that may be left out. The default is written as a user would write it. */
export function withDefault<A, I>(
  schema: Schema.Schema<A, I>,
  written: NoInfer<I>,
): Schema.optionalWith<Schema.Schema<A, I>, { default: () => A }> {
  const decodeDefault = (): A => Schema.decodeSync(schema)(written);
  return Schema.optionalWith(schema, { default: decodeDefault }).annotations({
    [writtenDefaultId]: written,
  });
}
