import { execFile } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect } from "vitest";
import { tempFolder } from "../sim/run.ts";

export const root = fileURLToPath(new URL("../..", import.meta.url));
export const bin = join(root, "dist/cli/main.js");

export function folderWith(files = {}) {
  const folder = tempFolder();
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content);
  }
  return folder;
}

export function execute(cwd, command, ...args) {
  return new Promise((resolve) => {
    execFile(command, args, { cwd, maxBuffer: 2 ** 26 }, (error, out, err) =>
      resolve({ code: error === null ? 0 : (error.code ?? error.signal), out, err }),
    );
  });
}

export async function succeed(cwd, command, ...args) {
  const { code, out, err } = await execute(cwd, command, ...args);
  expect(code, out + err).toBe(0);
  return out;
}

export const dsec = (cwd, ...args) => execute(cwd, bin, ...args);

/** Fails if stdout holds anything but one JSON value. */
export const simJson = async (cwd, ...args) =>
  JSON.parse(await succeed(cwd, bin, "sim", "--json", ...args));
