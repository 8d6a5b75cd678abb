/** Compiles each folder F of guest/ to dist/guest/ARCH/dsec-F. An argument names one folder. */
import { spawnSync } from "node:child_process";
import { existsSync, mkdirSync, readdirSync, renameSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const script = fileURLToPath(import.meta.url);
const guest = join(script, "../../guest");
const target = join(script, "../../dist/guest", process.arch);
const flags = [
  ...["-std=gnu11", "-D_GNU_SOURCE", "-O2", "-Wall", "-Wextra", "-Werror", "-static", "-s"],
  ...["-fstack-protector-strong", "-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections"],
];

function findCompiler() {
  const works = (name) => spawnSync(name, ["--version"]).status === 0;
  if (works("musl-gcc")) {
    // musl comes without the kernel's headers, so the system's are searched last.
    const triplet = `${process.arch === "arm64" ? "aarch64" : "x86_64"}-linux-gnu`;
    return ["musl-gcc", "-idirafter", "/usr/include", "-idirafter", `/usr/include/${triplet}`];
  }
  return works("cc") ? ["cc"] : null;
}

function filesOf(folder) {
  return readdirSync(join(guest, folder)).map((name) => join(guest, folder, name));
}

function isUpToDate(folder) {
  const built = statSync(join(target, `dsec-${folder}`), { throwIfNoEntry: false });
  const inputs = [script, join(guest, folder), ...filesOf(folder)];
  return built !== undefined && inputs.every((path) => statSync(path).mtimeMs < built.mtimeMs);
}

function build([compiler, ...compilerFlags], folder) {
  const program = join(target, `dsec-${folder}`);
  // Renamed into place, as sandboxes may be running the old file.
  const temporary = `${program}.${process.pid}`;
  const sources = filesOf(folder).filter((path) => path.endsWith(".c"));
  mkdirSync(target, { recursive: true });
  const { status } = spawnSync(
    compiler,
    [...compilerFlags, ...flags, "-o", temporary, ...sources],
    { stdio: ["ignore", 2, 2] },
  );
  if (status === 0) return renameSync(temporary, program);
  rmSync(temporary, { force: true });
  console.error(`Could not compile guest/${folder} with ${compiler}.`);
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
  const stale = (wanted === undefined ? folders : [wanted]).filter((name) => !isUpToDate(name));
  if (stale.length === 0) return;
  const compiler = findCompiler();
  if (compiler === null) return skip("live sandboxes need musl-gcc or cc; the simulator does not");
  for (const folder of stale) build(compiler, folder);
}

main(process.argv[2]);
