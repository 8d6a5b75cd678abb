import { existsSync, readdirSync, realpathSync } from "node:fs";
import { dirname, join } from "node:path";
import { findOnPath } from "./find-chromium.js";

const debianFolder = "/usr/lib/postgresql";

/** The folder of PostgreSQL's server programs, which Debian keeps off the PATH. */
export function findPostgres() {
  const onPath = findOnPath("initdb");
  if (onPath !== undefined) return dirname(realpathSync(onPath));
  const versions = existsSync(debianFolder) ? readdirSync(debianFolder) : [];
  return versions
    .sort((a, b) => b - a)
    .map((version) => join(debianFolder, version, "bin"))
    .find((folder) => existsSync(join(folder, "initdb")));
}
