/**
 * A guest's kernel and initramfs. A prepared folder holds `vmlinuz`, `modules` and a manifest. The
 * initramfs is made anew by each daemon, so that it always has this release's programs.
 */
import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { chmod, copyFile, mkdir, readFile, rm, writeFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { InputError } from "../../../core/errors.ts";
import { messageOf } from "../../problem.ts";
import { programPath } from "../../programs.ts";
import type { Finding } from "../driver.ts";

export const manifestFile = "kernel.json";

export interface Manifest {
  readonly format: number;
  readonly release: string;
  /** Of the kernel and the modules. */
  readonly digest: string;
  /** In the order of loading. */
  readonly modules: readonly string[];
  /** Whether virtio_net is among them, or built in. */
  readonly drivesCard: boolean;
}

/** Any user may read its files, given a way to them. */
export interface Kernel {
  /** A bzImage. */
  readonly image: string;
  readonly initramfs: string;
  readonly release: string;
  /** Of both files. */
  readonly digest: string;
  readonly drivesCard: boolean;
}

async function readManifest(folder: string): Promise<Manifest> {
  const path = join(folder, manifestFile);
  if (!existsSync(path)) throw new InputError({ message: `${folder} holds no prepared kernel` });
  const manifest = JSON.parse(await readFile(path, "utf8")) as Manifest;
  if (manifest.format === 1) return manifest;
  throw new InputError({ message: `a newer release of dsec prepared ${folder}` });
}

export async function checkKernel(folder: string): Promise<Finding> {
  const subject = "guest kernel";
  try {
    const { release, modules, drivesCard } = await readManifest(folder);
    const files = ["vmlinuz", ...modules.map((it) => `modules/${it}.ko`)];
    const missing = files.find((it) => !existsSync(join(folder, it)));
    if (missing !== undefined) throw new Error(`${join(folder, missing)} is missing`);
    const lack = ", without virtio_net: for a network, give `dsec vm prepare --kernel` one with it";
    return { subject, ok: true, detail: drivesCard ? release : release + lack };
  } catch (error) {
    return { subject, ok: false, detail: messageOf(error), remedy: "dsec vm prepare" };
  }
}

/** In the "newc" form, which is all that Linux reads. Null is a folder. */
function cpioOf(entries: readonly (readonly [string, Buffer | null])[]): Buffer {
  const padded = (bytes: Buffer): Buffer[] => [bytes, Buffer.alloc(-bytes.length & 3)];
  const parts = [...entries, ["TRAILER!!!", Buffer.alloc(0)] as const].flatMap(
    ([name, bytes], at) => {
      const mode = bytes === null ? 0o40755 : 0o100755;
      // Inode, mode, owner, group, links, time, size, four device numbers, name's size, checksum.
      const fields = [at + 1, mode, 0, 0, 1, 0, bytes?.length ?? 0, 0, 0, 0, 0, name.length + 1, 0];
      const header = `070701${fields.map((it) => it.toString(16).padStart(8, "0")).join("")}`;
      return [...padded(Buffer.from(`${header}${name}\0`)), ...padded(bytes ?? Buffer.alloc(0))];
    },
  );
  return Buffer.concat(parts);
}

/** Copies into the driver's folder, so that a new `dsec vm prepare` counts from the next start. */
export async function openKernel(folder: string, driverFolder: string): Promise<Kernel> {
  const { release, digest, modules, drivesCard } = await readManifest(folder);
  const files = [
    ["init", programPath("dsec-init")],
    ["dsec-agent", programPath("dsec-agent")],
    ...modules.map((name, at) => [
      `modules/${String(at).padStart(3, "0")}-${name}`,
      join(folder, "modules", `${name}.ko`),
    ]),
  ] as [string, string][];
  const entries = files.map(async ([name, path]) => [name, await readFile(path)] as const);
  const archive = cpioOf([["modules", null], ...(await Promise.all(entries))]);

  const home = resolve(driverFolder, "boot");
  const [image, initramfs] = [join(home, "vmlinuz"), join(home, "initramfs")];
  await rm(home, { recursive: true, force: true });
  await mkdir(home, { recursive: true });
  await Promise.all([copyFile(join(folder, "vmlinuz"), image), writeFile(initramfs, archive)]);
  await Promise.all([chmod(image, 0o444), chmod(initramfs, 0o444)]);
  const hash = createHash("sha256").update(digest).update(archive);
  return { image, initramfs, release, digest: hash.digest("hex"), drivesCard };
}
