/** The bodies of requests and replies, as guest/agent/protocol.h describes them. */
import { InputError } from "../../core/errors.ts";
import { type Hits, hitsOf } from "./hits.ts";
import {
  type AgentEnd,
  AgentGone,
  type AgentSession,
  type Chunk,
  type Description,
  type Launch,
  type Offsets,
  type Program,
} from "./session.ts";

/** Agents outlive an upgrade, so an edge with a later version must go on speaking this one. */
const PROTOCOL_VERSION = 5;
const MAX_COMMANDS = 256;
const MAX_OUTPUT_BYTES = 64 * 2 ** 20;
const PAGE_HEADER_BYTES = 64;
const PAGE_TRAILER_BYTES = 8;
const DESCRIPTION_BYTES = 20;
const MAX_U32 = 2 ** 32 - 1;
export const MAX_PAGE_BYTES = 512 * 1024;
export const MAX_REPLY_BYTES = PAGE_HEADER_BYTES + 2 * MAX_PAGE_BYTES + PAGE_TRAILER_BYTES;

export const requestTypes = {
  start: 1,
  read: 2,
  write: 3,
  resize: 4,
  signal: 5,
  acknowledge: 6,
  ping: 7,
  holdClock: 8,
  describe: 9,
  letGo: 10,
} as const;

const readModes = { follow: 1, collect: 2, peek: 3 } as const;
export type ReadMode = keyof typeof readModes;

const programKinds: Record<Program["kind"], number> = {
  exec: 1,
  shell: 2,
  "read-file": 3,
  "write-file": 4,
  pack: 5,
  unpack: 6,
  connect: 7,
  resolve: 8,
  protect: 9,
  entries: 10,
};

const causes = [null, "exited", "signalled", "timeout", "oom", "node-oom"] as const;

/** The agent ends a session over a malformed request, so the client sends none. */
export function checked(name: string, value: number, max: number = MAX_U32): number {
  if (Number.isInteger(value) && value >= 0 && value <= max) return value;
  throw new InputError({ message: `${name} must be a whole number from 0 to ${max}: ${value}` });
}

export function words(...values: number[]): Buffer {
  const bytes = Buffer.allocUnsafe(4 * values.length);
  values.forEach((value, index) => bytes.writeUInt32LE(value, 4 * index));
  return bytes;
}

function halves(name: string, value: number): [number, number] {
  checked(name, value, Number.MAX_SAFE_INTEGER);
  return [value % 2 ** 32, Math.floor(value / 2 ** 32)];
}

function argumentsOf(program: Program): readonly string[] {
  if (program.kind === "shell") return program.text === null ? [] : [program.text];
  if (program.kind === "connect") return [];
  if ("paths" in program) return program.paths;
  if (program.kind === "entries") {
    const { action, path, owner = "", words } = program;
    return [action, path, owner, ...(words.length > 0 ? words : [""])];
  }
  if (program.kind !== "exec") {
    return "owner" in program && program.owner ? [program.path, program.owner] : [program.path];
  }
  if (program.argv.length === 0) throw new InputError({ message: "argv is empty" });
  return program.argv;
}

function modeOrPort(program: Program): number {
  if (program.kind === "connect") return checked("port", program.port, 65535);
  if (program.kind !== "write-file" || program.mode === null) return MAX_U32;
  return checked("mode", program.mode, 0o7777);
}

export function encodeSize(cols: number, rows: number): [number, number] {
  return [checked("cols", cols, 65535), checked("rows", rows, 65535)];
}

export function encodeLaunch(launch: Launch): Uint8Array[] {
  const { program, stdin, pty, records } = launch;
  const argv = argumentsOf(program);
  const env = Object.entries(launch.env).map(([name, value]) => `${name}=${value}`);
  const strings = [launch.cwd, launch.user, ...argv, ...env];
  if (strings.some((text) => text.includes("\0"))) {
    throw new InputError({ message: "a command's arguments, paths and variables may hold no NUL" });
  }
  const flags = [
    launch.makesCwd,
    stdin === "open",
    pty !== null,
    launch.mergesStderr,
    launch.isLossless,
    launch.allowsSetuid === true,
    records !== undefined,
    launch.allowsTracing === true,
  ];
  const header = words(
    programKinds[program.kind],
    flags.reduce((bits, isSet, index) => bits | (Number(isSet) << index), 0),
    ...halves("timeoutMs", Math.ceil(launch.timeoutMs)),
    checked("maxOutputBytes", launch.maxOutputBytes, MAX_OUTPUT_BYTES),
    ...encodeSize(pty?.cols ?? 0, pty?.rows ?? 0),
    modeOrPort(program),
    argv.length,
    env.length,
  );
  const files = records === undefined ? [] : [words(records.length), records];
  const input = stdin === "open" ? [] : [stdin];
  return [header, Buffer.from(`${strings.join("\0")}\0`), ...files, ...input];
}

