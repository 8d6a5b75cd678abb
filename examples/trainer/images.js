/** Images made of this machine's own programs, so that the example needs no registry. */
import { execFileSync, spawnSync } from "node:child_process";
import { cpSync, mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

async function importFolder(dsec, name, fill) {
  const folder = mkdtempSync(join(tmpdir(), "trainer-"));
  try {
    const root = join(folder, "root");
    mkdirSync(root);
    fill(root);
    await dsec.images.import(name, root);
    return name;
  } finally {
    rmSync(folder, { recursive: true });
  }
}

/** A distribution's Node, such as Debian's, keeps some of its built-in modules in files. */
export const nodeFiles = (process.config.target_defaults.defines ?? []).flatMap(
  (it) => /^NODE_SHARED_BUILTIN_\w+=(.+)/.exec(it)?.[1] ?? [],
);

/** Once. `programs` gives each one's file by its name in /bin. */
async function importPrograms(dsec, name, programs, files = []) {
  if ((await dsec.images.list()).some((it) => it.name === name)) return name;
  return importFolder(dsec, name, (root) => {
    for (const file of files) cpSync(realpathSync(file), join(root, file));
    for (const [program, file] of Object.entries(programs)) {
      cpSync(realpathSync(file), join(root, "bin", program));
      const needs = spawnSync("ldd", [file], { encoding: "utf8" }).stdout;
      for (const [library] of needs.matchAll(/\/\S+(?= \(0x)/g)) {
        // Conda's programs look for theirs beside themselves.
        const moved = library.replace(`${dirname(file)}/../`, "/");
        cpSync(realpathSync(library), join(root, moved));
      }
    }
  });
}

export function taskImage(dsec) {
  const find = (name) => execFileSync("sh", ["-c", `command -v ${name}`], { encoding: "utf8" });
  const programs = ["sh", "cat", "sleep"].map((name) => [name, find(name).trim()]);
  return importPrograms(dsec, "trainer-task", Object.fromEntries(programs));
}

export function nodeImage(dsec) {
  const programs = { node: process.execPath };
  return importPrograms(dsec, `trainer-node:${process.version}`, programs, nodeFiles);
}

/** This folder and the SDK, at /agent. To create sandboxes and run commands, it needs no package. */
export function agentLayer(dsec) {
  const sdk = dirname(createRequire(import.meta.url).resolve("dsec-ts/package.json"));
  const here = dirname(fileURLToPath(import.meta.url));
  return importFolder(dsec, "trainer-agent", (root) => {
    for (const file of ["worker.js", "episode.js", "model.js"]) {
      cpSync(join(here, file), join(root, "agent", file));
    }
    writeFileSync(join(root, "agent/package.json"), '{ "type": "module" }');
    for (const part of ["package.json", "dist/sdk"]) {
      cpSync(join(sdk, part), join(root, "agent/node_modules/dsec-ts", part), { recursive: true });
    }
  });
}
