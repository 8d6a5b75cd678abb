/** One row of a benchmark's table, with its verdict. */
export function show(name: string, value: number | string, target = ""): void {
  const text =
    typeof value === "string"
      ? value
      : value.toLocaleString("en-US", { maximumSignificantDigits: 3 });
  console.log(`${name.padEnd(48)}${text.padStart(12)}   ${target}`.trimEnd());
}

export function showAtMost(name: string, value: number, limit: number): void {
  show(name, value, `at most ${limit}: ${value <= limit ? "met" : "MISSED"}`);
}

export function showWithin(
  name: string,
  value: number,
  published: number,
  tolerance: number,
): void {
  const isMet = Math.abs(value / published - 1) <= tolerance;
  show(name, value, `${published} ± ${100 * tolerance}%: ${isMet ? "met" : "MISSED"}`);
}

export function showAtLeast(name: string, value: number, limit: number): void {
  show(name, value, `at least ${limit}: ${value >= limit ? "met" : "MISSED"}`);
}
