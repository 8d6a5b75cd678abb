import { stat } from "node:fs/promises";
import { basename } from "node:path";
import { RemoteSandbox } from "../sdk/sandbox.ts";
import { settingsOf } from "../sdk/settings.ts";
import { Transport } from "../sdk/transport.ts";
import { define, flag, operand, refuse } from "./definition.ts";
import { passOn } from "./print.ts";
import { interruption } from "./signals.ts";

const inputs = {
  source: operand("SOURCE", "FILE, ID:PATH, or - for stdin. FOLDER/. is what is in the folder."),
  target: operand("TARGET", "ID:PATH, FILE, or - for stdout. A folder gets the copy inside it."),
  user: flag("--user", "USER", "Whose rights apply in the sandbox, and who owns new files."),
  key: flag("--key", "K", "Into a sandbox: a repeat with the same key and content writes nothing."),
};

/** As with scp, a local name that has a colon is written with a slash before it. */
function splitRemote(text: string): { id: string; path: string } | undefined {
  const [, id, path] = /^([^/:]+):(.*)$/s.exec(text) ?? [];
  return id === undefined ? undefined : { id, path: path || "." };
}

async function landing(
  source: string,
  target: string,
  isFolder: () => Promise<boolean>,
): Promise<string> {
  const name = basename(source);
  if (/^\.{0,2}$/.test(name)) return target;
  if (target.endsWith("/")) return target + name;
  return (await isFolder()) ? `${target}/${name}` : target;
}

export const cp = define(inputs, async ({ source, target, user, key }) => {
  const [from, to] = [splitRemote(source), splitRemote(target)];
  const remote = from ?? to;
  if (remote === undefined || (from && to)) refuse("exactly one of SOURCE and TARGET is ID:PATH");
  if (source === "" || target === "") refuse("a path is empty");
  if (from && key !== undefined) refuse("--key is for a copy into a sandbox");
  const { files } = new RemoteSandbox(new Transport(settingsOf({})), remote.id);
  const { path } = remote;
  if (source === "-") {
    return files.write(path, process.stdin, { user, key }).finally(() => process.stdin.destroy());
  }
  if (target === "-") {
    for await (const bytes of files.readStream(path, { user })) await passOn(process.stdout, bytes);
    return;
  }
  if (to !== undefined) {
    const copy = await landing(source, path, () => files.isFolder(path, { user }));
    return files.upload(source, copy, { user, key });
  }
  const stats = await stat(target).catch(() => undefined);
  const copy = await landing(path, target, () => Promise.resolve(stats?.isDirectory() === true));
  return files.download(path, copy, { user, signal: interruption() });
});
