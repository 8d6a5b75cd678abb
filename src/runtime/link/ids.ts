import type { SandboxId } from "../../core/model.ts";
import { problem, type ProblemError, quoted } from "../problem.ts";

export function formatId({ node, epoch, serial }: SandboxId): string {
  return `sb-${node}-${epoch}-${serial}`;
}

/** The same for another project's sandbox as for one that never was. */
export function noSuchSandbox(id: string): ProblemError {
  return problem("not-found", `there is no sandbox ${quoted(id)}`);
}

export function parseId(text: string): SandboxId {
  const [node = NaN, epoch = NaN, serial = NaN] = text.split("-").slice(1).map(Number);
  const id = { node, epoch, serial };
  if (![node, epoch, serial].every(Number.isSafeInteger) || formatId(id) !== text) {
    throw noSuchSandbox(text);
  }
  return id;
}
