/** Turns a distribution's kernel package into the folder that kernel.ts reads. */
import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { chmod, mkdir, mkdtemp, readdir, readFile, rename, rm, writeFile } from "node:fs/promises";
import { basename, dirname, join, resolve } from "node:path";
import { refuse } from "../../../archive/errors.ts";
import { findTool, runTool } from "../oci/tools.ts";
import { type Manifest, manifestFile } from "./kernel.ts";

export interface KernelOrder {
  readonly folder: string;
  /** A package that apt knows, or a .deb file. */
  readonly source?: string | undefined;
  /** Also keeps all of the package's modules, in lib/modules, for guests that are not ours. */
  readonly keepsAllModules?: boolean;
  readonly say: (message: string) => void;
}

const defaultPackage = "linux-image-cloud-amd64";
const neededModules = [
  ...["virtio_mmio", "virtio_pci", "virtio_console", "virtio_balloon", "virtio_blk"],
  ...["ext4", "erofs", "overlay"],
];
const cardModule = "virtio_net";
/** For pmem, vsock and the network. */
const wantedModules = ["nd_pmem", "virtio_pmem", "vmw_vsock_virtio_transport", cardModule];
/** EROFS asks for its checksum by an alias, and there is no modprobe. */
const firstModules = ["crc32c_generic"];
const unpackers: Record<string, string> = { xz: "xz", zst: "zstd", gz: "gzip" };

async function run(tool: string, args: string[], cwd?: string): Promise<Buffer> {
  const path = findTool(tool) ?? refuse(`${tool} is not installed`);
  const options = { encoding: "buffer", maxBuffer: 2 ** 28, cwd } as const;
  const { stdout } = await runTool(path, args, options).catch((error: { stderr?: Buffer }) =>
    refuse(`${tool} ${args[0]} failed: ${String(error.stderr).trim().slice(-500)}`),
  );
  return stdout;
}

/** A package such as the default one holds no files, and depends on the current kernel. */
async function download(name: string, work: string): Promise<string> {
  const depends = await run("apt-cache", ["depends", name]);
  await run(
    "apt-get",
    ["download", /Depends: (linux-image-\S+)/.exec(String(depends))?.[1] ?? name],
    work,
  );
  const deb = (await readdir(work)).find((it) => it.endsWith(".deb"));
  return join(work, deb ?? refuse(`apt has no file for ${name}`));
}

async function fetchPackage(
  source: string,
  work: string,
  say: KernelOrder["say"],
): Promise<string> {
  if (source.endsWith(".deb")) {
    return existsSync(source) ? resolve(source) : refuse(`there is no file ${source}`);
  }
  if (!/^[a-z0-9][a-z0-9+.-]+$/.test(source)) refuse(`${source} is no package, nor a .deb file`);
  say(`Downloading ${source}...`);
  return download(source, work).catch(async () => {
    say("Updating apt's lists, which are missing or out of date...");
    await run("apt-get", ["update"]);
    return download(source, work);
  });
}

const nameOf = (path: string): string =>
  basename(path)
    .replace(/\.ko.*/, "")
    .replaceAll("-", "_");

async function builtInModules(folder: string): Promise<string[]> {
  return (await readFile(join(folder, "modules.builtin"), "utf8")).split("\n").map(nameOf);
}

/** By name, each after those that it depends on. */
async function gatherModules(folder: string, builtIn: string[]): Promise<Map<string, Buffer>> {
  const files = (await readdir(folder, { recursive: true })).filter((it) => /\.ko(\.|$)/.test(it));
  const paths = new Map(files.map((it) => [nameOf(it), join(folder, it)]));
  const gathered = new Map<string, Buffer>();
  async function gather(name: string): Promise<void> {
    if (gathered.has(name) || builtIn.includes(name)) return;
    const path = paths.get(name) ?? refuse(`the kernel has no ${name}, which a guest needs`);
    const unpacker = unpackers[path.slice(path.lastIndexOf(".") + 1)];
    const bytes = await (unpacker === undefined ? readFile(path) : run(unpacker, ["-dc", path]));
    const [, depends = ""] = /\0depends=([^\0]*)/.exec(bytes.toString("latin1")) ?? [];
    for (const it of depends.split(",")) if (it !== "") await gather(nameOf(it));
    gathered.set(name, bytes);
  }
  for (const name of [...firstModules, ...neededModules, ...wantedModules]) {
    if (neededModules.includes(name) || paths.has(name)) await gather(name);
  }
  return gathered;
}

async function fill(draft: string, files: string, keepsAllModules: boolean): Promise<Manifest> {
  const boot = await readdir(join(files, "boot")).catch(() => []);
  const image = boot.find((it) => it.startsWith("vmlinuz-")) ?? refuse("the package has no kernel");
  const release = image.slice("vmlinuz-".length);
  const modulesFolder =
    ["lib", "usr/lib"].map((it) => join(files, it, "modules", release)).find(existsSync) ??
    refuse(`the package has no modules for ${release}`);
  const builtIn = await builtInModules(modulesFolder);
  const modules = await gatherModules(modulesFolder, builtIn);
  await mkdir(join(draft, "modules"), { recursive: true });
  await rename(join(files, "boot", image), join(draft, "vmlinuz"));
  // A VMM's user reads it.
  await chmod(join(draft, "vmlinuz"), 0o755);
  const hash = createHash("sha256").update(await readFile(join(draft, "vmlinuz")));
  for (const [name, bytes] of modules) {
    await writeFile(join(draft, "modules", `${name}.ko`), bytes);
    hash.update(bytes);
  }
  if (keepsAllModules) {
    await mkdir(join(draft, "lib/modules"), { recursive: true });
    await rename(modulesFolder, join(draft, "lib/modules", release));
  }
  const manifest = {
    format: 1,
    release,
    digest: hash.digest("hex"),
    modules: [...modules.keys()],
    drivesCard: modules.has(cardModule) || builtIn.includes(cardModule),
  };
  await writeFile(join(draft, manifestFile), `${JSON.stringify(manifest, null, 2)}\n`);
  return manifest;
}

/** Replaces an earlier kernel only once the new one is whole. Nothing is installed on the host. */
export async function prepareKernel(order: KernelOrder): Promise<{ release: string }> {
  const folder = resolve(order.folder);
  const present = existsSync(folder) ? await readdir(folder) : [];
  if (present.length > 0 && !present.includes(manifestFile)) {
    refuse(`${folder} holds other files than a prepared kernel`);
  }
  await mkdir(dirname(folder), { recursive: true });
  const work = await mkdtemp(`${folder}.new-`);
  try {
    const deb = await fetchPackage(order.source ?? defaultPackage, work, order.say);
    order.say(`Unpacking ${basename(deb)}...`);
    await run("dpkg-deb", ["--extract", deb, join(work, "files")]);
    const draft = join(work, "kernel");
    const { release } = await fill(draft, join(work, "files"), order.keepsAllModules ?? false);
    if (existsSync(folder)) await rename(folder, join(work, "old"));
    await rename(draft, folder);
    return { release };
  } finally {
    await rm(work, { recursive: true, force: true });
  }
}
