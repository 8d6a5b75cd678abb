/** Compiles each folder F of guest/ to dist/guest/ARCH/dsec-F. An argument names one folder. */
import { spawnSync } from "node:child_process";
import { existsSync, mkdirSync, readdirSync, readFileSync } from "node:fs";
import { renameSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { findCompiler } from "./find-compiler.js";

const script = fileURLToPath(import.meta.url);
const guest = join(script, "../../guest");
const target = join(script, "../../dist/guest", process.arch);
const stamps = join(script, "../../build/guest", process.arch);
const flags = [
  ...["-std=gnu11", "-D_GNU_SOURCE", "-O2", "-Wall", "-Wextra", "-Werror", "-static", "-s"],
  ...["-fstack-protector-strong", "-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections"],
];

/** What other programs take from guest/launcher. */
const common = ["launcher.h", "system.c", "request.c", "handover.c"];
const protection = ["protect.h", "protect_elf.c", "protect_shell.c"];
const borrowed = {
  keeper: common,
  init: [
    ...common,
    "call.c",
    "root.c",
    "network.c",
    "cgroup.c",
    "changes.h",
    "changes.c",
    ...protection,
  ],
};

function filesOf(folder) {
  return [
    ...readdirSync(join(guest, folder)).map((name) => join(guest, folder, name)),
    ...(borrowed[folder] ?? []).map((name) => join(guest, "launcher", name)),
  ];
}

/** With no compiler, a program that another one built is better than none. */
function isUpToDate(compiler, folder) {
  const stamp = join(stamps, folder);
  const builtBy = existsSync(stamp) ? readFileSync(stamp, "utf8") : undefined;
  if (compiler !== null && builtBy !== JSON.stringify(compiler)) return false;
  const built = statSync(join(target, `dsec-${folder}`), { throwIfNoEntry: false });
  const inputs = [script, join(guest, folder), ...filesOf(folder)];
  return built !== undefined && inputs.every((path) => statSync(path).mtimeMs < built.mtimeMs);
}

function build(compiler, folder) {
  const program = join(target, `dsec-${folder}`);
  // Renamed into place, as sandboxes may be running the old file.
  const temporary = `${program}.${process.pid}`;
  const sources = filesOf(folder).filter((path) => path.endsWith(".c"));
  mkdirSync(target, { recursive: true });
  const { status } = spawnSync(
    compiler.name,
    [...compiler.flags, ...flags, "-o", temporary, ...sources],
    { stdio: ["ignore", 2, 2] },
  );
  if (status === 0) {
    renameSync(temporary, program);
    mkdirSync(stamps, { recursive: true });
    return writeFileSync(join(stamps, folder), JSON.stringify(compiler));
  }
  rmSync(temporary, { force: true });
  console.error(`Could not compile guest/${folder} with ${compiler.name}.`);
  process.exitCode = 1;
}

function main(wanted) {
  const skip = (reason) => console.error(`Guest programs not built: ${reason}.`);
  if (process.platform !== "linux" || !["x64", "arm64"].includes(process.arch)) {
    return skip("live sandboxes need Linux on x86-64 or arm64");
  }
  const entries = existsSync(guest) ? readdirSync(guest, { withFileTypes: true }) : [];
  const folders = entries.filter((entry) => entry.isDirectory()).map((entry) => entry.name);
  if (wanted !== undefined && !folders.includes(wanted)) {
    console.error(`There is no folder guest/${wanted}.`);
    process.exit(1);
  }
  const compiler = findCompiler();
  const stale = (wanted === undefined ? folders : [wanted]).filter(
    (it) => !isUpToDate(compiler, it),
  );
  if (stale.length === 0) return;
  if (compiler === null) return skip("live sandboxes need musl-gcc or cc; the simulator does not");
  for (const folder of stale) build(compiler, folder);
}

main(process.argv[2]);
