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

/** Each start writes, mounts or protects these, and may fail if it finds something else there. */
export const platformPaths: readonly string[] = [
  ...["hosts", "hostname", "resolv.conf", "mtab", "ld.so.preload"].map((name) => `/etc/${name}`),
  ...["/bin/sh", "/bin/bash", "/.dsec-agent", "/.dockerenv"],
];

/** A file that is still on its way in. */
export function isUpload({ type, parts }: TarEntry): boolean {
  return type === "file" && /^\.dsec-upload-\d+~?$/.test(parts.at(-1) ?? "");
}

export async function isPlatformFile(
  entry: TarEntry,
  readText: () => Promise<string>,
): Promise<boolean> {
  const { type, parts, bytes, linkName } = entry;
  const name = parts.at(-1) ?? "";
  const isInEtc = parts.length === 2 && parts[0] === "etc";
  if (type === "symlink") return isInEtc && name === "mtab" && linkName === "/proc/mounts";
  if (type !== "file") return false;
  if (isUpload(entry)) return true;
  const text = isInEtc ? textsInEtc.get(name) : undefined;
  return text?.length === bytes && (bytes === 0 || text === (await readText()));
}
