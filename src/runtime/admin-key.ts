/** The key that `dsec up` starts with, and the file from which local clients read it. */
import { readFile, rename, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { InputError } from "../core/errors.ts";
import { type Keys, makeSecret } from "./gateway/keys.ts";

/** A given key is never written down. Returns the file that holds one which was made. */
export async function settleAdminKey(
  keys: Keys,
  given: string | undefined,
  { folder, url }: { readonly folder: string; readonly url: string },
): Promise<string | null> {
  if (given !== undefined) {
    const refuse = (cause: string): InputError =>
      new InputError({ message: `DSEC_API_KEY ${cause}` });
    if (!/^[!-~]{1,1024}$/.test(given))
      throw refuse("must be up to 1024 printable ASCII characters, without spaces");
    if (!(await keys.admitAdmin(given)))
      throw refuse("is a project's key, or was revoked; unset it, or set a new one");
    return null;
  }
  const file = join(folder, "client.env");
  const saved = /DSEC_API_KEY=(\S+)/.exec(await readFile(file, "utf8").catch(() => ""))?.[1];
  const secret = saved !== undefined && (await keys.identify(saved))?.admin ? saved : makeSecret();
  await keys.admitAdmin(secret);
  await writeFile(`${file}.new`, `export DSEC_URL=${url}\nexport DSEC_API_KEY=${secret}\n`, {
    mode: 0o600,
  });
  await rename(`${file}.new`, file);
  return file;
}
