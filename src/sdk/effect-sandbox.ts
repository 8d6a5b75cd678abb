/** A sandbox and its commands, for Effect. Each member does what its namesake with Promises does. */
import * as Effect from "effect/Effect";
import type * as Scope from "effect/Scope";
import * as Stream from "effect/Stream";
import type { CommandSummary, SignalName, TerminalSize } from "./api/commands.ts";
import type { FileEntry } from "./api/entries.ts";
import type { ImageInfo } from "./api/images.ts";
import type { NetworkRules } from "./api/network.ts";
import type { SandboxInfo } from "./api/sandboxes.ts";
import type { InputAction } from "./api/screen.ts";
import type { TrajectoryEntry } from "./api/trajectories.ts";
import type { Command as PlainCommand } from "./command.ts";
import { abortable, consume, request, type Request, scoped, streamOf } from "./effect-bridge.ts";
import { type DsecError, hasCode } from "./error.ts";
import type {
  FileOptions,
  Files as PlainFiles,
  ListOptions,
  UploadOptions,
  WriteOptions,
} from "./files.ts";
import type { ForkOptions } from "./fork.ts";
import type { Program, RunOptions as PlainRun, StartOptions as PlainStart } from "./launch.ts";
import type { OutputChunk, OutputOptions } from "./output.ts";
import type { CommandResult } from "./result.ts";
import type {
  CreatedSandbox as PlainCreated,
  NetworkOptions,
  Sandbox as PlainSandbox,
  SnapshotOptions,
} from "./sandbox.ts";
import type { Verification, VerifyOptions } from "./verify.ts";
import type { TrajectoryEvent, TrajectoryOptions } from "./trajectory.ts";

/** Interruption takes the place of a signal. */
export type Unsignalled<Options> = Omit<Options, "signal">;
export type RunOptions = Omit<PlainRun, "signal" | "onStdout" | "onStderr">;
export type StartOptions = Unsignalled<PlainStart>;

export interface Command {
  readonly id: string;
  /** Interruption ends the wait, and not the command. */
  wait(): Request<CommandResult>;
  output(options?: Unsignalled<OutputOptions>): Stream.Stream<OutputChunk, DsecError>;
  write(data: string | Uint8Array): Request<void>;
  closeStdin(): Request<void>;
  resize(size: TerminalSize): Request<void>;
  kill(signal?: SignalName): Request<void>;
}

interface Runner<P> {
  /** Interruption kills the command. */
  run(command: P, options?: RunOptions): Request<CommandResult>;
  /** The end of the scope kills the command, and all that it started. */
  start(command: P, options?: StartOptions): Request<Command, Scope.Scope>;
}

export interface Shell extends Runner<string> {
  readonly name: string;
}

interface Files {
  read(path: string, options?: Unsignalled<FileOptions>): Request<Uint8Array>;
  readText(path: string, options?: Unsignalled<FileOptions>): Request<string>;
  readStream(
    path: string,
    options?: Unsignalled<FileOptions>,
  ): Stream.Stream<Uint8Array, DsecError>;
  write<E = never, R = never>(
    path: string,
    data: string | Uint8Array | Stream.Stream<Uint8Array | string, E, R>,
    options?: Unsignalled<WriteOptions>,
  ): Effect.Effect<void, DsecError | E, R>;
  upload(localPath: string, path: string, options?: Unsignalled<UploadOptions>): Request<void>;
  download(path: string, localPath: string, options?: Unsignalled<FileOptions>): Request<void>;
  stat(path: string, options?: Unsignalled<FileOptions>): Request<FileEntry | null>;
  list(path: string, options?: Unsignalled<ListOptions>): Request<FileEntry[]>;
  makeFolder(path: string, options?: Unsignalled<FileOptions>): Request<void>;
  move(path: string, to: string, options?: Unsignalled<FileOptions>): Request<void>;
  remove(path: string, options?: Unsignalled<FileOptions>): Request<void>;
}

export interface Sandbox extends Runner<Program> {
  readonly id: string;
  readonly files: Files;
  readonly screen: {
    capture(): Request<Uint8Array>;
    send(actions: readonly InputAction[]): Request<void>;
  };
  command(id: string): Command;
  commands(): Request<CommandSummary[]>;
  shell(name?: string): Shell;
  fetch(port: number, path?: string, init?: Unsignalled<RequestInit>): Request<Response>;
  snapshot(name: string, options?: Unsignalled<SnapshotOptions>): Request<ImageInfo>;
  /** The end of the scope removes them. */
  fork(count: number, options?: Unsignalled<ForkOptions>): Request<CreatedSandbox[], Scope.Scope>;
  setNetwork(rules: NetworkRules, options?: Unsignalled<NetworkOptions>): Request<SandboxInfo>;
  trajectory(options?: Unsignalled<TrajectoryOptions>): Stream.Stream<TrajectoryEntry, DsecError>;
  events(options?: Unsignalled<TrajectoryOptions>): Request<TrajectoryEvent[]>;
  /** Interruption ends the wait, and not the verifier. */
  verify(command: Program, options: Unsignalled<VerifyOptions>): Request<Verification>;
  setTtl(ttlMs: number, options?: { readonly onlyLonger?: boolean }): Request<SandboxInfo>;
  pause(): Request<SandboxInfo>;
  resume(): Request<SandboxInfo>;
  inspect(): Request<SandboxInfo>;
  remove(): Request<SandboxInfo>;
}

