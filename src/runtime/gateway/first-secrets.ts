/** The admin key and the join token that a gateway starts with, and the files that hold them. */
import { readFile, rename, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { InputError } from "../../core/errors.ts";
import { makeSecret } from "./keys.ts";

export interface FirstSecret {
  readonly variable: "DSEC_API_KEY" | "DSEC_JOIN_TOKEN";
  readonly given: string | undefined;
  /** In the data folder. */
  readonly fileName: string;
  /** Written before it, each as `NAME=VALUE`. */
  readonly beside: readonly string[];
  /** Stores it. False if it is another kind of secret, or was revoked. */
  readonly admit: (secret: string) => Promise<boolean>;
}

/** A given secret is never written down. Returns the file that holds one which was made. */
export async function settleSecret(folder: string, first: FirstSecret): Promise<string | null> {
  const { variable, given, admit } = first;
  if (given !== undefined) {
    const refuse = (cause: string): InputError =>
      new InputError({ message: `${variable} ${cause}` });
    if (!/^[!-~]{1,1024}$/.test(given))
      throw refuse("must be up to 1024 printable ASCII characters, without spaces");
    if (!(await admit(given)))
      throw refuse(
        "is a project's key or another secret, or was revoked; unset it, or set a new one",
      );
    return null;
  }
  const file = join(folder, first.fileName);
  const text = await readFile(file, "utf8").catch(() => "");
  let secret = new RegExp(`${variable}=(\\S+)`).exec(text)?.[1];
  if (secret === undefined || !(await admit(secret))) await admit((secret = makeSecret()));
  const lines = [...first.beside, `${variable}=${secret}`].map((it) => `export ${it}\n`);
  // A full disk must not keep a daemon from starting again.
  if (lines.join("") === text) return file;
  await writeFile(`${file}.new`, lines.join(""), { mode: 0o600 });
  await rename(`${file}.new`, file);
  return file;
}
