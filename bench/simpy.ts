import { execFileSync } from "node:child_process";
import { existsSync } from "node:fs";

export const simpyVersion = "4.1.1";
const folder = "build/simpy";

/** Events a second, or the reason why SimPy could not run. */
export function simpyEventsPerSecond(timers: number, events: number): number | string {
  const python = (...args: string[]): string =>
    execFileSync("python3", args, {
      encoding: "utf8",
      stdio: "pipe",
      env: { ...process.env, PYTHONPATH: folder },
    });
  try {
    if (!existsSync(folder))
      python("-m", "pip", "install", "--target", folder, `simpy==${simpyVersion}`);
    return Number(python("bench/bare_simpy.py", String(timers), String(events)));
  } catch (error) {
    return `needs python3 with pip (${(error as Error).message.split("\n")[0]})`;
  }
}
