/** Finds Firecracker and its jailer, and refuses a pair that this driver cannot use. */
import { realpathSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { refuse } from "../../../archive/errors.ts";
import { findTool, runTool } from "../oci/tools.ts";

export interface Release {
  readonly firecracker: string;
  readonly jailer: string;
  /** Such as "1.16.1". */
  readonly version: string;
}

/** The first with virtio-pmem and free-page reporting. */
export const oldestRelease = { major: 1, minor: 14 };

async function versionOf(path: string, title: string): Promise<string> {
  const { stdout } = await runTool(path, ["--version"], { timeout: 20_000 }).catch((error: Error) =>
    refuse(`${path} does not run: ${error.message.trim()}`),
  );
  const version = new RegExp(`^${title} v(\\d+\\.\\d+\\S*)`).exec(stdout)?.[1];
  return version ?? refuse(`${path} does not call itself ${title}`);
}

function checkVersion(path: string, version: string): void {
  const [major = 0, minor = 0] = version.split(".").map((it) => parseInt(it));
  if (major === oldestRelease.major && minor >= oldestRelease.minor) return;
  const needed = `${oldestRelease.major}.${oldestRelease.minor}`;
  refuse(`${path} is Firecracker ${version}, but this driver needs ${needed} or a later 1.x`);
}

/** A release unpacks to firecracker-vVERSION-ARCH and jailer-vVERSION-ARCH. */
function findJailer(firecracker: string): string {
  const suffix = /^firecracker(.*)$/.exec(basename(firecracker))?.[1] ?? "";
  const beside = [`jailer${suffix}`, "jailer"].map((it) => join(dirname(firecracker), it));
  const path = [...beside, "jailer"].map(findTool).find((it) => it !== undefined);
  return path ?? refuse(`there is no jailer beside ${firecracker}, nor on the PATH`);
}

export async function findRelease(wanted = "firecracker"): Promise<Release> {
  // The jailer names each jail after the file itself, and not after a link to it.
  const firecracker = realpathSync(findTool(wanted) ?? refuse(`${wanted} is not installed`));
  const version = await versionOf(firecracker, "Firecracker");
  checkVersion(firecracker, version);
  const jailer = findJailer(firecracker);
  const jailerVersion = await versionOf(jailer, "Jailer");
  if (jailerVersion !== version) {
    refuse(`${jailer} is of release ${jailerVersion}, but ${firecracker} of ${version}`);
  }
  return { firecracker, jailer, version };
}
