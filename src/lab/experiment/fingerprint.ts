/** Hashes of what decides a run's numbers. None depends on where the files lie. */
import { createHash } from "node:crypto";
import { createReadStream, readdirSync, readFileSync, statSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, isAbsolute, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";

const moduleName = /\.[cm]?[jt]sx?$/;
const decidesNumbers = /^(?:core|config|sim|lab[\\/]plan|lab[\\/]experiment[\\/]measure)[\\/.]/;
const relativeImport = /\b(?:from|import|require)\s*\(?\s*["'](\.\.?(?:\/[^"'\n]*)?)["']/g;
const importEndings = ["", ".ts", ".js", ".mts", ".mjs", ".cts", ".cjs", ".json"].flatMap((it) => [
  it,
  `/index${it}`,
]);

export function hashOf(value: unknown): string {
  const text = JSON.stringify(value, (_, it: unknown) => {
    if (it instanceof Map || it instanceof Set) return [...it] as unknown;
    return typeof it === "number" && !Number.isFinite(it) ? String(it) : it;
  });
  return createHash("sha256").update(text).digest("hex");
}

export function isFile(path: string): boolean {
  try {
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

/** The version, and the code that simulates, searches and measures, since a checkout changes under one version. */
export function readRelease(): { readonly version: string; readonly code: string } {
  const { version } = createRequire(import.meta.url)("../../../package.json") as {
    version: string;
  };
  const root = fileURLToPath(new URL("../..", import.meta.url));
  const texts = readdirSync(root, { recursive: true, encoding: "utf8" })
    .filter((it) => decidesNumbers.test(it) && moduleName.test(it) && !it.endsWith(".d.ts"))
    .sort()
    .map((it) => readFileSync(join(root, it), "utf8"));
  return { version, code: hashOf(texts) };
}

/** With all that it imports by a relative name. A match in a comment only costs a needless hash. */
function withImports(path: string): string[] {
  const files = new Set([path]);
  for (const file of files) {
    if (!moduleName.test(file)) continue;
    for (const [, name = ""] of readFileSync(file, "utf8").matchAll(relativeImport)) {
      const written = resolve(dirname(file), name);
      const candidates = importEndings.map((ending) => written + ending);
      for (const it of [...candidates, written.replace(/js$/, "ts")].filter(isFile)) files.add(it);
    }
  }
  return [...files];
}

/** Reads each file once, so it suits one moment only. */
export class Contents {
  private readonly hashByPath = new Map<string, string>();

  private async ofFile(path: string): Promise<string> {
    if (!this.hashByPath.has(path)) {
      const hash = createHash("sha256");
      for await (const chunk of createReadStream(path)) hash.update(chunk as Buffer);
      this.hashByPath.set(path, hash.digest("hex"));
    }
    return this.hashByPath.get(path)!;
  }

  /** Of the files directly in it whose names match. */
  async ofFolder(folder: string, names: RegExp): Promise<string[]> {
    const hashes = [];
    for (const name of readdirSync(folder).sort()) {
      const path = join(folder, name);
      if (names.test(name) && isFile(path)) hashes.push(name, await this.ofFile(path));
    }
    return hashes;
  }

  /** A copy of `value` in which the absolute name of a file gives way to its content's hash. */
  async inPlaceOfNames(value: unknown): Promise<unknown> {
    const parts: unknown[] = [];
    if (typeof value === "string" && isAbsolute(value) && isFile(value)) {
      for (const file of withImports(value)) parts.push(await this.ofFile(file));
      return { content: parts };
    }
    if (typeof value !== "object" || value === null) return value;
    const entries = value instanceof Map || value instanceof Set ? [...value] : value;
    for (const [key, it] of Object.entries(entries)) {
      parts.push([key, await this.inPlaceOfNames(it)]);
    }
    return parts;
  }
}
