/** The `arrival` column: seconds from the start, epoch numbers or timestamps. */
import { limits } from "./limits.ts";
import { type NumberStyle, type Quantity, roundToMicroseconds, seconds } from "./numbers.ts";
import { BadValue, quote, unexpected } from "./problems.ts";

const expected =
  "seconds from 0 to 3650d, a Unix time, or a timestamp such as 2025-01-31T09:30:00Z";

const relative = "time from the start";

// 2000 to 2100. The ranges overlap neither each other nor the longest trace.
const [firstEpochSeconds, lastEpochSeconds] = [946_684_800, 4_102_444_800];
const epochUnits = [
  { kind: "Unix time in seconds", perSecond: 1 },
  { kind: "Unix time in milliseconds", perSecond: 1e3 },
  { kind: "Unix time in microseconds", perSecond: 1e6 },
  { kind: "Unix time in nanoseconds", perSecond: 1e9 },
];

// 2015 to 2040, as a spreadsheet saves a date whose cell has no date format.
const [firstSerialDate, lastSerialDate] = [42_005, 51_136];

const timestamp = new RegExp(
  String.raw`^(\d{1,4})([-/.])(\d\d?)\2(\d{1,4})` +
    String.raw`(?:(?:T|,? +)(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)? ?([AP]M)?` +
    String.raw` ?(Z|UTC|GMT|([+-])(\d\d)(?::?([0-5]\d))?(?: UTC)?)?)?$`,
  "i",
);

const months =
  "january february march april may june july august september october november december".split(
    " ",
  );
const namedMonth = /^(?:(\d\d?)[ -]([a-z]{3,9})[ -]|([a-z]{3,9}) (\d\d?),? )(\d{4}|\d\d)(?![\d:])/i;

/** `14-Mar-26 9:00` and `March 14, 2026` with the year first. Other text stays as it is. */
function withMonthAsNumber(text: string): string {
  const [date, dayBefore, nameAfter, nameBefore, dayAfter, year = ""] = namedMonth.exec(text) ?? [];
  if (date === undefined) return text;
  const name = (nameAfter ?? nameBefore)!.toLowerCase();
  const month = months.findIndex((it) => it.startsWith(name)) + 1;
  return `${year.padStart(4, "20")}-${month}-${dayBefore ?? dayAfter}${text.slice(date.length)}`;
}

function dayStartSeconds(year: number, month: number, day: number): number {
  const date = new Date(Date.UTC(year, month - 1, day));
  const exists = year >= 1900 && date.getUTCMonth() === month - 1 && date.getUTCDate() === day;
  return exists ? date.getTime() / 1000 : NaN;
}

/** Dates of one file. Whether `03/04/2025` is in March shows only from the dates around it. */
class Dates {
  private isDayFirst: boolean | undefined;
  private undecidedDate: string | undefined;

  learnOrder(parts: RegExpExecArray): void {
    const [, first = "", separator, middle = ""] = parts;
    if (first.length > 2 || this.undecidedDate !== undefined) return;
    // Dots always put the day first.
    if (separator === "." || +first > 12) this.isDayFirst ??= true;
    else if (+middle > 12) this.isDayFirst ??= false;
  }

  /** NaN for a date that does not exist. */
  startSeconds(parts: RegExpExecArray): number {
    const [text, first = "", separator, middle = "", last = ""] = parts;
    if (first.length === 4) return dayStartSeconds(+first, +middle, +last);
    if (last.length % 2 !== 0) return NaN;
    const advice = "write the year first, as in 2025-01-31 09:30:00";
    // Excel saves 1/31/25 in America. A first part up to 12 is too long ago to be the year.
    if (last.length === 2 && separator !== "." && +first > 12) {
      throw new BadValue(`arrival: ${quote(text)} may have the day or the year first; ${advice}`);
    }
    const year = Number(last.padStart(4, "20"));
    this.learnOrder(parts);
    if (this.isDayFirst === true) return dayStartSeconds(year, +middle, +first);
    // Within one day the order does not matter, since only differences are kept.
    const date = `${+first}/${+middle}/${last}`;
    if (this.isDayFirst === false || (this.undecidedDate ??= date) === date) {
      return dayStartSeconds(year, +first, +middle);
    }
    throw new BadValue(`arrival: ${quote(text)} may have the day or the month first; ${advice}`);
  }
}

