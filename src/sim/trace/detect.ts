/** Which format a file is in, and which file of a folder to read. */
import { readdir, stat } from "node:fs/promises";
import { join } from "node:path";
import { closestName } from "../../config/suggest.ts";
import { InputError } from "../../core/errors.ts";
import { requiredColumns } from "./columns.ts";
import { agentCgroup } from "./formats/agentcgroup.ts";
import { formatNames } from "./format-names.ts";
import { azureFunctions } from "./formats/azure-functions.ts";
import { azureVm } from "./formats/azure-vm.ts";
import type { Format } from "./formats/format.ts";
import { nativeCsv, nativeJsonLines, resemblesNativeCsv } from "./formats/native.ts";
import { openb } from "./formats/openb.ts";
import { withoutArchivedCopies } from "./formats/siblings.ts";
import { swf } from "./formats/swf.ts";
import { explainSystemError, fileError, lineError, quote } from "./problems.ts";
import type { TextFile } from "./text-file.ts";

// Native is first: extra columns may give it the look of any other.
const formats: readonly Format[] = [
  nativeJsonLines,
  nativeCsv,
  swf,
  agentCgroup,
  openb,
  azureFunctions,
  azureVm,
];

const native: Format = {
  name: "native",
  recognises: () => false,
  read: (file, reading) =>
    (nativeJsonLines.recognises(file) ? nativeJsonLines : nativeCsv).read(file, reading),
};

const namedFormats = [native, ...formats];

export function formatNamed(name: string): Format {
  const format = namedFormats.find((it) => it.name === name.trim().toLowerCase());
  if (format !== undefined) return format;
  const near = closestName(name, formatNames);
  const hint = near === undefined ? "" : `; did you mean "${near}"?`;
  throw new InputError({
    message: `--format: expected one of ${formatNames.join(", ")}, got ${quote(name)}${hint}`,
  });
}

export function detectFormat(file: TextFile): Format {
  const format = formats.find((it) => it.recognises(file));
  if (format !== undefined) return format;
  // Its reader says best which column is missing.
  if (resemblesNativeCsv(file)) return nativeCsv;
  const index = file.head.findIndex((line) => line.trim() !== "");
  if (index < 0) throw fileError(file.path, "the file is empty, or starts with blank lines only");
  if (file.head.some((line) => line.includes("\0"))) throw fileError(file.path, "is not text");
  const expected = `a header with the columns ${requiredColumns.join(", ")}`;
  const others = `--format takes ${formatNames.join(", ")}`;
  const cause = `expected ${expected}, got ${quote(file.head[index]!.trim())}; ${others}`;
  throw lineError(file.path, index + 1, cause);
}

/** The path itself, or for a folder the main file of the one public trace in it. */
export async function mainFile(path: string, format: Format | undefined): Promise<string> {
  let names: string[];
  try {
    if (!(await stat(path)).isDirectory()) return path;
    names = await readdir(path);
  } catch (error) {
    throw explainSystemError(error, path);
  }
  const candidates = format === undefined ? formats : [format];
  const found = withoutArchivedCopies(
    names.filter((name) => candidates.some((it) => it.fileInFolder?.test(name))),
  );
  if (found.length === 1) return join(path, found[0]!);
  const choice = found.length === 0 ? "the trace file in it" : `one of ${found.sort().join(", ")}`;
  throw fileError(path, `is a folder; name ${choice}`);
}
