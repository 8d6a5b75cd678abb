/// <reference lib="esnext.disposable" preserve="true" />
import { randomUUID } from "node:crypto";
import type { CommandList, CommandSummary } from "./api/commands.ts";
import type { ImageInfo, SnapshotRequest } from "./api/images.ts";
import type { NetworkRules } from "./api/network.ts";
import type { SandboxInfo } from "./api/sandboxes.ts";
import type { TrajectoryEntry } from "./api/trajectories.ts";
import { unlessNotFound } from "./clusters/spill.ts";
import { type Command, type Place, RemoteCommand } from "./command.ts";
import { type Files, filesOf, type RemoteFiles } from "./files.ts";
import type { ForkOptions } from "./fork.ts";
import { type Program, run, type RunOptions, start, type StartOptions } from "./launch.ts";
import { type Abortable, refuseUnknown, segment } from "./options.ts";
import { fetchFromPort } from "./port.ts";
import type { CommandResult } from "./result.ts";
import { type Screen, screenOf } from "./screen.ts";
import {
  eventsOf,
  readTrajectory,
  type TrajectoryEvent,
  type TrajectoryOptions,
} from "./trajectory.ts";
import type { Transport } from "./transport.ts";
import { type Verification, verify, type VerifyOptions } from "./verify.ts";

/** Each command starts with the folder, variables and functions that the last one left. */
export interface Shell {
  readonly name: string;
  run(command: string, options?: RunOptions): Promise<CommandResult>;
  start(command: string, options?: StartOptions): Promise<Command>;
}

export interface SnapshotOptions extends Omit<SnapshotRequest, "name">, Abortable {}

export interface NetworkOptions extends Abortable {
  /** A repeat with the same key changes nothing, even after later changes. */
  readonly key?: string | undefined;
}

/** Disposing of it removes it. */
export interface Sandbox extends AsyncDisposable {
  readonly id: string;
  readonly files: Files;
  /** Only a `vm` has one. */
  readonly screen: Screen;
  /** Runs a command to its end. A non-zero exit is a result, and not an error. */
  run(command: Program, options?: RunOptions): Promise<CommandResult>;
  /** Resolves once the command runs. */
  start(command: Program, options?: StartOptions): Promise<Command>;
  /** A command that was started before, perhaps by another process. Sends no request. */
  command(id: string): Command;
  /** The newest 1,000, oldest first. */
  commands(): Promise<CommandSummary[]>;
  /** The persistent shell of this name, or without a name a new one. Sends no request. */
  shell(name?: string): Shell;
  /** HTTP to a port on the sandbox's loopback. */
  fetch(port: number, path?: string, init?: RequestInit): Promise<Response>;
  /** Makes an image of its files as they are now. It runs on. */
  snapshot(name: string, options?: SnapshotOptions): Promise<ImageInfo>;
  /** Starts sandboxes like this one, with its files but not its processes. All of them or none. */
  fork(count: number, options?: ForkOptions): Promise<CreatedSandbox[] & AsyncDisposable>;
  /** Replaces its rules, and cuts the connections that the new ones forbid. */
  setNetwork(rules: NetworkRules, options?: NetworkOptions): Promise<SandboxInfo>;
  /** All that has happened in it so far, in order. It can be read after the sandbox is gone. */
  trajectory(options?: TrajectoryOptions): AsyncIterable<TrajectoryEntry>;
  /** Of that, its denials, floods and limit hits. */
  events(options?: TrajectoryOptions): Promise<TrajectoryEvent[]>;
  /** Runs hidden tests on its workspace, in a clean sandbox. A failed test is a result. */
  verify(command: Program, options: VerifyOptions): Promise<Verification>;
  /** It may run this much longer from now; 0 is for ever. */
  setTtl(ttlMs: number, options?: { readonly onlyLonger?: boolean }): Promise<SandboxInfo>;
  /** Any later use resumes it. */
  pause(): Promise<SandboxInfo>;
  resume(): Promise<SandboxInfo>;
  inspect(): Promise<SandboxInfo>;
  /** Resolves when nothing of it is left but its record. May be repeated. */
  remove(): Promise<SandboxInfo>;
}