function parseTimeOfDay(parts: RegExpExecArray): number {
  const [hour = 0, minute = 0, second = 0, fraction = 0, half] = parts.slice(5);
  const [sign, zoneHour = 0, zoneMinute = 0] = parts.slice(11);
  if (+hour > (half === undefined ? 23 : 12) || +minute > 59 || +second > 60 || +zoneHour > 14) {
    return NaN;
  }
  const hours = half === undefined ? +hour : (+hour % 12) + (/p/i.test(half) ? 12 : 0);
  const zoneSeconds = (sign === "-" ? -60 : 60) * (+zoneHour * 60 + +zoneMinute);
  return hours * 3600 + +minute * 60 + +second + Number(`0.${fraction}`) - zoneSeconds;
}

/** Reads the arrivals of one file, which must all be of one kind. */
export class Arrivals {
  private kind: string | undefined;
  private earliestSeconds = Infinity;
  private latestSeconds = -Infinity;
  private readonly dates = new Dates();

  /** `sample` is the column's first cells. */
  constructor(sample: readonly string[] = []) {
    for (const text of sample) {
      const parts = timestamp.exec(text.trim());
      if (parts !== null) this.dates.learnOrder(parts);
    }
  }

  /** Whether the arrivals count from 1970, and not from the trace's start. */
  get areAbsolute(): boolean {
    return this.kind !== undefined && this.kind !== relative;
  }

  /** How the arrivals were taken, unless that is obvious. */
  get note(): string | undefined {
    if (this.areAbsolute) return `arrivals are ${this.kind}; time starts at the earliest`;
    const { earliestSeconds: first, latestSeconds: last } = this;
    if (first >= last || first < firstSerialDate || last > lastSerialDate) return undefined;
    return "arrivals are taken as seconds; if they are spreadsheet dates, format them as dates";
  }

  /** `secondsPerUnit` comes from a header such as `arrival_ms`. */
  reader(secondsPerUnit: number): (text: string, style: NumberStyle) => number {
    const anyTime: Quantity = { ...seconds, bare: secondsPerUnit, max: 1e19, round: (it) => it };
    return (text, style) => {
      // Most timestamps are told by their hyphen, and skip the attempt to read a number.
      const isDate = text.length >= 10 && text[4] === "-" && text[7] === "-";
      const value = isDate ? NaN : style.tryRead("arrival", text, anyTime);
      if (value <= limits.seconds) return this.accept(relative, value, text);
      return Number.isNaN(value) ? this.readTimestamp(text.trim()) : this.readEpoch(value, text);
    };
  }

  private readEpoch(value: number, text: string): number {
    for (const { kind, perSecond } of epochUnits) {
      const epochSeconds = value / perSecond;
      if (epochSeconds >= firstEpochSeconds && epochSeconds < lastEpochSeconds) {
        return this.accept(kind, epochSeconds, text);
      }
    }
    throw unexpected("arrival", expected, text);
  }

  private readTimestamp(text: string): number {
    const parts = timestamp.exec(text) ?? timestamp.exec(withMonthAsNumber(text));
    const epochSeconds =
      parts === null ? NaN : this.dates.startSeconds(parts) + parseTimeOfDay(parts);
    if (Number.isNaN(epochSeconds)) throw unexpected("arrival", expected, text);
    const zone = parts?.[10] === undefined ? "without a zone" : "with a zone";
    const kind = `timestamps ${zone}${parts?.[1]?.length === 4 ? "" : " and with the year last"}`;
    return this.accept(kind, epochSeconds, text);
  }

  private accept(kind: string, value: number, text: string): number {
    this.kind ??= kind;
    if (kind !== this.kind) throw unexpected("arrival", `${this.kind}, as in the rows above`, text);
    this.earliestSeconds = Math.min(this.earliestSeconds, value);
    this.latestSeconds = Math.max(this.latestSeconds, value);
    if (this.latestSeconds - this.earliestSeconds > limits.seconds) {
      throw unexpected("arrival", "a time within 3650 days of the rows above", text);
    }
    return roundToMicroseconds(value);
  }
}
