// Replaces the compiled bin, and the programs that it starts, by bundles. A daemon has over a thousand
// modules, and Node takes far longer to find and open them than to run them, which an edge's
// sandboxes would wait out at each restart. The library stays as it was compiled.
import { chmodSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "rolldown";
import { Visitor } from "rolldown/utils";

const root = fileURLToPath(new URL("..", import.meta.url));
const [dist, chunks] = [join(root, "dist"), join(root, "dist/bundle")];
const bin = join(dist, "cli/main.js");
const programs = Object.entries({
  "layer-service": "runtime/layers/devices/main.js",
  "network-service": "runtime/network/service/main.js",
  "experiment-child": "lab/experiment/child.js",
  "policy-worker": "cli/policy-worker.js",
  "probe-thread": "runtime/policy/probe-thread.js",
}).map(([name, path]) => [`bundle/${name}`, join(dist, path)]);
const pathFrom = (folder, file) => JSON.stringify(relative(folder, file).replaceAll("\\", "/"));

/** Those of many small modules. The rest are loaded from where they are installed. */
const bundled = /^(effect|@effect\/.*|fast-check|kysely|yaml|prom-client|devalue)$/;
const { dependencies } = JSON.parse(readFileSync(join(root, "package.json"), "utf8"));
const packageOf = (name) => /^(@[^/]+\/)?[^/]+/.exec(name)?.[0];
const isExternal = (name) => packageOf(name) in dependencies && !bundled.test(packageOf(name));

/** The bin and the chunks lie equally deep, so one relative path serves from either. */
const keepOwnPlace = {
  name: "keep-own-place",
  transform(code, file) {
    if (!file.startsWith(dist) || !code.includes("import.meta.url")) return null;
    const place = pathFrom(chunks, file);
    return code.replaceAll("import.meta.url", `new URL(${place}, import.meta.url).href`);
  },
};

/**
 * Node 20 gives each `{ ...a, b }` a hidden class of its own, which takes ten times as long to make
 * and misses the inline cache of all that reads it. It does so only if the spread
 * comes first, so this puts a field before it that changes nothing.
 */
const spreadSecond = {
  name: "spread-second",
  transform(code, file) {
    if (!file.startsWith(join(dist, "runtime"))) return null;
    const starts = [];
    const visitor = new Visitor({
      ObjectExpression({ properties: [first, second] }) {
        if (second !== undefined && first.type === "SpreadElement") starts.push(first.start);
      },
    });
    visitor.visit(this.parse(code));
    const cuts = [0, ...starts.sort((a, b) => a - b)];
    return cuts
      .map((at, index) => code.slice(at, cuts[index + 1]))
      .join("__proto__: Object.prototype, ");
  },
};

function noticeOf(folder) {
  const { name, license } = JSON.parse(readFileSync(join(folder, "package.json"), "utf8"));
  const file = readdirSync(folder).find((it) => /^licen[cs]e/i.test(it));
  return `# ${name}\n\n${file ? readFileSync(join(folder, file), "utf8") : license}\n`;
}

rmSync(chunks, { recursive: true, force: true });
const { output } = await build({
  input: { "cli/main": bin, ...Object.fromEntries(programs) },
  platform: "node",
  external: isExternal,
  plugins: [keepOwnPlace, spreadSecond],
  // Effect's comments are larger than its code, and Node would read them at each start.
  output: { dir: dist, chunkFileNames: "bundle/[name]-[hash].js", comments: false },
});
for (const [name, file] of programs) {
  writeFileSync(file, `import ${pathFrom(dirname(file), join(dist, `${name}.js`))};\n`);
}
chmodSync(bin, 0o755);

const folders = output
  .flatMap((it) => it.moduleIds ?? [])
  .flatMap((it) => /^.*node_modules[/\\](@[^/\\]+[/\\])?[^/\\]+/.exec(it)?.[0] ?? []);
writeFileSync(join(chunks, "LICENSES.md"), [...new Set(folders)].sort().map(noticeOf).join("\n"));