export interface CreatedSandbox extends Sandbox {
  /** As it was when it became ready. `inspect` gives the present. */
  readonly info: SandboxInfo;
}

export class RemoteSandbox implements Sandbox {
  readonly id: string;
  readonly #place: Place;
  #files: RemoteFiles | undefined;

  constructor(transport: Transport, id: string, job?: string) {
    this.id = id;
    this.#place = { transport, sandboxPath: `/sandboxes/${segment("id", id)}`, job };
  }

  get files(): RemoteFiles {
    return (this.#files ??= filesOf(this.#place.transport, this.#place.sandboxPath));
  }

  get screen(): Screen {
    return screenOf(this.#place.transport, this.#place.sandboxPath);
  }

  run(command: Program, options?: RunOptions): Promise<CommandResult> {
    return run(this.#place, command, options);
  }

  start(command: Program, options?: StartOptions): Promise<Command> {
    return start(this.#place, command, options);
  }

  command(id: string): Command {
    return new RemoteCommand(this.#place, id);
  }

  async commands(): Promise<CommandSummary[]> {
    return [...(await this.#ask<CommandList>("GET", "/commands")).commands];
  }

  shell(name: string = randomUUID()): Shell {
    const place = { ...this.#place, shell: name };
    return {
      name,
      run: (command, options) => run(place, command, options),
      start: (command, options) => start(place, command, options),
    };
  }

  fetch(port: number, path = "/", init: RequestInit = {}): Promise<Response> {
    return fetchFromPort(this.#place.transport, this.#place.sandboxPath, port, path, init);
  }

  snapshot(name: string, options: SnapshotOptions = {}): Promise<ImageInfo> {
    const { key = randomUUID(), signal, ...rest } = options;
    const path = `${this.#place.sandboxPath}/snapshots`;
    return this.#place.transport.json({
      method: "POST",
      path,
      json: { ...rest, name, key },
      signal,
    });
  }

  async fork(
    count: number,
    options: ForkOptions = {},
  ): Promise<CreatedSandbox[] & AsyncDisposable> {
    // Late, as that module makes sandboxes of this one's class.
    const { fork } = await import("./fork.ts");
    return fork(this.#place.transport, this, count, options);
  }

  async setNetwork(rules: NetworkRules, options: NetworkOptions = {}): Promise<SandboxInfo> {
    const { key = randomUUID(), signal, ...rest } = options;
    refuseUnknown(rest);
    const path = `${this.#place.sandboxPath}/network`;
    return this.#place.transport.json({ method: "PUT", path, json: { ...rules, key }, signal });
  }

  trajectory(options: TrajectoryOptions = {}): AsyncIterable<TrajectoryEntry> {
    return readTrajectory(this.#place.transport, this.#place.sandboxPath, options);
  }

  events(options: TrajectoryOptions = {}): Promise<TrajectoryEvent[]> {
    return eventsOf(readTrajectory(this.#place.transport, this.#place.sandboxPath, options));
  }

  verify(command: Program, options: VerifyOptions): Promise<Verification> {
    return verify(this.#place.transport, this.#place.sandboxPath, command, options);
  }

  setTtl(ttlMs: number, options: { readonly onlyLonger?: boolean } = {}): Promise<SandboxInfo> {
    const path = `${this.#place.sandboxPath}/ttl`;
    return this.#place.transport.json({ method: "PUT", path, json: { ...options, ttlMs } });
  }

  pause(): Promise<SandboxInfo> {
    return this.#ask("POST", "/pause", this.#place.job);
  }

  resume(): Promise<SandboxInfo> {
    return this.#ask("POST", "/resume");
  }

  inspect(): Promise<SandboxInfo> {
    return this.#ask("GET", "");
  }

  remove(): Promise<SandboxInfo> {
    return this.#ask("DELETE", "", this.#place.job);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    if (this.#place.transport.takeoverOf(this.#place.job)) return;
    // Its record may have been dropped, long after its end.
    await this.remove().catch(unlessNotFound);
  }

  #ask<T>(method: string, route: string, endsWorkOf?: string): Promise<T> {
    return this.#place.transport.json({
      method,
      path: this.#place.sandboxPath + route,
      endsWorkOf,
    });
  }
}
