import { access, constants, writeFile } from "node:fs/promises";
import { dirname } from "node:path";
import { InputError } from "../core/errors.ts";

function cannotWrite(path: string, error: unknown): InputError {
  const { code, message } = error as NodeJS.ErrnoException;
  const cause = code === "ENOENT" ? "its folder does not exist" : message;
  return new InputError({ message: `--report ${path}: ${cause}` });
}

/** Before the run, so that a slip costs neither the wait nor the file that it would overwrite. */
export async function checkReportPath(path: string): Promise<void> {
  if (!/\.html?$/i.test(path))
    throw new InputError({ message: `--report ${path}: expected a name that ends in .html` });
  await access(dirname(path), constants.W_OK).catch((error: unknown) => {
    throw cannotWrite(path, error);
  });
}

export async function writePage(path: string, page: string): Promise<void> {
  await writeFile(path, page).catch((error: unknown) => {
    throw cannotWrite(path, error);
  });
  process.stderr.write(`Wrote ${path}\n`);
}
