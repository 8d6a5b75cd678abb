/**
 * Numbers for people, the same in every locale. The report also runs these functions in the
 * browser, from their source text: each must be exported, and may refer only to the others.
 */

/** Three significant digits, except that the whole part is never rounded: 0.0123, 12.3, 12,345. */
export function formatNumber(value: number): string {
  const digits: Intl.NumberFormatOptions =
    Math.abs(value) >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 };
  return value.toLocaleString("en-US", digits);
}

/** `1 node`, `160 nodes`. */
export function formatCount(count: number, singular: string, plural = `${singular}s`): string {
  return `${formatNumber(count)} ${count === 1 ? singular : plural}`;
}

/** `part` of `whole` as a percentage. A loss, however rare, never rounds to 0% or to 100%. */
export function formatShare(part: number, whole = 1): string {
  const percent = whole > 0 ? (100 * part) / whole : 0;
  if (percent > 0 && percent < 0.01) return "<0.01%";
  if (percent > 99.99 && percent < 100) return ">99.99%";
  const nearAnEnd = percent < 1 || (percent > 99 && percent < 100);
  const maximumFractionDigits = nearAnEnd ? 2 : percent < 100 ? 1 : 0;
  return `${percent.toLocaleString("en-US", { maximumFractionDigits })}%`;
}

export interface Unit {
  readonly name: string;
  /** In the quantity's base unit: seconds, or GiB. */
  readonly size: number;
}

export function timeUnit(seconds: number): Unit {
  if (seconds > 0 && seconds < 1) return { name: "ms", size: 0.001 };
  if (seconds < 120) return { name: "s", size: 1 };
  if (seconds < 2 * 3600) return { name: "min", size: 60 };
  if (seconds < 2 * 86_400) return { name: "h", size: 3600 };
  return { name: "days", size: 86_400 };
}

export function sizeUnit(sizeGiB: number): Unit {
  if (sizeGiB > 0 && sizeGiB < 1) return { name: "MiB", size: 2 ** -10 };
  if (sizeGiB < 2 ** 10) return { name: "GiB", size: 1 };
  if (sizeGiB < 2 ** 20) return { name: "TiB", size: 2 ** 10 };
  return { name: "PiB", size: 2 ** 20 };
}

export function formatDuration(seconds: number): string {
  const unit = timeUnit(seconds);
  return `${formatNumber(seconds / unit.size)} ${unit.name}`;
}

export function formatSize(sizeGiB: number): string {
  const unit = sizeUnit(sizeGiB);
  return `${formatNumber(sizeGiB / unit.size)} ${unit.name}`;
}

/** A time since the start, to the millisecond, without its zero parts: `1d 6h`, `2m 0.5s`. */
export function formatElapsed(seconds: number): string {
  const totalMs = Math.round(seconds * 1000);
  const parts = [
    [Math.floor(totalMs / 86_400_000), "d"],
    [Math.floor(totalMs / 3_600_000) % 24, "h"],
    [Math.floor(totalMs / 60_000) % 60, "m"],
    [(totalMs % 60_000) / 1000, "s"],
  ] as const;
  const shown = parts.filter(([amount]) => amount > 0).map(([amount, unit]) => `${amount}${unit}`);
  return shown.join(" ") || "0";
}
