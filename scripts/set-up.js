// Makes a clone ready to run. It runs before anything is installed, so it imports no package, and
// it writes only to stderr, because the command that follows it may print JSON.
import { spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { ensurePackages } from "./debian-packages.js";
import { findCompiler } from "./find-compiler.js";
import { ensureGuestKernel } from "./guest-kernel.js";
import { ensureKubernetes } from "./kubernetes.js";
import { ensurePythonEnvironments } from "./python.js";
import { ensureS3Server } from "./s3-server.js";

const root = fileURLToPath(new URL("..", import.meta.url));
const buildInputs = [
  "src",
  "guest",
  "scripts/build-guest.js",
  "scripts/bundle-cli.js",
  "package.json",
  "package-lock.json",
  "tsconfig.json",
  "tsconfig.build.json",
];
const buildStamp = join(root, "build", "dist.stamp");

function say(message) {
  process.stderr.write(`${message}\n`);
}

/** Shows the command's output only if it fails. */
function run(command, args, env = {}, cwd = root) {
  const { status, error, stdout, stderr } = spawnSync(command, args, {
    cwd,
    env: { ...process.env, ...env },
    encoding: "utf8",
    maxBuffer: 2 ** 28,
    // On Windows npm is a batch file.
    shell: process.platform === "win32",
  });
  if (status === 0) return;
  process.stderr.write(`${stdout ?? ""}${stderr ?? ""}`);
  throw new Error(`\`${command} ${args.join(" ")}\` failed${error ? `: ${error.message}` : "."}`);
}

function readIfPresent(path) {
  return existsSync(path) ? readFileSync(path, "utf8") : undefined;
}

/** Looks at the packages themselves, so an install made by hand counts too. */
function dependenciesAreCurrent() {
  // npm writes this file last: without it, an install was cut short.
  if (!existsSync(join(root, "node_modules", ".package-lock.json"))) return false;
  const { packages } = JSON.parse(readFileSync(join(root, "package-lock.json"), "utf8"));
  return Object.entries(packages).every(([folder, locked]) => {
    if (!folder.startsWith("node_modules/") || locked.link) return true;
    const manifest = readIfPresent(join(root, folder, "package.json"));
    return manifest === undefined
      ? locked.optional === true
      : JSON.parse(manifest).version === locked.version;
  });
}

function ensureDependencies() {
  if (dependenciesAreCurrent()) return;
  say("Installing dependencies...");
  // No dependency needs its install script, and our own `prepare` would build a second time.
  run("npm", ["ci", "--include=dev", "--ignore-scripts", "--no-audit", "--no-fund"]);
}

function describeFiles(path) {
  const stats = statSync(join(root, path), { throwIfNoEntry: false });
  if (!stats?.isDirectory()) return [`${path} ${stats?.size} ${stats?.mtimeMs}`];
  const names = readdirSync(join(root, path)).sort();
  return names.flatMap((name) => describeFiles(join(path, name)));
}

function fingerprint(paths) {
  return createHash("sha256").update(paths.flatMap(describeFiles).join("\n")).digest("hex");
}

/** Goes by a stamp, since tsc leaves fresh-looking output behind even when it fails. */
function ensureBuild() {
  // Taken first, so that a file saved during the build makes it stale.
  const inputs = fingerprint(buildInputs) + JSON.stringify(findCompiler());
  if (readIfPresent(buildStamp) === inputs + fingerprint(["dist"])) return;
  say("Building...");
  run("npm", ["run", "build"]);
  mkdirSync(dirname(buildStamp), { recursive: true });
  writeFileSync(buildStamp, inputs + fingerprint(["dist"]));
}

try {
  // Each asks for the Debian packages of the one after it, and more.
  const uses = ["tests", "bench", "runtime"];
  const flags = [...uses, "kubernetes"];
  const options = Object.fromEntries(flags.map((name) => [name, { type: "boolean" }]));
  const { values } = parseArgs({ options: { ...options, only: { type: "string" } } });
  const use = uses.find((name) => values[name]);
  const needsAll = use === "tests" || use === "bench";
  const isDue = (step) => (values.only ?? step) === step;
  if (isDue("programs")) {
    if (use) ensurePackages(use, { run, say });
    if (needsAll) ensureS3Server({ run, say });
    if (use === "tests") ensurePythonEnvironments({ run, say });
    if (use === "tests" || values.kubernetes) ensureKubernetes({ run, say });
  }
  if (isDue("dependencies")) ensureDependencies();
  if (isDue("build")) {
    ensureBuild();
    if (needsAll) await ensureGuestKernel({ say });
  }
} catch (error) {
  say(`Set-up stopped: ${error.message}`);
  process.exitCode = 1;
}
