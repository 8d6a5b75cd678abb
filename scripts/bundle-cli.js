// Replaces the compiled bin by a bundle. A daemon has over a thousand modules, and Node takes far
// longer to find and open them than to run them, which an edge's sandboxes would wait out at each
// restart. The library, and the programs that a daemon starts, stay as they were compiled.
import { chmodSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join, relative } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "rolldown";

const root = fileURLToPath(new URL("..", import.meta.url));
const [dist, chunks] = [join(root, "dist"), join(root, "dist/bundle")];
const bin = join(dist, "cli/main.js");

/** Those of many small modules. The rest are loaded from where they are installed. */
const bundled = /^(effect|@effect\/.*|fast-check|kysely)$/;
const { dependencies } = JSON.parse(readFileSync(join(root, "package.json"), "utf8"));
const packageOf = (name) => /^(@[^/]+\/)?[^/]+/.exec(name)?.[0];
const isExternal = (name) => packageOf(name) in dependencies && !bundled.test(packageOf(name));

/** The bin and the chunks lie equally deep, so one relative path serves from either. */
const keepOwnPlace = {
  name: "keep-own-place",
  transform(code, file) {
    if (!file.startsWith(dist) || !code.includes("import.meta.url")) return null;
    const place = JSON.stringify(relative(chunks, file).replaceAll("\\", "/"));
    return code.replaceAll("import.meta.url", `new URL(${place}, import.meta.url).href`);
  },
};

function noticeOf(folder) {
  const { name, license } = JSON.parse(readFileSync(join(folder, "package.json"), "utf8"));
  const file = readdirSync(folder).find((it) => /^licen[cs]e/i.test(it));
  return `# ${name}\n\n${file ? readFileSync(join(folder, file), "utf8") : license}\n`;
}

rmSync(chunks, { recursive: true, force: true });
const { output } = await build({
  input: bin,
  platform: "node",
  external: isExternal,
  plugins: [keepOwnPlace],
  output: { dir: dist, entryFileNames: "cli/main.js", chunkFileNames: "bundle/[name]-[hash].js" },
});
chmodSync(bin, 0o755);

const folders = output
  .flatMap((it) => it.moduleIds ?? [])
  .flatMap((it) => /^.*node_modules[/\\](@[^/\\]+[/\\])?[^/\\]+/.exec(it)?.[0] ?? []);
writeFileSync(join(chunks, "LICENSES.md"), [...new Set(folders)].sort().map(noticeOf).join("\n"));
