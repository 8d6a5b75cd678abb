/** A `--set` as plain data, for those who pass it on in another form. */
import { parseOverride } from "../config/overrides.ts";
import type { Written } from "../config/written.ts";

function plainOf(written: Written): unknown {
  if (written.kind === "list") return written.items.map(plainOf);
  if (written.kind !== "map") return written.value;
  const map = new Map<string, unknown>();
  for (const { key, value, merged } of written.entries) {
    if (!merged || !map.has(key)) map.set(key, plainOf(value));
  }
  return Object.fromEntries(map);
}

export function readOverride(text: string): {
  readonly path: string;
  readonly steps: readonly string[];
  readonly value: unknown;
} {
  const { steps, value } = parseOverride(text);
  // A quoted key may hold an equals sign too.
  const path = /^(?:"[^"]*"|'[^']*'|[^=])*/.exec(text)![0];
  return { path, steps, value: plainOf(value) };
}
