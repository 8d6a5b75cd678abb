/** Starts a VMM under guest/keeper, which outlives the daemon and records how the VMM ended. */
import { spawn } from "node:child_process";
import { readFileSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { guestLink } from "../../network/addresses.ts";
import { programPath } from "../../programs.ts";
import { entriesOf, type Fields } from "../oci/requests.ts";

export const tapName = "tap0";

export interface Jail {
  /** The host's folders that it sees, read-only and under their own paths. */
  readonly system: readonly string[];
  /** By their names in /files: block devices or public files, read-only. Character devices go in /dev. */
  readonly files: Readonly<Record<string, string>>;
}

export interface Stage {
  /** Where the program will make its root. It gets /files as a jail does, and an empty /dev. */
  readonly folder: string;
  /** One below /proc/PID may be on a mount that only that process has. */
  readonly files: Jail["files"];
  /** The keeper has these open for as long as the program runs. */
  readonly hold: readonly string[];
}

/** Its stdout is taken for the guest's console, and its stderr for its own complaints. */
export interface Program {
  /** The first is the program's whole path. */
  readonly argv: readonly string[];
  /**
   * Sockets that listen in the VM's folder. Descriptors from 3 are these, `read`, stdout, and with
   * `jail` the tap, if the machine has a card.
   */
  readonly listen?: readonly string[];
  readonly read?: readonly string[];
  /** A file that it gets read-only when it opens any path with just O_RDWR. See guest/keeper. */
  readonly sharedMemory?: string;
  /** The size beyond which a write to any file fails. */
  readonly fileLimitMiB?: number | undefined;
  /**
   * Runs it as the VM's user, with namespaces and a root of its own, where the VM's folder is /vm.
   * Without this it starts as root, and must jail itself without leaving its parent.
   */
  readonly jail?: Jail;
  /** For one that jails itself: namespaces as for `jail`, and its files. */
  readonly stage?: Stage;
}

export interface Exit {
  readonly code: number;
  /** Zero for none. */
  readonly signal: number;
  readonly peakMiB: number;
  /** By `Date.now`. */
  readonly atMs: number;
}

/** It gave up before there was a VMM. */
export class KeeperError extends Error {}

interface Kept {
  readonly folder: string;
  readonly userId: number;
  readonly machine: { readonly hasCard?: boolean };
  /** The namespace that has its tap. If null, the keeper makes both. */
  readonly heldNetwork: string | null;
}

export async function keep(
  { folder, userId, machine, heldNetwork }: Kept,
  joinFiles: readonly string[],
  { argv, listen = [], read = [], sharedMemory, fileLimitMiB, jail, stage }: Program,
): Promise<void> {
  rmSync(join(folder, "exit"), { force: true });
  const fields = {
    folder,
    join: joinFiles,
    hand: listen.map((name) => `s:${name}`),
    read,
    ...(sharedMemory !== undefined && { "shared-memory": sharedMemory }),
    ...(fileLimitMiB !== undefined && { "file-limit-mib": Math.ceil(fileLimitMiB) }),
    ...(jail !== undefined && { user: userId, system: jail.system }),
    ...(stage !== undefined && { stage: stage.folder, hold: stage.hold }),
    ...(machine.hasCard && { tap: tapName, "tap-mac": guestLink.routerMac, "tap-owner": userId }),
    ...(heldNetwork !== null && { network: heldNetwork }),
    file: Object.entries((jail ?? stage)?.files ?? {}).map(([name, path]) => `${name}=${path}`),
  };
  await startKeeper("keep", fields, ["--", ...argv]);
}

export const networkOf = (pid: number): string => `/proc/${pid}/ns/net`;

/** Starts a process that does nothing but be in this network namespace. */
export function holdNetwork(joinFiles: readonly string[], network: string): Promise<void> {
  return startKeeper("hold", { join: joinFiles, network }, []);
}

async function startKeeper(mode: string, fields: Fields, rest: readonly string[]): Promise<void> {
  const keeper = spawn(programPath("dsec-keeper"), [mode, ...entriesOf(fields), ...rest], {
    cwd: "/",
    env: {},
    detached: true,
    stdio: ["ignore", "ignore", "pipe"],
  });
  keeper.unref();
  let complaint = "";
  await new Promise((resolve, reject) => {
    keeper.on("error", reject);
    keeper.stderr.on("data", (text: Buffer) => (complaint += text.toString())).on("close", resolve);
  });
  if (complaint !== "") throw new KeeperError(complaint.trim());
}

function readIfThere(path: string): string {
  try {
    return readFileSync(path, "utf8");
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "ENOENT") return "";
    throw error;
  }
}

/** Null while the VMM runs, and if its keeper was killed too. */
export function exitOf(folder: string): Exit | null {
  const path = join(folder, "exit");
  const match = /^1 (\d+) (\d+) (\d+)\n/.exec(readIfThere(path));
  if (match === null) return null;
  return {
    code: Number(match[1]),
    signal: Number(match[2]),
    peakMiB: Number(match[3]) / 1024,
    atMs: statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? Date.now(),
  };
}

/** The last lines, of at most 64 KiB that are kept, without what could steer a terminal. */
export function linesOf(folder: string, file: "console" | "log"): string[] {
  return readIfThere(join(folder, file))
    .split("\n")
    .map((line) => line.replace(/[^ -~]/g, "").trim())
    .filter((line) => line !== "");
}
