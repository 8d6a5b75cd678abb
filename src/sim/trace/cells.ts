/** How the native format spells text, labels and use curves. Each reader sits by its writer. */
import type { Labels } from "../../core/model.ts";
import { limits } from "./limits.ts";
import { formatCount } from "./notes.ts";
import { cpuMilli, memoryMiB, pointStyle, roundToMicroseconds, seconds } from "./numbers.ts";
import { BadValue, unexpected } from "./problems.ts";
import type { UseStep } from "./row.ts";
import { readText } from "./table.ts";

// Text that a spreadsheet would run as a formula, or that reading would trim or take as absent.
const needsApostrophe = /^'*(?:[=+\-@\s]|$)|\s$/;

export function formatTextCell(text: string): string {
  const cell = needsApostrophe.test(text) ? `'${text}` : text;
  // Semicolons and tabs too: a spreadsheet that splits on them would find a formula after one.
  return /[",;\t\r\n]/.test(cell) ? `"${cell.replaceAll('"', '""')}"` : cell;
}

export function parseTextCell(cell: string): string | undefined {
  if (cell.startsWith("'") && needsApostrophe.test(cell.slice(1))) return cell.slice(1);
  const text = cell.trim();
  return text === "" ? undefined : text;
}

export function isRecord(value: unknown): value is Readonly<Record<string, unknown>> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

function parseJsonOrKeep(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

/** `gpu=T4;zone=a`, or JSON where that would not read back the same. */
export function formatLabels(labels: Labels): string {
  const pairs = Object.entries(labels);
  const isSimple = pairs.length > 0 && pairs.flat().every((it) => /^\w[\w./-]*$/.test(it));
  return isSimple ? pairs.map((pair) => pair.join("=")).join(";") : JSON.stringify(labels);
}

export function parseLabels(written: unknown): Labels {
  const isJsonText = typeof written === "string" && written.startsWith("{");
  const value = isJsonText ? parseJsonOrKeep(written) : written;
  const bad = (): BadValue =>
    unexpected("node_labels", `up to ${limits.labels} labels, such as gpu=T4;zone=a`, written);
  let pairs: unknown[][];
  if (isRecord(value)) pairs = Object.entries(value);
  else if (typeof value !== "string" || isJsonText) throw bad();
  else {
    pairs = value
      .split(/[;,]/, limits.labels + 1)
      .map((pair) => pair.split("=").map((it) => it.trim()));
  }
  if (pairs.length > limits.labels) throw bad();
  const labels = new Map<string, string>();
  for (const [key, label, ...extra] of pairs) {
    if (typeof key !== "string" || typeof label !== "string" || extra.length > 0) throw bad();
    if (labels.has(key)) throw unexpected("node_labels", "each label once", written);
    labels.set(readText("node_labels", key), readText("node_labels", label));
  }
  return Object.fromEntries(labels);
}

/** `0 0.5 200|12.5 0.02 180 idle`. A spreadsheet would take colons for a time of day. */
export function formatUse(use: readonly UseStep[]): string {
  return use
    .map((step) => {
      const text = `${roundToMicroseconds(step.atSeconds)} ${step.cpuMilli / 1000} ${step.memoryMiB}`;
      return step.idle ? `${text} idle` : text;
    })
    .join("|");
}

export function useAsJson(use: readonly UseStep[]): object[] {
  return use.map((step) => ({
    at: roundToMicroseconds(step.atSeconds),
    cpu: step.cpuMilli / 1000,
    memory: step.memoryMiB,
    idle: step.idle ? true : undefined,
  }));
}

function toStep(at: string, cpu: string, memory: string, idle: boolean): UseStep {
  return {
    atSeconds: pointStyle.read("at", at, seconds),
    cpuMilli: pointStyle.read("cpu", cpu, cpuMilli),
    memoryMiB: pointStyle.read("memory", memory, memoryMiB),
    idle,
  };
}

/** A JSON value as the text that a CSV cell would hold. */
export function jsonAsText(value: unknown): string {
  if (typeof value === "string") return value;
  return typeof value === "number" ? String(value) : (JSON.stringify(value) ?? "");
}

function parseStep(step: unknown): UseStep {
  if (isRecord(step)) {
    const { at, cpu, memory, idle = false, ...unknown } = step;
    if (typeof idle === "boolean" && Object.keys(unknown).length === 0) {
      return toStep(jsonAsText(at), jsonAsText(cpu), jsonAsText(memory), idle);
    }
    throw unexpected("keys", "at, cpu, memory and perhaps idle (true or false)", step);
  }
  const [at = "", cpu = "", memory, flag, extra] = jsonAsText(step).trim().split(/\s+/, 5);
  const idle = flag?.toLowerCase() === "idle";
  if (memory === undefined || extra !== undefined || (flag !== undefined && !idle)) {
    throw unexpected("fields", 'seconds, cores and MiB, as in "0 0.5 200|12 0 180 idle"', step);
  }
  return toStep(at, cpu, memory, idle);
}

export function parseUse(written: unknown): UseStep[] | undefined {
  const isJsonText = typeof written === "string" && written.startsWith("[");
  const value = isJsonText ? parseJsonOrKeep(written) : written;
  const steps = typeof value === "string" ? value.split("|", limits.useSteps + 1) : value;
  if (!Array.isArray(steps)) throw unexpected("use", "a list of steps", written);
  if (steps.length > limits.useSteps) {
    throw new BadValue(`use: more than ${formatCount(limits.useSteps)} steps`);
  }
  const use: UseStep[] = [];
  try {
    for (const text of steps) {
      const step = parseStep(text);
      const before = use.at(-1)?.atSeconds;
      if (before === undefined ? step.atSeconds !== 0 : step.atSeconds < before) {
        throw unexpected("at", before === undefined ? "0" : `${before} or later`, step.atSeconds);
      }
      use.push(step);
    }
  } catch (error) {
    if (!(error instanceof BadValue)) throw error;
    throw new BadValue(`use: step ${use.length + 1}: ${error.message}`);
  }
  return use.length > 0 ? use : undefined;
}
