// Runs the files in experiments/, and copies their declared charts to docs/charts.
import { spawnSync } from "node:child_process";
import { copyFileSync, existsSync, mkdirSync, readdirSync, readFileSync } from "node:fs";
import { basename, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { parse } from "yaml";

const root = fileURLToPath(new URL("..", import.meta.url));
const usage = "Usage: npm run experiments -- [NAME...] [--jobs N]";

function refuse(message) {
  console.error(`${message}\n${usage}`);
  process.exit(2);
}

function readArguments() {
  try {
    return parseArgs({ allowPositionals: true, options: { jobs: { type: "string" } } });
  } catch (error) {
    return refuse(error.message);
  }
}

/** Gives what to print about it, and sets the exit code if it fails. */
function run(name, flags) {
  const file = join(root, "experiments", `${name}.yaml`);
  const written = parse(readFileSync(file, "utf8"), { logLevel: "silent" });
  const traces = process.env.DSEC_TRACES;
  for (const [, trace] of JSON.stringify(written).matchAll(/"\$DSEC_TRACES\/([^"]*)"/g)) {
    if (traces && existsSync(resolve(traces, trace))) continue;
    return `skipped, as it needs $DSEC_TRACES/${trace}; see docs/traces.md`;
  }
  const out = join(root, "build/experiments", name);
  const command = [join(root, "dist/cli/main.js"), "experiment", file, "--out", out, ...flags];
  const startMs = performance.now();
  const { status } = spawnSync(process.execPath, command, { stdio: "inherit" });
  const took = `${((performance.now() - startMs) / 1000).toFixed(1)} s`;
  if (status !== 0) {
    process.exitCode = 1;
    return `failed after ${took}, so its charts were not copied`;
  }
  const charts = written.charts?.length > 0 ? readdirSync(join(out, "charts")) : [];
  for (const chart of charts) {
    mkdirSync(join(root, "docs/charts"), { recursive: true });
    copyFileSync(join(out, "charts", chart), join(root, "docs/charts", `${name}-${chart}`));
  }
  return [took, ...charts.map((it) => `docs/charts/${name}-${it}`)].join("\n  ");
}

const { positionals, values } = readArguments();
const folder = join(root, "experiments");
const known = (existsSync(folder) ? readdirSync(folder) : [])
  .filter((it) => it.endsWith(".yaml"))
  .map((it) => basename(it, ".yaml"))
  .sort();
const names = positionals.length > 0 ? positionals.map((it) => basename(it, ".yaml")) : known;
for (const name of names.filter((it) => !known.includes(it))) {
  refuse(`There is no experiments/${name}.yaml. There are: ${known.join(", ") || "none"}.`);
}
const flags = values.jobs === undefined ? [] : ["--jobs", values.jobs];
const lines = names.map((name) => `${name}: ${run(name, flags)}`);
console.log(["", "Wall times, in which stored runs cost nothing:", ...lines].join("\n"));
