import { accessSync, constants, statSync } from "node:fs";
import { delimiter, resolve } from "node:path";

const browserNames = ["chromium", "chromium-browser", "google-chrome", "google-chrome-stable"];

function isExecutable(path) {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

/** The absolute path of a program on PATH, or undefined. */
export function findOnPath(name) {
  const folders = (process.env.PATH ?? "").split(delimiter).filter(Boolean);
  return folders.map((folder) => resolve(folder, name)).find(isExecutable);
}

/** The browser for the tests, or undefined. A wrong setting throws, or it would hide as a skip. */
export function findChromium() {
  const setting = process.env.DSEC_CHROMIUM;
  if (!setting) return browserNames.map(findOnPath).find(Boolean);
  const path = isExecutable(setting) ? resolve(setting) : findOnPath(setting);
  if (!path) throw new Error(`DSEC_CHROMIUM is "${setting}", which is not an executable file.`);
  return path;
}
