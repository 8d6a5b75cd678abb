import type { CommandInfo, SignalName, TerminalSize } from "./api/commands.ts";
import { limits } from "./api/limits.ts";
import { type Abortable, refuseUnknown, segment, toBytes, withQuery } from "./options.ts";
import { followOutput, type OutputChunk, type OutputOptions } from "./output.ts";
import { type CommandResult, resultOf } from "./result.ts";
import type { Transport } from "./transport.ts";

/** A command in a sandbox. It runs on if this process ends; `sandbox.command(id)` finds it again. */
export interface Command {
  readonly id: string;
  /** Aborting `signal` ends the wait, and not the command. */
  wait(options?: Abortable): Promise<CommandResult>;
  /** From the start, or from the given offsets, until the command ends. */
  output(options?: OutputOptions): AsyncIterable<OutputChunk>;
  /** Needs `openStdin` or `pty`. Resolves when the command has taken the bytes. */
  write(data: string | Uint8Array): Promise<void>;
  closeStdin(): Promise<void>;
  resize(size: TerminalSize): Promise<void>;
  /** Signals the whole tree. SIGKILL, the default, resolves once all of it is gone. */
  kill(signal?: SignalName): Promise<void>;
}

/** Shorter than the idle limit of common proxies. */
export const pollMs = 20_000;

export function resultIn({ id, end, stdout, stderr }: CommandInfo): CommandResult | undefined {
  return end && stdout && stderr ? resultOf(id, end, stdout, stderr) : undefined;
}

/** Where a command runs. */
export interface Place {
  readonly transport: Transport;
  readonly sandboxPath: string;
  /** Known if this client created the sandbox. */
  readonly job?: string | undefined;
  readonly shell?: string;
}

export class RemoteCommand implements Command {
  readonly id: string;
  readonly #transport: Transport;
  readonly #job: string | undefined;
  readonly #path: string;
  /** Unknown for a command that another handle started, whose writes then cannot be repeated. */
  #stdinOffset: number | undefined;
  /** Stays rejected after a failure, as later bytes would follow a hole. */
  #writes: Promise<void> = Promise.resolve();

  constructor({ transport, sandboxPath, job }: Place, id: string, stdinOffset?: number) {
    this.id = id;
    this.#transport = transport;
    this.#job = job;
    this.#path = `${sandboxPath}/commands/${segment("key", id)}`;
    this.#stdinOffset = stdinOffset;
  }

  async wait({ signal, ...rest }: Abortable = {}): Promise<CommandResult> {
    refuseUnknown(rest);
    return this.poll(signal, true);
  }

  /** Only a new wait resumes a paused sandbox. */
  async poll(signal: AbortSignal | undefined, isNew: boolean): Promise<CommandResult> {
    for (let resume = isNew ? undefined : false; ; resume = false) {
      const path = withQuery(this.#path, { waitMs: pollMs, resume });
      const info = await this.#transport.json<CommandInfo>({ method: "GET", path, signal });
      const result = resultIn(info);
      if (result !== undefined) return result;
    }
  }

  output(options: OutputOptions = {}): AsyncIterable<OutputChunk> {
    return followOutput(this.#transport, this.#path, options);
  }

  async write(data: string | Uint8Array): Promise<void> {
    const bytes = toBytes("data", data);
    await (this.#writes = this.#writes.then(async () => {
      for (let at = 0; at < bytes.length; at += limits.stdinChunkBytes) {
        await this.#sendStdin(bytes.subarray(at, at + limits.stdinChunkBytes), false);
      }
    }));
  }

  closeStdin(): Promise<void> {
    return (this.#writes = this.#writes.then(() => this.#sendStdin(Buffer.alloc(0), true)));
  }

  resize(size: TerminalSize): Promise<void> {
    return this.#transport.send({ method: "POST", path: `${this.#path}/resize`, json: size });
  }

  kill(signal?: SignalName, giveUp?: AbortSignal): Promise<void> {
    const path = `${this.#path}/kill`;
    const call = { method: "POST", path, json: { signal }, endsWorkOf: this.#job };
    return this.#transport.send({ ...call, signal: giveUp });
  }

  async #sendStdin(body: Buffer, closes: boolean): Promise<void> {
    const offset = this.#stdinOffset;
    const path = withQuery(`${this.#path}/stdin`, { offset, close: closes || undefined });
    const isOnce = offset === undefined && !closes;
    await this.#transport.send({ method: "POST", path, body, isOnce });
    if (offset !== undefined) this.#stdinOffset = offset + body.length;
  }
}
