/** Figures as an explanation words them. */

export function counted(count: number, one: string, many = `${one}s`): string {
  return `${count} ${count === 1 ? one : many}`;
}

export function span(ms: number): string {
  if (ms < 1000) return `${Math.round(ms)} ms`;
  const [unit, size] =
    ms < 120_000 ? ["s", 1000] : ms < 7_200_000 ? ["min", 60_000] : ["h", 3_600_000];
  return `${Number((ms / size).toFixed(1))} ${unit}`;
}

export function size(mib: number): string {
  return mib < 10_240 ? `${Math.round(mib)} MiB` : `${Number((mib / 1024).toFixed(1))} GiB`;
}

export function cores(milli: number): string {
  return counted(milli / 1000, "core");
}

export function percent(share: number): string {
  return `${Number((100 * share).toFixed(1))}%`;
}

export function time(epochMs: number): string {
  return new Date(epochMs).toISOString().replace(/\.\d+Z$/, "Z");
}

export function underPolicy(version: number | null): string {
  return version === null ? "under no version of the policy" : `under policy version ${version}`;
}

export function indented(lines: readonly string[]): string[] {
  return lines.map((it) => `  ${it}`);
}
