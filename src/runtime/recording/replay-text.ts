import type { Mismatch, ReplayResult } from "./replay.ts";

const maxShownLength = 300;

function shown(value: unknown): string {
  const text = value === null ? "nothing" : JSON.stringify(value);
  return text.length > maxShownLength ? `${text.slice(0, maxShownLength)}…` : text;
}

/** A report is long, so two commands of one kind are cut down to the fields that differ. */
function differences({ recorded, replayed }: Mismatch): unknown[] {
  const sides = [recorded, replayed] as (Record<string, unknown> | null)[];
  const [a, b] = sides;
  if (!a || !b || a._tag !== b._tag) return sides;
  const keys = Object.keys({ ...a, ...b }).filter(
    (key) => key === "_tag" || JSON.stringify(a[key]) !== JSON.stringify(b[key]),
  );
  return [a, b].map((side) => Object.fromEntries(keys.map((key) => [key, side[key]])));
}

function counted(count: number, one: string, many = `${one}s`): string {
  return `${count.toLocaleString("en-US")} ${count === 1 ? one : many}`;
}

export function formatReplay(result: ReplayResult): string {
  const { decisions, mismatches, events, segments, firstMismatch: first } = result;
  const summary =
    `Replayed ${counted(events, "event")} from ${counted(segments, "segment")}: ` +
    `${counted(decisions, "decision")}, ${counted(mismatches, "mismatch", "mismatches")}.`;
  if (first === null) return summary;
  const [recorded, replayed] = differences(first);
  return [
    summary,
    `The first is at ${first.file}:${first.line}, and later ones may follow from it.`,
    `  event     ${shown(first.event)}`,
    `  recorded  ${shown(recorded)}`,
    `  replayed  ${shown(replayed)}`,
  ].join("\n");
}
