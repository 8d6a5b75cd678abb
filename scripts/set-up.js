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
const jsInputs = [
  "src",
  "scripts/bundle-cli.js",
  "package.json",
  "package-lock.json",
  "tsconfig.json",
  "tsconfig.build.json",
];
const guestInputs = ["guest", "scripts/build-guest.js"];
const guestOutput = join("dist", "guest");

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
  // The guest programs have a stamp of their own.
  const paths = names.map((name) => join(path, name)).filter((it) => it !== guestOutput);
  return paths.flatMap(describeFiles);
}

function fingerprint(paths) {
  return createHash("sha256").update(paths.flatMap(describeFiles).join("\n")).digest("hex");
}

/** Goes by a stamp, since tsc leaves fresh-looking output behind even when it fails. */
function ensureBuilt(part, inputs, output) {
  const stamp = join(root, "build", `${part}.stamp`);
  if (readIfPresent(stamp) === inputs + fingerprint([output])) return;
  say(`Building ${output}...`);
  run("npm", ["run", `build:${part}`]);
  mkdirSync(dirname(stamp), { recursive: true });
  writeFileSync(stamp, inputs + fingerprint([output]));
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
    if (use === "tests") ensurePythonEnvironments({ run, say });
  }
  if (isDue("downloads")) {
    if (needsAll) ensureS3Server({ run, say });
    const isHelmEnough = !values.kubernetes && !process.env.DSEC_SLOW;
    if (use === "tests" || values.kubernetes) ensureKubernetes({ run, say }, { isHelmEnough });
  }
  if (isDue("dependencies")) ensureDependencies();
  // Inputs are taken before a build, so that a file saved during it makes it stale.
  if (isDue("js")) ensureBuilt("js", fingerprint(jsInputs), "dist");
  if (isDue("guest")) {
    ensureBuilt("guest", fingerprint(guestInputs) + JSON.stringify(findCompiler()), guestOutput);
    if (needsAll) await ensureGuestKernel({ say });
  }
} catch (error) {
  say(`Set-up stopped: ${error.message}`);
  process.exitCode = 1;
}
