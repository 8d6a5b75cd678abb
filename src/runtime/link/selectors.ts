import type { Selector } from "./messages.ts";

export function hasLabels(
  labels: Readonly<Record<string, string>>,
  wanted: Selector["labels"],
): boolean {
  return wanted.every(
    ({ name, value }) => Object.hasOwn(labels, name) && (value === null || labels[name] === value),
  );
}
