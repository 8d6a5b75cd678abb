import { readdir, rmdir, unlink } from "node:fs/promises";
import { codeOf } from "./errors.ts";

const unlinksAtOnce = 16;
const slash = Buffer.from("/");

/**
 * Removes a folder, if there is one, and follows no symlink in it. `fs.rm` starts on every file at
 * once, which for a large image stalls the event loop for seconds.
 */
export async function removeFolder(folder: string | Buffer): Promise<void> {
  const names = await readdir(folder, "buffer").catch((error: unknown) => {
    if (codeOf(error) !== "ENOENT") throw error;
  });
  if (names === undefined) return;
  const prefix = Buffer.concat([Buffer.from(folder), slash]);
  const subfolders: Buffer[] = [];
  const removeFile = (path: Buffer): Promise<void> =>
    unlink(path).catch((error: unknown) => {
      // Linux's answer for a folder, which saves an lstat of every file.
      if (codeOf(error) !== "EISDIR") throw error;
      subfolders.push(path);
    });
  for (let start = 0; start < names.length; start += unlinksAtOnce) {
    const batch = names.slice(start, start + unlinksAtOnce);
    await Promise.all(batch.map((name) => removeFile(Buffer.concat([prefix, name]))));
  }
  for (const subfolder of subfolders) await removeFolder(subfolder);
  await rmdir(folder);
}
