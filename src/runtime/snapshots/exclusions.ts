/** The paths that a caller leaves out of a snapshot, as the places that they are in the sandbox. */
import { constants } from "node:os";
import { partsOf } from "../../archive/names.ts";
import type { TarEntry } from "../../archive/read.ts";
import type { AgentResult, Launch } from "../agent/session.ts";
import type { AgentLine } from "../edge/agent-line.ts";
import { fieldProblem, problem, quoted } from "../problem.ts";

export type Line = Pick<AgentLine, "start" | "use">;

/** An excluded path, or a folder on the way to one. Names are raw: see archive/names.ts. */
export interface Place {
  fate: "kept" | "emptied" | "gone";
  /** Set for a folder that stays. */
  folder?: Pick<TarEntry, "mode" | "uid" | "gid" | "mtime">;
  readonly children: Map<string, Place>;
}

const timeoutMs = 10 * 60_000;
const maxAnswerBytes = 4 * 2 ** 20;
const maxDepth = 512;
const folderLine = /^folder (\d{1,4}) (\d{1,10}) (\d{1,10}) (\d{1,19}) (\/.*)$/s;
const fateLine = /^(gone|emptied) (-1|\d+) (\/.*)$/s;

const newPlace = (): Place => ({ fate: "kept", children: new Map() });

function placeAt(root: Place, path: string): Place {
  const parts = partsOf(path);
  if (parts.length > maxDepth) {
    throw fieldProblem("exclude", `a path lies more than ${maxDepth} folders deep`);
  }
  return parts.reduce((parent, name) => {
    const place = parent.children.get(name) ?? newPlace();
    parent.children.set(name, place);
    return place;
  }, root);
}

function absolute(path: string, cwd: string): string {
  if (path === "" || path.includes("\0")) {
    throw fieldProblem("exclude", `${quoted(path)} is not a path`);
  }
  // Not normalised, as ".." after a link leads to the parent of its target.
  const whole = path.startsWith("/") ? path : `${cwd}/${path}`;
  if (/[*?]/.test(path.replace(/(^|\/)\*$/, ""))) {
    throw fieldProblem("exclude", `${quoted(path)}: the only wildcard is a last /*, as in DIR/*`);
  }
  return whole;
}

async function askAgent(line: Line, paths: readonly string[]): Promise<AgentResult> {
  const launch: Launch = {
    program: { kind: "resolve", paths },
    ...{ cwd: "/", makesCwd: false, env: {}, user: "0:0", stdin: new Uint8Array() },
    ...{ pty: null, mergesStderr: false, isLossless: false },
    timeoutMs,
    maxOutputBytes: maxAnswerBytes,
  };
  const number = await line.start(launch, () => Promise.resolve(true));
  const result = await line.use((it) => it.collect(number!));
  await line.use((it) => it.acknowledge(number!));
  return result;
}

function linesOf({ end, stdout, stderr }: AgentResult, isInGuest: boolean): string[] {
  if (end.exitCode !== 0) {
    const said = end.cause === "exited" ? quoted(Buffer.from(stderr.head).toString().trim()) : "";
    const cause = `the paths could not be looked up in the sandbox: ${said || end.cause}`;
    const isOurs = end.exitCode === constants.errno.EIO || end.cause === "node-oom";
    throw problem(isOurs && !isInGuest ? "unavailable" : "conflict", cause);
  }
  if (stdout.totalBytes > stdout.head.length + stdout.tail.length) {
    throw fieldProblem("exclude", "these files have too many other hard links", "too-large");
  }
  return Buffer.concat([stdout.head, stdout.tail]).toString("latin1").split("\0").slice(0, -1);
}

function readLines(lines: readonly string[], exclude: readonly string[]): Place {
  const root = newPlace();
  const unanswered = new Set(exclude.keys());
  for (const line of lines) {
    const [, mode, uid, gid, seconds, folderPath] = folderLine.exec(line) ?? [];
    if (folderPath !== undefined) {
      const mtime = new Date(Math.min(Number(seconds), 2 ** 33 - 1) * 1000);
      const owner = { uid: Number(uid), gid: Number(gid) };
      placeAt(root, folderPath).folder = { mode: Number(mode), ...owner, mtime };
      continue;
    }
    const [, fate, index, path] = fateLine.exec(line) ?? [];
    if (path === undefined) continue;
    unanswered.delete(Number(index));
    const place = placeAt(root, path);
    if (place === root) {
      const given = quoted(exclude[Number(index)] ?? path);
      throw fieldProblem("exclude", `${given} is the whole of the sandbox's files`);
    }
    if (place.fate !== "gone") place.fate = fate === "gone" ? "gone" : "emptied";
  }
  // Most likely a slip, which would leave in the snapshot what it was meant to hide.
  for (const path of [...unanswered].map((index) => exclude[index]!)) {
    const kind = path.endsWith("*") ? "folder" : "file or folder";
    const hint = /[[{~]/.test(path) ? "; brackets, braces and ~ are taken as they stand" : "";
    throw fieldProblem("exclude", `${quoted(path)}: the sandbox has no such ${kind}${hint}`);
  }
  return root;
}

/** Returns the root. A link that is excluded takes its target along, as a file does its links. */
export async function resolveExclusions(
  { line, cwd, isInGuest }: { line: Line; cwd: string; isInGuest: boolean },
  exclude: readonly string[],
): Promise<Place> {
  if (exclude.length === 0) return newPlace();
  const paths = exclude.map((path) => absolute(path, cwd));
  return readLines(linesOf(await askAgent(line, paths), isInGuest), exclude);
}
