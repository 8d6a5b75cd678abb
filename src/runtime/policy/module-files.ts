/** Packs a user's module with the files that it imports, and unpacks it on another machine. */
import { createHash } from "node:crypto";
import * as fs from "node:fs";
import { basename, dirname, extname, isAbsolute, join, relative, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import type { PolicyModule } from "../../config/policy-module.ts";
import type { PathImport } from "../../config/policy-runner.ts";
import { decodeText } from "../../config/text.ts";
import { refuse } from "../../config/written.ts";
import { limits } from "../../sdk/api/limits.ts";
import type { ModuleFiles } from "../../sdk/api/policy.ts";

// The same from src and from dist.
const ownPackage = fileURLToPath(new URL("../../..", import.meta.url));

export function hashOfModule({ entry, files }: ModuleFiles): string {
  const sorted = files.map(({ path, text }) => [path, text]).sort(([a], [b]) => (a! < b! ? -1 : 1));
  return createHash("sha256")
    .update(JSON.stringify([entry, sorted]))
    .digest("hex")
    .slice(0, 16);
}

export function checkModuleSize(name: string, bytes: number, files: number): void {
  const { policyModuleBytes, policyModuleFiles } = limits;
  if (bytes <= policyModuleBytes && files <= policyModuleFiles) return;
  const limit = `${policyModuleFiles} files and ${policyModuleBytes / 2 ** 20} MiB`;
  refuse(name, `with what it imports by path, it is over the limit of ${limit}`);
}

/** The name with the ending that it was found under. A copy has no symbolic links to go by. */
function completed({ from, name, file }: PathImport): string {
  if (isAbsolute(name))
    refuse(from, `imports ${name}, which other machines lack; use a relative path`);
  const ending = extname(file);
  const names = [name, name + ending, name.replace(/\.\w+$/, ending), `${name}/${basename(file)}`];
  const isIt = (it: string): boolean => {
    const path = resolve(dirname(from), it);
    return fs.existsSync(path) && fs.realpathSync(path) === fs.realpathSync(file);
  };
  return names.find(isIt) ?? relative(dirname(from), file);
}

export function packModule({ path, imports }: PolicyModule): ModuleFiles {
  // By where its importer looks for it, and the reverse.
  const sources = new Map([[path, path]]);
  const places = new Map([[path, path]]);
  for (const it of imports) {
    const place = resolve(dirname(places.get(it.from) ?? it.from), completed(it));
    sources.set(place, it.file);
    if (!places.has(it.file)) places.set(it.file, place);
  }
  const bytes = [...sources.values()].reduce((sum, it) => sum + fs.statSync(it).size, 0);
  checkModuleSize(path, bytes, sources.size);
  let root = dirname(path);
  const isOutside = (it: string): boolean => relative(root, it).startsWith("../");
  while ([...sources.keys()].some(isOutside)) root = dirname(root);
  const files = [...sources].map(([place, source]) => ({
    path: relative(root, place),
    text: decodeText(fs.readFileSync(source)).replaceAll("\r\n", "\n"),
  }));
  return { entry: relative(root, path), files };
}

/** Gives the path of its entry. */
export function unpackModule({ entry, files }: ModuleFiles, folder: string): string {
  for (const { path, text } of files) {
    const file = join(folder, path);
    if (relative(folder, file).startsWith("../")) refuse(path, "lies outside the module's folder");
    if (fs.existsSync(file) && fs.readFileSync(file, "utf8") === text) continue;
    fs.mkdirSync(dirname(file), { recursive: true });
    fs.writeFileSync(file, text);
  }
  return join(folder, entry);
}

/** Lets the modules below this folder import `dsec-ts`, wherever that is installed here. */
export function offerOwnPackage(folder: string): void {
  const link = join(folder, "node_modules", "dsec-ts");
  if (fs.existsSync(link) && fs.readlinkSync(link) === ownPackage) return;
  fs.mkdirSync(dirname(link), { recursive: true });
  fs.rmSync(link, { force: true });
  fs.symlinkSync(ownPackage, link);
}
