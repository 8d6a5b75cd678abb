/** Loads a configuration for any schema, from a file or an object, with `--set` on top. */
import * as Either from "effect/Either";
import type * as Schema from "effect/Schema";
import { resolve } from "node:path";
import { decode } from "./checks.ts";
import { locate, readConfigFile } from "./file.ts";
import { Normaliser } from "./normalise.ts";
import { Origins } from "./origins.ts";
import { parseOverride } from "./overrides.ts";
import { Problems } from "./problems.ts";
import { emptyMap, fromObject, isNull, type Origin, refuse, type Written } from "./written.ts";
import { parseYaml } from "./yaml.ts";

export { maxFileBytes, maxNestingDepth, maxReportedProblems, maxValueCount } from "./limits.ts";

export interface LoadOptions {
  /** A YAML or JSON file. With neither this nor `value`, everything takes its default. */
  readonly file?: string | undefined;
  /** An object in place of a file, read just as leniently. */
  readonly value?: unknown;
  /** `PATH=VALUE` strings, applied in order. */
  readonly overrides?: readonly string[] | undefined;
  /** Dotted paths at which text that is none of the schema's names is a file to read instead. */
  readonly includes?: readonly string[] | undefined;
}

export interface Loaded<A> {
  readonly value: A;
  /** `file:line` or `--set a.b=1`; for a default, the place of the nearest key above it. */
  readonly placeOf: (path: readonly (string | number)[]) => string;
  /** The absolute form of a file name that was written at `path`. */
  readonly resolvePath: (path: readonly (string | number)[], written: string) => string;
}

function readRoot({ file, value }: LoadOptions): Written {
  let origin: Origin = { kind: "object", label: "configuration", folder: "." };
  let root;
  if (file === undefined) {
    root = fromObject(value, origin);
  } else {
    if (value !== undefined) refuse(file, "give a file or a value, not both");
    if (file === "") refuse(origin.label, "the file name is empty");
    const content = readConfigFile(file);
    origin = content.origin;
    root = parseYaml(content.text, origin);
  }
  return root === undefined || isNull(root) ? emptyMap(origin) : root;
}

/** Throws an `InputError` with one line, `place: path: cause`, for each problem. */
export function loadConfig<A, I>(
  schema: Schema.Schema<A, I>,
  options: LoadOptions = {},
): Loaded<A> {
  const workingFolder = process.cwd();
  const written = readRoot(options);
  const overrides = (options.overrides ?? []).map(parseOverride);
  const origins = new Origins(written.origin);
  const problems = new Problems();
  const normaliser = new Normaliser(schema.ast, options.includes ?? [], origins, problems);
  const clean = normaliser.normalise(
    { written, overrides, origin: written.origin },
    schema.ast,
    [],
  );
  if (problems.count > 0) throw problems.toError();
  const decoded = decode(schema, clean);
  if (Either.isLeft(decoded)) {
    normaliser.report(decoded.left, []);
    throw problems.toError();
  }
  return {
    value: decoded.right,
    placeOf: (path) => origins.get(path).label,
    resolvePath: (path, name) => resolve(workingFolder, locate(name, origins.get(path).folder)),
  };
}
