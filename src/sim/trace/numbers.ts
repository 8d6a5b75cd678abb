/** Numbers in cells: units, limits, decimal commas and thousands separators. */
import { parseCpuMilli, parseDurationMs, parseShare, parseSizeMiB } from "../../core/units.ts";
import { limits } from "./limits.ts";
import { BadValue, quote, unexpected } from "./problems.ts";

export interface Quantity {
  /** Completes "expected ...". */
  readonly expected: string;
  /** What a bare 1 is worth in the result's unit. */
  readonly bare: number;
  readonly parseWithUnit: (text: string) => number | undefined;
  readonly round: (value: number) => number;
  readonly min: number;
  readonly max: number;
}

export function roundToMicroseconds(seconds: number): number {
  return Math.round(seconds * 1e6) / 1e6;
}

function parseSeconds(text: string): number | undefined {
  // Spreadsheets write 1:02:03.5, and pandas "0 days 01:02:03.5".
  const clock = /^(?:(\d+) days?,? )?(\d+):([0-5]\d):([0-5]\d(?:[.,]\d+)?)$/.exec(text);
  if (clock === null) {
    const ms = parseDurationMs(text);
    return ms === undefined ? undefined : ms / 1000;
  }
  const [, days = 0, hours, minutes, seconds = ""] = clock;
  const wholeMinutes = (Number(days) * 24 + Number(hours)) * 60 + Number(minutes);
  return wholeMinutes * 60 + Number(seconds.replace(",", "."));
}

export const seconds: Quantity = {
  expected: "seconds or a duration such as 5m, from 0 to 3650d",
  bare: 1,
  parseWithUnit: parseSeconds,
  round: roundToMicroseconds,
  min: 0,
  max: limits.seconds,
};

export const cpuMilli: Quantity = {
  expected: "cores such as 2, 0.5 or 500m, from 0 to 100000",
  bare: 1000,
  parseWithUnit: parseCpuMilli,
  round: Math.round,
  min: 0,
  max: limits.cpuMilli,
};

export const gpuMilli: Quantity = {
  ...cpuMilli,
  expected: "GPUs such as 1 or 0.5, from 0 to 100000",
  max: limits.gpuMilli,
};

export const memoryMiB: Quantity = {
  expected: "MiB or a size such as 4GiB, from 0 to 64TiB",
  bare: 1,
  parseWithUnit: parseSizeMiB,
  round: Math.ceil,
  min: 0,
  max: limits.memoryMiB,
};

export const diskMiB: Quantity = {
  ...memoryMiB,
  expected: "MiB or a size such as 4GiB, from 0 to 1PiB",
  max: limits.diskMiB,
};

export function numberFrom(min: number, max: number): Quantity {
  const expected = `a number from ${min} to ${max}`;
  return { expected, bare: 1, parseWithUnit: () => undefined, round: (it) => it, min, max };
}

export function integerFrom(min: number, max: number): Quantity {
  const expected = `a whole number from ${min} to ${max}`;
  return { ...numberFrom(min, max), expected, round: (it) => (Number.isInteger(it) ? it : NaN) };
}

export function percentUpTo(max: number): Quantity {
  return { ...numberFrom(0, max), parseWithUnit: (text) => (parseShare(text) ?? NaN) * 100 };
}

const powersOfTen = Array.from({ length: 16 }, (_, exponent) => Number(`1e${exponent}`));

/**
 * Digits with at most one point, or else NaN. Nearly every cell is such, and this is several times
 * as fast as a pattern. It is exact: up to 15 digits and their power of ten are both doubles.
 */
function parsePlain(text: string, mayHavePoint: boolean): number {
  let digits = 0;
  let pointAt = -1;
  for (let at = 0; at < text.length; at++) {
    const code = text.charCodeAt(at);
    if (code >= 48 && code <= 57) digits = digits * 10 + (code - 48);
    else if (code === 46 && pointAt < 0 && at > 0 && mayHavePoint) pointAt = at;
    else return NaN;
  }
  if (text.length === 0) return NaN;
  if (text.length > 15) return Number(text);
  return pointAt < 0 ? digits : digits / powersOfTen[text.length - 1 - pointAt]!;
}

