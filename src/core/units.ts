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

const timeUnitsMs = unitTable([
  [0.001, "us|µs"],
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

const numberThenUnit = /^\+?(\d+(?:[.,]\d*)?(?:e[+-]?\d+)?|\.\d+)\s*([a-zµ%]*)$/;
// `1,536` is a thousand and a half to some, and one and a half to others.
const ambiguousComma = /^[1-9]\d{0,2},\d{3}$/;

function parseQuantity(text: string, units: UnitTable): number | undefined {
  const [, digits, unit = ""] = numberThenUnit.exec(text.trim().toLowerCase()) ?? [];
  const factor = units.get(unit);
  if (digits === undefined || factor === undefined || ambiguousComma.test(digits)) return undefined;
  const value = Number(digits.replace(",", ".")) * factor;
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

/** `90s`, `1.5 h`, `1h30m`; a bare number is seconds. */
export function parseDurationMs(text: string): number | undefined {
  let totalMs = 0;
  const parts = text.trim().split(/(?<=[a-df-z])\s*(?=\d)/i);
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
