import type { Amount, SandboxSpec } from "../model.ts";

export type Tally = { -readonly [Key in keyof Amount]: number };

export function emptyTally(): Tally {
  return { cpuMilli: 0, memoryMiB: 0, sandboxes: 0 };
}

export function copyOf(amount: Amount): Tally {
  return { cpuMilli: amount.cpuMilli, memoryMiB: amount.memoryMiB, sandboxes: amount.sandboxes };
}

export function addSpec(tally: Tally, spec: SandboxSpec, count: number): void {
  tally.cpuMilli += count * spec.cpuMilli;
  tally.memoryMiB += count * spec.memoryMiB;
  tally.sandboxes += count;
}

export function addAmount(tally: Tally, amount: Amount, factor: number): void {
  tally.cpuMilli += factor * amount.cpuMilli;
  tally.memoryMiB += factor * amount.memoryMiB;
  tally.sandboxes += factor * amount.sandboxes;
}

export function combine(a: Amount, b: Amount, operation: (a: number, b: number) => number): Tally {
  return {
    cpuMilli: operation(a.cpuMilli, b.cpuMilli),
    memoryMiB: operation(a.memoryMiB, b.memoryMiB),
    sandboxes: operation(a.sandboxes, b.sandboxes),
  };
}

export function fitsWithin(amount: Amount, limit: Amount): boolean {
  return (
    amount.cpuMilli <= limit.cpuMilli &&
    amount.memoryMiB <= limit.memoryMiB &&
    amount.sandboxes <= limit.sandboxes
  );
}

export function tallyOf(tallies: Map<string, Tally>, key: string): Tally {
  let tally = tallies.get(key);
  if (tally === undefined) tallies.set(key, (tally = emptyTally()));
  return tally;
}
