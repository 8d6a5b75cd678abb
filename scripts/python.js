// Python environments for the tests, in build/python. Each is made from one file of exact versions.
import { existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { fileURLToPath } from "node:url";

const root = fileURLToPath(new URL("..", import.meta.url));
const lists = join(root, "test", "python-environments");
const environments = join(root, "build", "python");
// pip takes minutes over these lists, and uv seconds.
const uvVersion = "0.14.0";

const listOf = (name) => join(lists, `${name}.txt`);
const stampOf = (name) => join(environments, name, "installed.txt");

function isCurrent(name) {
  const stamp = stampOf(name);
  return existsSync(stamp) && readFileSync(stamp).equals(readFileSync(listOf(name)));
}

/** A program of one environment, such as its `python`, or undefined if it is not installed. */
export function findInEnvironment(name, program = "python") {
  return isCurrent(name) ? join(environments, name, "bin", program) : undefined;
}

function ensureUv(run) {
  const folder = join(environments, `uv-${uvVersion}`);
  const uv = join(folder, "bin", "uv");
  if (existsSync(uv)) return uv;
  run("python3", ["-m", "venv", folder]);
  run(join(folder, "bin", "pip"), ["install", `uv==${uvVersion}`]);
  return uv;
}

function install(name, run) {
  const [uv, folder] = [ensureUv(run), join(environments, name)];
  rmSync(folder, { recursive: true, force: true });
  run(uv, ["venv", "--no-project", "--no-python-downloads", "--python", "python3", folder]);
  run(uv, ["pip", "install", "--python", folder, "--no-deps", "--requirements", listOf(name)]);
  writeFileSync(stampOf(name), readFileSync(listOf(name)));
}

/** As with a package, a failure is a warning: the other tests still run. */
export function ensurePythonEnvironments({ run, say }) {
  const files = existsSync(lists) ? readdirSync(lists) : [];
  const names = files.map((file) => basename(file, ".txt"));
  for (const name of names.filter((it) => !isCurrent(it))) {
    try {
      say(`Installing build/python/${name}...`);
      install(name, run);
    } catch (error) {
      say(`The tests that need it will be skipped. ${error.message}`);
    }
  }
}
