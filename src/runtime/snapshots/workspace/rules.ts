/** What a verification asks for, as places in the images. The agent has no say in where a path leads. */
import { rawName } from "../../../archive/names.ts";
import { limits } from "../../../sdk/api/limits.ts";
import type { GivenFile } from "../../link/messages.ts";
import { fieldProblem, quoted } from "../../problem.ts";
import { mountPoints, platformPaths } from "../platform-files.ts";
import { type Destination, follow, type Shown } from "./view.ts";

export interface Wishes {
  /** Relative paths start here. */
  readonly cwd: string;
  readonly workspace: readonly string[];
  readonly ignore: readonly string[];
  readonly files: readonly GivenFile[];
  /** Where the verifier's command starts. */
  readonly commandCwd: string;
  readonly protect: readonly string[];
}

/** A place that was named, or a folder on the way to one. */
export interface Rule {
  isWorkspace?: true;
  isIgnored?: true;
  /** The agent may not put anything but a folder here. */
  isFolder?: true;
  /** One of the request's `files` is here or below. */
  holdsFiles?: true;
  file?: GivenFile;
  readonly children: Map<string, Rule>;
}

export interface Rules {
  readonly root: Rule;
  /** Each is a name, cut at its stars. */
  readonly ignoredNames: readonly (readonly string[])[];
}

const anywhere = "**/";
const obstacles = {
  loop: "is a loop of symlinks in the image",
  file: "lies below a file of the image",
  mount: `lies in one of /${mountPoints.join(", /")}, which no layer holds`,
};

/** Without a regular expression, which could be made to backtrack. */
export function matches(pieces: readonly string[], name: string): boolean {
  const [first, last] = [pieces[0]!, pieces.at(-1)!];
  if (pieces.length === 1) return name === first;
  let at = name.startsWith(first) ? first.length : -1;
  for (const piece of pieces.slice(1, -1)) {
    if (at >= 0 && (at = name.indexOf(piece, at)) >= 0) at += piece.length;
  }
  return at >= 0 && at <= name.length - last.length && name.endsWith(last);
}

/** Why some driver might fail to start on a layer that has this path. */
export function flawOf(parts: readonly string[]): string | null {
  const { nameLength, workspaceDepth, workspacePathBytes } = limits;
  if (parts.length > workspaceDepth) return `lies more than ${workspaceDepth} folders deep`;
  if (parts.join("/").length > workspacePathBytes)
    return `is over ${workspacePathBytes} bytes long`;
  if (parts.some((it) => it.length > nameLength)) return `has a name of over ${nameLength} bytes`;
  const isDeletion = parts.some((it) => it.startsWith(".wh."));
  return isDeletion ? "has a name that starts with .wh., as deletions do" : null;
}

function namePattern(text: string): string[] {
  const name = text.slice(anywhere.length);
  if (/^[^/?]+$/.test(name)) return rawName(name).split("*");
  throw fieldProblem("ignore", `${quoted(text)}: after **/ comes one name, which may have stars`);
}

class RuleMaker {
  readonly root: Rule = { children: new Map() };
  private readonly clean: Shown;
  private readonly cwd: string;

  constructor(clean: Shown, cwd: string) {
    this.clean = clean;
    this.cwd = cwd;
  }

  async addWorkspace(path: string): Promise<void> {
    const { parts } = await this.require("workspace", path);
    this.trailTo(parts).at(-1)!.isWorkspace = true;
  }

  async ignore(path: string): Promise<void> {
    this.pin((await this.require("ignore", path)).parts);
  }

  async addFile(field: string, file: GivenFile): Promise<void> {
    const { parts, found } = await this.require(field, file.path);
    const trail = this.trailTo(parts);
    const own = trail.at(-1)!;
    const isFolder = found?.kind === "folder" || own.children.size > 0 || file.path.endsWith("/");
    if (isFolder || own.file || trail.some((it) => it.file)) {
      const cause = "is a folder, or is at or below another of the files";
      throw fieldProblem(field, `${quoted(file.path)} ${cause}`);
    }
    for (const rule of trail) rule.holdsFiles = rule.isFolder = true;
    own.file = file;
  }

  /** For the paths without which the verifier could not start. Nobody asked for these. */
  async keepFromAgent(path: string, as: "is" | "folder"): Promise<void> {
    const { parts, obstacle } = await this.locate(path);
    if (obstacle !== null) return;
    if (as === "is") this.pin(parts);
    else for (const rule of this.trailTo(parts)) rule.isFolder = true;
  }

  private pin(parts: readonly string[]): void {
    const trail = this.trailTo(parts);
    for (const rule of trail) rule.isFolder = true;
    trail.at(-1)!.isIgnored = true;
  }

  /** The symlinks on the way stay as the images have them, or the path would lead elsewhere. */
  private async locate(path: string): Promise<Destination> {
    const whole = path.startsWith("/") ? path : `${this.cwd}/${path}`;
    const destination = await follow(this.clean, rawName(whole).split("/"), mountPoints);
    for (const link of destination.links) this.pin(link);
    return destination;
  }

  private async require(field: string, path: string): Promise<Destination> {
    const refuse = (cause: string): never => {
      throw fieldProblem(field, `${quoted(path)} ${cause}`);
    };
    if (!field.startsWith("files") && /[*?]/.test(path)) {
      refuse(`has a wildcard; ${field === "ignore" ? "only **/NAME may" : "name its folder"}`);
    }
    const destination = await this.locate(path);
    const { parts, obstacle } = destination;
    if (obstacle !== null) refuse(obstacles[obstacle]);
    if (parts.length === 0) refuse("is the whole of the sandbox's files");
    const flaw = flawOf(parts);
    if (flaw !== null) refuse(flaw);
    return destination;
  }

  private trailTo(parts: readonly string[]): Rule[] {
    const trail = [this.root];
    for (const name of parts) {
      const { children } = trail.at(-1)!;
      if (!children.has(name)) children.set(name, { children: new Map() });
      trail.push(children.get(name)!);
    }
    return trail;
  }
}

/** `clean` is the sandbox's own layers with the tests' on top. */
export async function rulesOf(clean: Shown, wishes: Wishes): Promise<Rules> {
  const maker = new RuleMaker(clean, wishes.cwd);
  for (const [at, file] of wishes.files.entries()) await maker.addFile(`files[${at}].path`, file);
  for (const path of wishes.workspace) await maker.addWorkspace(path);
  const isName = (text: string): boolean => text.startsWith(anywhere);
  for (const path of wishes.ignore) if (!isName(path)) await maker.ignore(path);
  for (const path of [...platformPaths, ...wishes.protect]) await maker.keepFromAgent(path, "is");
  await maker.keepFromAgent(wishes.commandCwd, "folder");
  return { root: maker.root, ignoredNames: wishes.ignore.filter(isName).map(namePattern) };
}
