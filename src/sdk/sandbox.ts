/// <reference lib="esnext.disposable" preserve="true" />
import { randomUUID } from "node:crypto";
import type { CommandList, CommandSummary } from "./api/commands.ts";
import type { SandboxInfo } from "./api/sandboxes.ts";
import { type Command, RemoteCommand } from "./command.ts";
import { type Files, filesOf, type RemoteFiles } from "./files.ts";
import { type Place, type Program, run, type RunOptions, start } from "./launch.ts";
import type { StartOptions } from "./launch.ts";
import { segment } from "./options.ts";
import { fetchFromPort } from "./port.ts";
import type { CommandResult } from "./result.ts";
import type { Transport } from "./transport.ts";

/** Each command starts with the folder, variables and functions that the last one left. */
export interface Shell {
  readonly name: string;
  run(command: string, options?: RunOptions): Promise<CommandResult>;
  start(command: string, options?: StartOptions): Promise<Command>;
}

/** Disposing of it removes it. */
export interface Sandbox extends AsyncDisposable {
  readonly id: string;
  readonly files: Files;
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

  constructor(transport: Transport, id: string) {
    this.id = id;
    this.#place = { transport, sandboxPath: `/sandboxes/${segment("id", id)}` };
  }

  get files(): RemoteFiles {
    return (this.#files ??= filesOf(this.#place.transport, this.#place.sandboxPath));
  }

  run(command: Program, options?: RunOptions): Promise<CommandResult> {
    return run(this.#place, command, options);
  }

  start(command: Program, options?: StartOptions): Promise<Command> {
    return start(this.#place, command, options);
  }

  command(id: string): Command {
    return new RemoteCommand(this.#place.transport, this.#place.sandboxPath, id);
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

  inspect(): Promise<SandboxInfo> {
    return this.#ask("GET", "");
  }

  remove(): Promise<SandboxInfo> {
    return this.#ask("DELETE", "");
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.remove();
  }

  #ask<T>(method: string, route: string): Promise<T> {
    return this.#place.transport.json({ method, path: this.#place.sandboxPath + route });
  }
}
