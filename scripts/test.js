// `npm test`. Installing Debian's packages and checking the code take minutes each, and one core each.
import { spawn } from "node:child_process";
import { once } from "node:events";

async function run(command, ...args) {
  // On Windows npm is a batch file.
  const shell = process.platform === "win32" && command !== process.execPath;
  const [status] = await once(spawn(command, args, { stdio: "inherit", shell }), "exit");
  return status === 0;
}

const setUp = (...flags) => run(process.execPath, "scripts/set-up.js", ...flags);
const check = async () => (await setUp("--only=dependencies")) && run("npm", "run", "check");

const isReady = await Promise.all([setUp("--tests", "--only=programs"), check()]);
const hasPassed =
  isReady.every(Boolean) &&
  (await setUp("--tests", "--only=build")) &&
  (await run(process.execPath, "node_modules/vitest/vitest.mjs", "run", ...process.argv.slice(2)));
process.exitCode = hasPassed ? 0 : 1;
