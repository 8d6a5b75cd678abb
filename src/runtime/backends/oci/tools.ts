/** Finds the machine's programs that this driver runs. */
import { execFile } from "node:child_process";
import { accessSync, constants, statSync } from "node:fs";
import { delimiter, resolve } from "node:path";
import { promisify } from "node:util";
import { InputError } from "../../../core/errors.ts";

export interface OciRuntime {
  readonly path: string;
  /** The first line of `--version`. */
  readonly version: string;
  /** crun can leave cgroups to us. Any other runtime is driven as runc is. */
  readonly isCrun: boolean;
}

export const runTool = promisify(execFile);

function isProgram(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

/** Also looks in the sbin folders, which the PATH of `su` or of a service may lack. */
export function findTool(name: string): string | undefined {
  const folders = [...(process.env.PATH ?? "").split(delimiter), "/usr/sbin", "/sbin"];
  const paths = name.includes("/")
    ? [resolve(name)]
    : folders.filter((it) => it !== "").map((it) => resolve(it, name));
  return paths.find(isProgram);
}

export async function findRuntime(wanted?: string): Promise<OciRuntime> {
  const path = wanted === undefined ? (findTool("crun") ?? findTool("runc")) : findTool(wanted);
  if (path === undefined) {
    const lack = wanted === undefined ? "neither crun nor runc is" : `${wanted} is not`;
    throw new InputError({ message: `${lack} installed` });
  }
  const { stdout } = await runTool(path, ["--version"], { timeout: 20_000 }).catch(
    (error: Error) => {
      throw new InputError({ message: `${path} does not run: ${error.message.trim()}` });
    },
  );
  const [version = ""] = stdout.split("\n");
  return { path, version, isCrun: version.startsWith("crun") };
}
