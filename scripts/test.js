// `npm test`. Each step starts as soon as it can, so that no core idles while another step waits.
import { spawn } from "node:child_process";
import { once } from "node:events";

async function run(command, args, env = {}) {
  // On Windows npm is a batch file.
  const shell = process.platform === "win32" && command !== process.execPath;
  const [status] = await once(
    spawn(command, args, { stdio: "inherit", shell, env: { ...process.env, ...env } }),
    "exit",
  );
  return status === 0;
}

const setUp = (step) => run(process.execPath, ["scripts/set-up.js", "--tests", `--only=${step}`]);
const all = async (...steps) => (await Promise.all(steps)).every(Boolean);

const [programs, downloads, dependencies] = ["programs", "downloads", "dependencies"].map(setUp);
const js = dependencies.then((isReady) => isReady && setUp("js"));
const checks = dependencies.then((isReady) => isReady && run("npm", ["run", "check"]));
const guest = all(programs, js).then((isReady) => isReady && setUp("guest"));

const vitest = ["node_modules/vitest/vitest.mjs", "run", ...process.argv.slice(2)];
const hasPassed =
  (await all(guest, downloads)) && (await run(process.execPath, vitest, { DSEC_FROM_BUILD: "1" }));
if (!(await checks)) console.error("`npm run check` did not pass. Its output is further up.");
process.exitCode = hasPassed && (await checks) ? 0 : 1;
