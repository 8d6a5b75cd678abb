/** The output folder. Processes on many machines may share it, since every write is a rename. */
import * as Option from "effect/Option";
import * as Schema from "effect/Schema";
import { randomUUID } from "node:crypto";
import { accessSync, constants, mkdirSync, readdirSync, readFileSync } from "node:fs";
import { renameSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { refuse } from "../../config/written.ts";
import type { SimulationResult } from "../../sim/result.ts";
import { hashOf } from "./fingerprint.ts";
import type { Measurement } from "./measure.ts";

const decodeRun = Schema.decodeUnknownOption(
  Schema.parseJson(
    Schema.Struct({
      formatVersion: Schema.Literal(1),
      key: Schema.String,
      numbers: Schema.Record({ key: Schema.String, value: Schema.Number }),
      notes: Schema.Array(Schema.String),
      unmet: Schema.optional(Schema.String),
    }),
  ),
);

const decodeUnlimited = Schema.decodeUnknownOption(
  Schema.parseJson(
    Schema.Struct({
      formatVersion: Schema.Literal(1),
      check: Schema.String,
      result: Schema.Object,
    }),
  ),
);

export class Store {
  readonly folder: string;

  constructor(folder: string) {
    this.folder = folder;
    try {
      mkdirSync(join(folder, "runs"), { recursive: true });
      for (const it of [folder, join(folder, "runs")]) accessSync(it, constants.W_OK);
    } catch (error) {
      refuse(folder, `cannot write results here: ${(error as Error).message}`);
    }
  }

  /** Whole or not at all. Gives the file's path. */
  write(name: string, text: string): string {
    const path = join(this.folder, name);
    const draft = `${path}.${randomUUID()}.tmp`;
    try {
      mkdirSync(dirname(path), { recursive: true });
      writeFileSync(draft, text, { flush: true });
      renameSync(draft, path);
    } catch (error) {
      rmSync(draft, { force: true });
      refuse(path, `cannot write this file: ${(error as Error).message}`);
    }
    return path;
  }

  /** Removes the charts of an earlier report, which would pass for current ones. */
  writeCharts(charts: readonly { readonly name: string; readonly svg: string }[]): string[] {
    const folder = join(this.folder, "charts");
    const earlier = this.read("runs/charts.txt")?.split("\n") ?? [];
    for (const name of earlier.filter((it) => /^[a-z\d-]+$/.test(it))) {
      if (!charts.some((it) => it.name === name))
        rmSync(join(folder, `${name}.svg`), { force: true });
    }
    this.write("runs/charts.txt", charts.map((it) => it.name).join("\n"));
    return charts.map(({ name, svg }) => this.write(`charts/${name}.svg`, svg));
  }

  save(key: string, measurement: Measurement): void {
    this.write(`runs/${key}.json`, JSON.stringify({ formatVersion: 1, key, ...measurement }));
  }

  private read(name: string): string | undefined {
    try {
      return readFileSync(join(this.folder, name), "utf8");
    } catch {
      return undefined;
    }
  }

  /** A damaged file counts as absent, so its run is repeated. */
  load(key: string): Measurement | undefined {
    const stored = Option.getOrUndefined(decodeRun(this.read(`runs/${key}.json`)));
    return stored?.key === key ? stored : undefined;
  }

  saveUnlimited(key: string, result: SimulationResult): void {
    const check = hashOf([key, JSON.stringify(result)]);
    this.write(`runs/${key}.unlimited.json`, JSON.stringify({ formatVersion: 1, check, result }));
  }

  /** The key covers the code that wrote the result, so an intact one has today's shape. */
  loadUnlimited(key: string): SimulationResult | undefined {
    const stored = Option.getOrUndefined(decodeUnlimited(this.read(`runs/${key}.unlimited.json`)));
    const isIntact = stored?.check === hashOf([key, JSON.stringify(stored?.result)]);
    return isIntact ? (stored.result as SimulationResult) : undefined;
  }

  /** Lets a merge tell which shard a missing run belongs to. */
  noteShardCount(sweepKey: string, count: number): void {
    this.write(`runs/${sweepKey}.${count}.shards`, "");
  }

  shardCounts(sweepKey: string): number[] {
    return readdirSync(join(this.folder, "runs")).flatMap((name) => {
      const [, key, count] = /^(\w+)\.([1-9]\d*)\.shards$/.exec(name) ?? [];
      return key === sweepKey ? [Number(count)] : [];
    });
  }
}