export function encodeRead(mode: ReadMode, from: Offsets, waitMs: number): Buffer {
  return words(
    readModes[mode],
    Math.min(Math.max(Math.ceil(waitMs), 0), MAX_U32),
    ...halves("the stdout offset", from.stdout),
    ...halves("the stderr offset", from.stderr),
  );
}

export function encodeWrite(offset: number | null, closes: boolean): Buffer {
  const position = offset === null ? [MAX_U32, MAX_U32] : halves("the stdin offset", offset);
  return words(...position, Number(closes));
}

export function demand(isSound: boolean, subject: string): asserts isSound {
  if (!isSound) throw new AgentGone(`the agent broke the protocol: ${subject}`);
}

export function decodeNothing(body: Buffer): void {
  demand(body.length === 0, "a reply that should be empty is not");
}

export function decodeGreeting(body: Buffer): AgentSession["greeting"] {
  demand(body.length >= 4, "its greeting has no version");
  const version = body.readUInt32LE(0);
  if (version !== PROTOCOL_VERSION) {
    throw new AgentGone(`the agent speaks protocol ${version}, and this edge ${PROTOCOL_VERSION}`);
  }
  const count = body.length / 4 - 2;
  demand(Number.isInteger(count) && count >= 0 && count <= MAX_COMMANDS, "its greeting's size");
  const highestNumber = body.readUInt32LE(4);
  const held = Array.from({ length: count }, (_, index) => body.readUInt32LE(8 + 4 * index));
  demand(
    held.every((number) => number >= 1 && number <= highestNumber),
    "it holds a command that never started",
  );
  return { highestNumber, held };
}

export interface StreamPage extends Chunk {
  readonly totalBytes: number;
}

export interface Page {
  /** Set once the command has ended, whether or not this page is the last. */
  readonly end: AgentEnd | null;
  /** How many of each stream's first bytes are kept. */
  readonly headBytes: number;
  readonly stdout: StreamPage;
  readonly stderr: StreamPage;
  readonly hits: Hits;
}

function readCount(body: Buffer, at: number): number {
  const count = body.readUInt32LE(at) + body.readUInt32LE(at + 4) * 2 ** 32;
  demand(Number.isSafeInteger(count), "a count is too large");
  return count;
}

/** Empty for a command that was acknowledged meanwhile. */
export function decodeDescription(body: Buffer): Description | null {
  if (body.length === 0) return null;
  demand(body.length === DESCRIPTION_BYTES, "a description's length");
  const written = { stdout: readCount(body, 4), stderr: readCount(body, 12) };
  return { pid: body.readUInt32LE(0), written };
}

function decodeEnd(body: Buffer): AgentEnd | null {
  const cause = causes[body.readUInt32LE(0)];
  const exitCode = body.readUInt32LE(4);
  const signal = body.readUInt32LE(8);
  demand(cause !== undefined && exitCode <= 255 && signal <= 64, "a command's end");
  return cause === null ? null : { cause, exitCode, signal, durationMs: readCount(body, 12) };
}

function decodeStream(body: Buffer, at: number, bytesAt: number, from: number): StreamPage {
  const totalBytes = readCount(body, at);
  const offset = readCount(body, at + 8);
  const length = body.readUInt32LE(at + 16);
  demand(length <= MAX_PAGE_BYTES && bytesAt + length <= body.length, "a page's length");
  demand(offset >= from && offset + length <= Math.max(totalBytes, from), "a page's offset");
  demand(length > 0 || offset >= totalBytes, "a page withholds output");
  return { totalBytes, offset, bytes: body.subarray(bytesAt, bytesAt + length) };
}

export function decodePage(body: Buffer, from: Offsets): Page {
  demand(body.length >= PAGE_HEADER_BYTES, "a page has no header");
  const headBytes = body.readUInt32LE(20);
  demand(headBytes <= MAX_OUTPUT_BYTES / 2, "it keeps too much output");
  const stdout = decodeStream(body, 24, PAGE_HEADER_BYTES, from.stdout);
  const stderrAt = PAGE_HEADER_BYTES + stdout.bytes.length;
  const stderr = decodeStream(body, 44, stderrAt, from.stderr);
  const trailer = body.subarray(stderrAt + stderr.bytes.length);
  demand(trailer.length === PAGE_TRAILER_BYTES, "a page's length");
  const hits = { own: hitsOf(trailer.readUInt32LE(0)), others: hitsOf(trailer.readUInt32LE(4)) };
  return { end: decodeEnd(body), headBytes, stdout, stderr, hits };
}
