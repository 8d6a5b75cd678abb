/** Figures and states in words, alike in a terminal and in a browser, where this runs as it is. */
import type { NodeInfo, Resources } from "../../../sdk/api/nodes.ts";
import type { JobOverview } from "../../../sdk/api/overview.ts";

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
  return state === "draining" && load?.sandboxes === 0 && load.isDraining;
}

export function describeState(info: NodeInfo): string {
  const { state, isDraining, load } = info;
  if (state === "draining") return isDrained(info) ? "drained" : state;
  if (state === "ready") return load?.isAdmitting === false ? "ready, full" : state;
  return isDraining ? `${state}, draining` : state;
}

const urgency: Record<NodeInfo["state"], number> = {
  ...{ unreachable: 0, lost: 1, restarting: 2 },
  ...{ draining: 3, ready: 4 },
};

/** So that those in trouble are on the first screen. */
export function byUrgency(a: NodeInfo, b: NodeInfo): number {
  return urgency[a.state] - urgency[b.state] || a.node - b.node;
}

/** Such as `158 ready, 2 draining`. */
export function describeStates(all: readonly { readonly state: string }[]): string {
  const counts = new Map([["ready", 0]]);
  for (const { state } of all) counts.set(state, (counts.get(state) ?? 0) + 1);
  return [...counts].map(([state, count]) => `${formatAmount(count)} ${state}`).join(", ");
}

export function formatWait(waitMs: number): string {
  const seconds = Math.floor(waitMs / 1000);
  if (seconds < 1) return `${Math.round(waitMs)} ms`;
  return seconds < 120 ? `${seconds} s` : `${formatAmount(Math.floor(seconds / 60))} min`;
}

export function nameOfJob({ job }: JobOverview): string {
  return job === null ? "(other jobs)" : job || "(no job)";
}

export interface ResourceWords {
  readonly key: keyof Resources;
  readonly title: string;
  readonly format: (amount: number) => string;
}

export const cpuWords: ResourceWords = { key: "cpu", title: "Cores", format: formatAmount };
export const memoryWords: ResourceWords = {
  key: "memoryMiB",
  title: "Memory",
  format: formatMemory,
};
