/** Figures and states in words, alike in a terminal and in a browser, where this runs as it is. */
import type { NodeInfo } from "../../../sdk/api/nodes.ts";

/** Three significant digits, except that the whole part is never rounded. */
export function formatAmount(value: number): string {
  return value.toLocaleString("en-US", {
    maximumFractionDigits: value < 10 ? 2 : value < 100 ? 1 : 0,
  });
}

export function formatMemory(sizeMiB: number): string {
  if (sizeMiB < 2 ** 10) return `${formatAmount(Math.round(sizeMiB))} MiB`;
  if (sizeMiB < 2 ** 20) return `${formatAmount(sizeMiB / 2 ** 10)} GiB`;
  return `${formatAmount(sizeMiB / 2 ** 20)} TiB`;
}

export function counted(count: number, singular: string, plural = `${singular}s`): string {
  return `${formatAmount(count)} ${count === 1 ? singular : plural}`;
}

export function isDrained({ state, load }: NodeInfo): boolean {
  return state === "draining" && load?.sandboxes === 0 && !load.isAdmitting;
}

export function describeState(info: NodeInfo): string {
  const { state, isDraining, load } = info;
  if (state === "draining") return isDrained(info) ? "drained" : state;
  if (state === "ready") return load?.isAdmitting === false ? "ready, full" : state;
  return isDraining ? `${state}, draining` : state;
}
