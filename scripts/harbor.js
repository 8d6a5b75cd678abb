// What test/e2b/harbor.test.ts needs, in build/harbor. It takes minutes, so only that test asks for it.
import { execFile, execFileSync } from "node:child_process";
import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { ensurePackages } from "./debian-packages.js";
import { findOnPath } from "./find-chromium.js";

const root = fileURLToPath(new URL("..", import.meta.url));
const requirements = join(root, "test", "e2b", "harbor-requirements.txt");
const installed = join(root, "build", "harbor");
// Debian 12 has neither the Python that Harbor needs nor Compose as a plugin of `docker`. Compose 5
// builds only with Buildx, and refuses conda-forge's, which tells no version.
const programs = ["python=3.12", "uv=0.12", "docker-compose=2.33.0"];
const debian = ["--variant=minbase", "--include=python3", "bookworm"];

const run = (command, ...args) => promisify(execFile)(command, args, { maxBuffer: 2 ** 28 });

/** The stamp is written last, so a part that was cut short is made again. */
async function ensurePart(name, inputs, make) {
  const [folder, stamp] = [join(installed, name), join(installed, `${name}.stamp`)];
  if (existsSync(stamp) && readFileSync(stamp, "utf8") === inputs) return folder;
  process.stderr.write(`Installing build/harbor/${name}...\n`);
  mkdirSync(installed, { recursive: true });
  for (const path of [stamp, folder]) rmSync(path, { recursive: true, force: true });
  await make(folder);
  writeFileSync(stamp, inputs);
  return folder;
}

async function installPrograms(folder) {
  const channel = ["--override-channels", "--channel", "conda-forge"];
  await run("micromamba", "create", "--yes", "--prefix", folder, ...channel, ...programs);
  const [uv, python] = ["uv", "python"].map((name) => join(folder, "bin", name));
  // Compiled now, or the first runs would each do it, at once.
  const flags = ["--python", python, "--no-deps", "--compile-bytecode"];
  await run(uv, "pip", "install", ...flags, "--requirements", requirements);
}

function ensureDebootstrap() {
  if (findOnPath("debootstrap")) return;
  ensurePackages("bench", {
    run: (command, args, env) => execFileSync(command, args, { env: { ...process.env, ...env } }),
    say: (message) => process.stderr.write(`${message}\n`),
  });
}

async function makeBase(folder) {
  ensureDebootstrap();
  const tree = join(folder, "tree");
  mkdirSync(tree, { recursive: true });
  // In namespaces of its own, so that no mount or process outlives it.
  const alone = ["--mount", "--pid", "--kill-child", "--mount-proc"];
  await run("unshare", ...alone, "debootstrap", ...debian, tree);
  const unused = ["dev", "var/cache/apt", "var/lib/apt/lists", "usr/share/doc", "usr/share/locale"];
  const flags = ["--numeric-owner", ...unused.map((path) => `--exclude=./${path}/*`)];
  await run("tar", "--create", "--file", join(folder, "root.tar"), ...flags, "-C", tree, ".");
  rmSync(tree, { recursive: true });
}

/** Gives the folder of `harbor` and `docker-compose`, and a tar of Debian with Python. Needs root. */
export async function ensureHarbor() {
  const versions = [...programs, readFileSync(requirements, "utf8")].join("\n");
  const [prefix, base] = await Promise.all([
    ensurePart("programs", versions, installPrograms),
    ensurePart("base", debian.join(" "), makeBase),
  ]);
  return { bin: join(prefix, "bin"), baseTar: join(base, "root.tar") };
}