export interface CreatedSandbox extends Sandbox {
  readonly info: SandboxInfo;
}

function commandOf(plain: PlainCommand): Command {
  return {
    id: plain.id,
    wait: () => abortable((signal) => plain.wait({ signal })),
    output: (options) => streamOf((signal) => plain.output({ ...options, signal })),
    write: (data) => request(() => plain.write(data)),
    closeStdin: () => request(() => plain.closeStdin()),
    resize: (size) => request(() => plain.resize(size)),
    kill: (signal) => request(() => plain.kill(signal)),
  };
}

async function killIfThere(command: PlainCommand): Promise<void> {
  await command.kill().catch((error: unknown) => {
    const isTakenOver = hasCode(error, "conflict") && error.field === "holder";
    if (!hasCode(error, "ended") && !isTakenOver) throw error;
  });
}

function runnerOf<P>(plain: {
  run(command: P, options: PlainRun): Promise<CommandResult>;
  start(command: P, options: PlainStart): Promise<PlainCommand>;
}): Runner<P> {
  return {
    run: (command, options) => abortable((signal) => plain.run(command, { ...options, signal })),
    start: (command, options) =>
      scoped((signal) => plain.start(command, { ...options, signal }), killIfThere).pipe(
        Effect.map(commandOf),
      ),
  };
}

function filesOf(plain: PlainFiles): Files {
  return {
    read: (path, options) => abortable((signal) => plain.read(path, { ...options, signal })),
    readText: (path, options) =>
      abortable((signal) => plain.readText(path, { ...options, signal })),
    readStream: (path, options) =>
      streamOf((signal) => plain.readStream(path, { ...options, signal })),
    write: (path, data, options) =>
      typeof data === "object" && Stream.StreamTypeId in data
        ? consume(data, (items, signal) => plain.write(path, items, { ...options, signal }))
        : abortable((signal) => plain.write(path, data, { ...options, signal })),
    upload: (localPath, path, options) =>
      abortable((signal) => plain.upload(localPath, path, { ...options, signal })),
    download: (path, localPath, options) =>
      abortable((signal) => plain.download(path, localPath, { ...options, signal })),
    stat: (path, options) => abortable((signal) => plain.stat(path, { ...options, signal })),
    list: (path, options) => abortable((signal) => plain.list(path, { ...options, signal })),
    makeFolder: (path, options) =>
      abortable((signal) => plain.makeFolder(path, { ...options, signal })),
    move: (path, to, options) =>
      abortable((signal) => plain.move(path, to, { ...options, signal })),
    remove: (path, options) => abortable((signal) => plain.remove(path, { ...options, signal })),
  };
}

export function scopedSandboxes(
  make: (signal: AbortSignal) => Promise<PlainCreated[] & AsyncDisposable>,
): Request<CreatedSandbox[], Scope.Scope> {
  return scoped(make, (made) => made[Symbol.asyncDispose]()).pipe(
    Effect.map((made) => made.map((it) => ({ ...sandboxOf(it), info: it.info }))),
  );
}

export function sandboxOf(plain: PlainSandbox): Sandbox {
  return {
    id: plain.id,
    files: filesOf(plain.files),
    ...runnerOf<Program>(plain),
    command: (id) => commandOf(plain.command(id)),
    commands: () => request(() => plain.commands()),
    shell(name) {
      const shell = plain.shell(name);
      return { name: shell.name, ...runnerOf(shell) };
    },
    fetch: (port, path, init) =>
      abortable((signal) => plain.fetch(port, path, { ...init, signal })),
    screen: {
      capture: () => request(() => plain.screen.capture()),
      send: (actions) => request(() => plain.screen.send(actions)),
    },
    snapshot: (name, options) =>
      abortable((signal) => plain.snapshot(name, { ...options, signal })),
    fork: (count, options) =>
      scopedSandboxes((signal) => plain.fork(count, { ...options, signal })),
    setNetwork: (rules, options) =>
      abortable((signal) => plain.setNetwork(rules, { ...options, signal })),
    trajectory: (options) => streamOf((signal) => plain.trajectory({ ...options, signal })),
    events: (options) => abortable((signal) => plain.events({ ...options, signal })),
    verify: (command, options) =>
      abortable((signal) => plain.verify(command, { ...options, signal })),
    setTtl: (ttlMs, options) => request(() => plain.setTtl(ttlMs, options)),
    pause: () => request(() => plain.pause()),
    resume: () => request(() => plain.resume()),
    inspect: () => request(() => plain.inspect()),
    remove: () => request(() => plain.remove()),
  };
}