const digitsThenUnit = /^([+-]?[\d.,]+(?:[ '’\u00a0\u202f]\d{3}[\d.,]*)*)(\D.*)?$/;
const eitherWay = /^[+-]?[1-9]\d{0,2}[.,]\d{3}$/;
const grouped = /^([+-]?[1-9]\d{0,2}([., '’\u00a0\u202f])\d{3}(?:\2\d{3})*)(?:(?!\2)[.,](\d+))?$/;
const decimal = /^[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i;
// No quantity is this long, and the patterns stay cheap.
const longestNumberChars = 64;

/** The decimal mark that a cell proves its file to use, if any. */
function decimalMarkOf(cell: string): string | undefined {
  if (cell.length > longestNumberChars) return undefined;
  const [, digits = "", unit = ""] = digitsThenUnit.exec(cell.trim()) ?? [];
  if (eitherWay.test(digits) || !/^\s*[a-z%]*$/i.test(unit)) return undefined;
  const [, whole, separator, fraction] = grouped.exec(digits) ?? [];
  if (whole === undefined) return /^[+-]?\d*([.,])\d+$/.exec(digits)?.[1];
  if (fraction !== undefined) return digits[whole.length];
  return separator === "," ? "." : separator === "." ? "," : undefined;
}

/** How one file writes numbers. It matters only for those like `1,536`, which read both ways. */
export class NumberStyle {
  private readonly provenMarks: ReadonlySet<string>;
  private readonly usualMark: string;
  private readonly isPointDecimal: boolean;

  /** `usualMark` is the decimal mark that programs write with the file's delimiter. */
  constructor(sampleCells: readonly string[], usualMark: "." | ",") {
    this.provenMarks = new Set(sampleCells.map(decimalMarkOf).filter((it) => it !== undefined));
    this.usualMark = usualMark;
    this.isPointDecimal = this.meaningOf(".", false) === "fraction";
  }

  /** Throws `BadValue` unless the text is such a quantity. */
  read(column: string, text: string, quantity: Quantity): number {
    const value = this.tryRead(column, text, quantity);
    if (Number.isNaN(value)) throw unexpected(column, quantity.expected, text);
    return value;
  }

  /** NaN unless the text is such a quantity. */
  tryRead(column: string, text: string, quantity: Quantity): number {
    let value = parsePlain(text, this.isPointDecimal) * quantity.bare;
    if (Number.isNaN(value)) value = this.parseWritten(column, text.trim(), quantity);
    // Adding zero turns -0 into 0.
    return value >= quantity.min && value <= quantity.max ? quantity.round(value) + 0 : NaN;
  }

  private parseWritten(column: string, text: string, quantity: Quantity): number {
    if (text.length > longestNumberChars) return NaN;
    const [, digits, unit = ""] = digitsThenUnit.exec(text) ?? [];
    if (digits === undefined) return NaN;
    const isMiB = quantity.parseWithUnit === parseSizeMiB && quantity.bare <= 1 && unit === "";
    const clean = this.withDecimalPoint(column, digits, isMiB) + unit;
    if (decimal.test(clean)) return Number(clean) * quantity.bare;
    return quantity.parseWithUnit(clean) ?? NaN;
  }

  /** What a lone mark before three digits means. Where the hints disagree, nothing. */
  private meaningOf(mark: string, isMiB: boolean): "fraction" | "thousands" | undefined {
    const { provenMarks, usualMark } = this;
    if (provenMarks.size > 1) return undefined;
    if (provenMarks.has(mark)) return "fraction";
    // Nobody asks for 4.096 MiB, which is a hint as good as the other mark in another cell.
    const suggestsThousands = isMiB || provenMarks.size === 1;
    if (mark === usualMark) return suggestsThousands ? undefined : "fraction";
    return suggestsThousands ? "thousands" : undefined;
  }

  private withDecimalPoint(column: string, digits: string, isMiB: boolean): string {
    if (eitherWay.test(digits)) {
      const mark = digits.at(-4)!;
      const asThousands = digits.replace(mark, "");
      const meaning = this.meaningOf(mark, isMiB);
      if (meaning === "thousands") return asThousands;
      if (meaning === "fraction") return digits.replace(mark, ".");
      const advice = `write ${asThousands} or ${digits}0`;
      throw new BadValue(`${column}: ${quote(digits)} may be thousands or a fraction; ${advice}`);
    }
    const [, whole, , fraction = "0"] = grouped.exec(digits) ?? [];
    if (whole === undefined) return digits.replace(",", ".");
    return `${whole.replace(/[^\d-]/g, "")}.${fraction}`;
  }
}

/** For text that only programs write, where a point is always the decimal mark. */
export const pointStyle = new NumberStyle([], ".");

/** What data tools write for a value that is not there. */
export function isMissing(text: string): boolean {
  return text === "" || /^\s*(|-|na|n\/a|#n\/a|nan|null|none|\\n)\s*$/i.test(text);
}
