/** What the Prometheus metrics of gateways and edges have in common. No label names a tenant. */
import type { ServerResponse } from "node:http";
import { collectDefaultMetrics, Counter, Gauge, Histogram, Registry } from "prom-client";
import type { NodeLoad } from "../sdk/api/nodes.ts";
import { coreVersion } from "./recording/core-version.ts";

// From a command's round trip to a long wait in the queue.
const buckets = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300];

type Labels = Record<string, string>;
export type Reading = number | readonly (readonly [Labels, number])[];

/** A source's counters and histograms, and gauges that are read from one `State` at each scrape. */
export class Metrics<State> {
  private readonly registry = new Registry();
  private readonly readers: ((state: State) => void)[] = [];

  /** Each of `starts` is there from the start, or a rate would miss its first event. */
  counter(name: string, help: string, starts: readonly Labels[]): Counter {
    const labelNames = Object.keys(starts[0]!);
    const counter = new Counter({ name, help, labelNames, registers: [this.registry] });
    for (const labels of starts) counter.inc(labels, 0);
    return counter;
  }

  /** Of seconds. */
  histogram(name: string, help: string, labelNames: readonly string[] = []): Histogram {
    return new Histogram({ name, help, labelNames, buckets, registers: [this.registry] });
  }

  /** A null reading leaves it out. */
  gauge(
    name: string,
    help: string,
    read: (state: State) => Reading | null,
    labelNames: readonly string[] = [],
  ): void {
    const gauge = new Gauge({ name, help, labelNames, registers: [this.registry] });
    this.readers.push((state) => {
      const reading = read(state);
      if (reading === null) gauge.remove({});
      else if (typeof reading === "number") gauge.set(reading);
      else for (const [labels, value] of reading) gauge.set(labels, value);
    });
  }

  /** Requested against used, of a node or of them all. */
  resources(prefix: string, read: (state: State) => readonly NodeLoad[]): void {
    const helps = {
      capacity: "that sandboxes may have",
      requested: "that the limits of unpaused sandboxes add up to",
      used: "in use",
    };
    for (const kind of ["capacity", "requested", "used"] as const) {
      const sumOf = (state: State, key: "cpu" | "memoryMiB"): number =>
        read(state).reduce((sum, load) => sum + load[kind][key], 0);
      this.gauge(`${prefix}_cpu_${kind}_cores`, `CPU ${helps[kind]}.`, (it) => sumOf(it, "cpu"));
      this.gauge(`${prefix}_memory_${kind}_bytes`, `Memory ${helps[kind]}.`, (it) =>
        Math.round(sumOf(it, "memoryMiB") * 2 ** 20),
      );
    }
  }

  render(state: State): Promise<string> {
    for (const read of this.readers) read(state);
    return this.registry.metrics();
  }
}

/** One series for each name, and so zero for those that nothing has. */
export function countsBy(label: string, names: readonly string[], all: readonly string[]): Reading {
  const counts = new Map(names.map((name) => [name, 0]));
  for (const name of all) counts.set(name, counts.get(name)! + 1);
  return [...counts].map(([name, count]) => [{ [label]: name }, count]);
}

export interface MetricSource {
  render(): Promise<string>;
}

let ofProcess: Registry | undefined;

/** Late, since its watch on the event loop wakes a process that nobody may ever scrape. */
function registryOfProcess(): Registry {
  const register = new Registry();
  collectDefaultMetrics({ register });
  // Gauges with the suffix of a counter, which promtool refuses.
  for (const kind of ["handles", "requests", "resources"]) {
    register.removeSingleMetric(`nodejs_active_${kind}_total`);
  }
  const build = { name: "dsec_build_info", help: "The version of dsec.", labelNames: ["version"] };
  new Gauge({ ...build, registers: [register] }).set({ version: coreVersion.version }, 1);
  return register;
}

export async function sendMetrics(
  response: ServerResponse,
  sources: readonly MetricSource[],
): Promise<void> {
  ofProcess ??= registryOfProcess();
  const texts = await Promise.all([...sources.map((it) => it.render()), ofProcess.metrics()]);
  response.writeHead(200, { "content-type": ofProcess.contentType }).end(texts.join("\n"));
}
