/** Runs a user's module any number of times. No run inherits the variables of another. */
import { readFileSync } from "node:fs";
import { extname, isAbsolute } from "node:path";
import type { Jiti, ModuleCache, TransformOptions, TransformResult } from "jiti";
import { decodeText } from "./text.ts";

export const moduleExtensions = [".ts", ".mts", ".cts", ".js", ".mjs", ".cjs"];

/** A file that another has imported by a path. */
export interface PathImport {
  readonly from: string;
  readonly name: string;
  readonly file: string;
}
type OnImport = (it: PathImport) => void;

type Import = (name: string, ...rest: unknown[]) => Promise<unknown>;

// Its cache on disk would be in a shared folder, from which a daemon must not run code.
const jitiOptions = { fsCache: false, moduleCache: false, interopDefault: false };

// jiti hands plain JavaScript to Node, which runs a file once for good, and has no option against
// that. So each compiled file first swaps the two functions through which it imports.
const hookName = "dsec:afresh";

/** On the first line, so that errors keep their line numbers. */
function withHook({ code, ...rest }: TransformResult, filename = ""): TransformResult {
  const from = JSON.stringify(filename);
  const hook = `[require, jitiImport] = require("${hookName}")(require, jitiImport, ${from});`;
  return { ...rest, code: `"use strict";${hook}${code.replace(/^#!/, "//")}` };
}

/** As Node shows a CommonJS file to `import`. */
function asNamespace(exported: unknown): unknown {
  const isEsm = (exported as { __esModule?: boolean } | null | undefined)?.__esModule;
  return isEsm ? exported : { ...(exported as object), default: exported };
}

/** `cache` holds the files of this one run, so that each runs once in it. */
function importsAfresh(cache: ModuleCache, onImport?: OnImport) {
  return (jiti: Jiti, jitiImport: Import, from: string): [unknown, Import] => {
    const ownFile = (name: string): string | undefined => {
      const path = /^\.\.?(\/|$)/.test(name) || isAbsolute(name) ? jiti.resolve(name) : "";
      if (path !== "") onImport?.({ from, name, file: path });
      return moduleExtensions.includes(extname(path)) ? path : undefined;
    };
    const run = (filename: string, async: boolean): unknown => {
      if (filename in cache) return cache[filename]!.exports;
      const source = decodeText(readFileSync(filename));
      return jiti.evalModule(source, { filename, async, cache, forceTranspile: true });
    };
    const require = (name: string): unknown => {
      const file = ownFile(name);
      return file === undefined ? jiti(name) : run(file, false);
    };
    const load: Import = async (name, ...rest) => {
      const file = ownFile(name);
      return file === undefined ? jitiImport(name, ...rest) : asNamespace(await run(file, true));
    };
    return [Object.assign(require, jiti), load];
  };
}

/** Each call runs `source` and the files that it imports by path, and gives its exports. */
export async function moduleRunner(
  path: string,
  source: string,
  onImport?: OnImport,
): Promise<() => Promise<unknown>> {
  const { createJiti } = await import("jiti");
  const compile = createJiti(path, jitiOptions).options.transform!;
  // Compiling takes far longer than a small simulation.
  const compiled = new Map<string, TransformResult>();
  const transform = (file: TransformOptions): TransformResult => {
    const key = `${file.async} ${file.filename}`;
    if (!compiled.has(key)) compiled.set(key, withHook(compile(file), file.filename));
    return compiled.get(key)!;
  };
  return async () => {
    const cache: ModuleCache = {};
    const virtualModules = { [hookName]: importsAfresh(cache, onImport) };
    const jiti = createJiti(path, { ...jitiOptions, transform, virtualModules });
    const options = { filename: path, async: true, cache, forceTranspile: true };
    return await jiti.evalModule(source, options);
  };
}
