/** Quantities as people write them. Each parser returns undefined for text that it cannot read. */

type UnitTable = ReadonlyMap<string, number>;

function unitTable(rows: readonly (readonly [factor: number, names: string])[]): UnitTable {
  return new Map(rows.flatMap(([factor, names]) => names.split("|").map((it) => [it, factor])));
}

// As in Docker, `G` and `GB` mean GiB: memory is never sold or limited in powers of ten.
const sizeUnitsMiB = unitTable([
  [2 ** -20, "b|byte|bytes"],
  [2 ** -10, "k|kb|ki|kib"],
  [1, "|m|mb|mi|mib"],
  [2 ** 10, "g|gb|gi|gib"],
  [2 ** 20, "t|tb|ti|tib"],
  [2 ** 30, "p|pb|pi|pib"],
]);

const cpuUnitsMilli = unitTable([
  [1, "m|millicore|millicores"],
  [1000, "|core|cores|cpu|cpus|vcpu|vcpus"],
]);

const gpuUnitsMilli = unitTable([
  [1, "m"],
  [1000, "|gpu|gpus"],
]);

// Links are sold in powers of ten.
const bitRateUnitsMiB = unitTable([
  [1e3 / 2 ** 23, "kbit|kbps"],
  [1e6 / 2 ** 23, "mbit|mbps"],
  [1e9 / 2 ** 23, "gbit|gbps"],
  [1e12 / 2 ** 23, "tbit|tbps"],
]);

const timeUnitsMs = unitTable([
  [0.001, "us|µs|μs"],
  [1, "ms"],
  [1000, "|s|sec|secs|second|seconds"],
  [60_000, "m|min|mins|minute|minutes"],
  [3_600_000, "h|hr|hrs|hour|hours"],
  [86_400_000, "d|day|days"],
]);

const shareUnits = unitTable([
  [1, ""],
  [0.01, "%"],
]);

const numberThenUnit = /^\+?(\d+(?:[.,]\d*)?(?:e[+-]?\d+)?|\.\d+)\s*([a-zµμ%]*)$/;
// `1,536` is a thousand and a half to some, and one and a half to others.
const ambiguousComma = /^[1-9]\d{0,2},\d{3}$/;

// `3_000_000`, `3 000 000`, `3,000,000` and `1,536.5`, none of which can hold a decimal comma.
const groupedDigits = /^\+?[1-9]\d{0,2}(?:(?:[_\s]\d{3})+|(?:,\d{3}){2,}|,\d{3}(?=\.))(?!\d)/;

function splitQuantity(text: string): readonly (string | undefined)[] {
  return (
    numberThenUnit.exec(text) ??
    numberThenUnit.exec(text.replace(groupedDigits, (it) => it.replace(/\D/g, ""))) ??
    []
  );
}

/** In binary, 1.1 * 1000 is not 1100, yet `1.1s` must equal `1100ms` and `7%` must equal `0.07`. */
function scale(digits: string, factor: number): number {
  const value = Number(digits.replace(",", ".")) * factor;
  const isExact = Number.isInteger(value) || Number.isInteger(Math.log2(factor));
  return isExact || digits.length > 12 ? value : Number(value.toPrecision(15));
}

function parseQuantity(text: string, units: UnitTable): number | undefined {
  const [, digits, unit = ""] = splitQuantity(text.trim().toLowerCase());
  const factor = units.get(unit);
  if (digits === undefined || factor === undefined || ambiguousComma.test(digits)) return undefined;
  const value = scale(digits, factor);
  return Number.isFinite(value) ? value : undefined;
}

/** `4G`, `4Gi`, `4 GiB`; a bare number is MiB. */
export function parseSizeMiB(text: string): number | undefined {
  return parseQuantity(text, sizeUnitsMiB);
}

/** `500m`, `2 cores`; a bare number is cores. */
export function parseCpuMilli(text: string): number | undefined {
  return parseQuantity(text, cpuUnitsMilli);
}

/** `0.5`, `500m`, `8 GPUs`. */
export function parseGpuMilli(text: string): number | undefined {
  return parseQuantity(text, gpuUnitsMilli);
}

/** `3GiB/s`, `25Gbit/s`, `25Gbps`; a bare number is MiB a second. */
export function parseBandwidthMiBPerSecond(text: string): number | undefined {
  const amount = text.replace(/\/\s*s(ec)?\s*$/i, "").trim();
  // `Gb` is bits to a network engineer and bytes to a hasty typist: a factor of eight.
  if (/[KMGT]b$/.test(amount)) return undefined;
  if (amount.endsWith("Bps")) return parseSizeMiB(amount.slice(0, -2));
  return parseQuantity(amount, bitRateUnitsMiB) ?? parseSizeMiB(amount);
}

/** `90s`, `1.5 h`, `1h30m`; a bare number is seconds. */
export function parseDurationMs(text: string): number | undefined {
  let totalMs = 0;
  // A part ends with its unit, and the `e` of `1e3` is not one.
  const parts = text.trim().split(/(?<=[a-z])(?<![\d.]e)\s*(?=\d)/i);
  for (const part of parts) {
    const partMs = parseQuantity(part, timeUnitsMs);
    if (partMs === undefined || (parts.length > 1 && /\d$/.test(part))) return undefined;
    totalMs += partMs;
  }
  return totalMs;
}

/** `0.8` or `80%`. */
export function parseShare(text: string): number | undefined {
  return parseQuantity(text, shareUnits);
}
