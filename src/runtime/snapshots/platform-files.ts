/** What the drivers and the agent write in a sandbox's root, and write again in the next one. */
import type { TarEntry } from "../../archive/read.ts";
import { serviceAddress } from "../network/addresses.ts";

/** Persistent shells keep their state below one of these. */
export const mountPoints: readonly string[] = ["dev", "proc", "sys"];

/** As guest/launcher/root.c writes them. */
const textsInEtc = new Map([
  [
    "hosts",
    "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n127.0.1.1\tsandbox\n",
  ],
  ["hostname", "sandbox\n"],
  // This one is guest/agent/shell.c's.
  ["ld.so.preload", ""],
  ["resolv.conf", `nameserver ${serviceAddress}\n`],
]);

export async function isPlatformFile(
  { type, parts, bytes, linkName }: TarEntry,
  readText: () => Promise<string>,
): Promise<boolean> {
  const name = parts.at(-1) ?? "";
  const isInEtc = parts.length === 2 && parts[0] === "etc";
  if (type === "symlink") return isInEtc && name === "mtab" && linkName === "/proc/mounts";
  if (type !== "file") return false;
  if (/^\.dsec-upload-\d+$/.test(name)) return true;
  const text = isInEtc ? textsInEtc.get(name) : undefined;
  return text?.length === bytes && (bytes === 0 || text === (await readText()));
}
