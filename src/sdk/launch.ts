/** Starting a command, and seeing it through or killing it. */
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type { CommandInfo, TerminalSize } from "./api/commands.ts";
import { limits } from "./api/limits.ts";
import { type Command, type Place, pollMs, RemoteCommand, resultIn } from "./command.ts";
import { hasCode, invalid } from "./error.ts";
import { refuseUnknown, toBytes } from "./options.ts";
import type { OutputChunk } from "./output.ts";
import type { CommandResult } from "./result.ts";

/** Text for a shell, or a program and its arguments, which no shell reads. */
export type Program = string | readonly string[];

interface CommandOptions {
  /** Relative to the sandbox's working folder. */
  readonly cwd?: string | undefined;
  /** Added to the sandbox's environment. */
  readonly env?: Readonly<Record<string, string>> | undefined;
  /** NAME, UID, NAME:GROUP or UID:GID. */
  readonly user?: string | undefined;
  /** All of stdin. Without it, stdin is at its end. */
  readonly stdin?: string | Uint8Array | undefined;
  /** Then the command's whole tree is killed, and its outcome is `timeout`. 0 is never. */
  readonly timeoutMs?: number | undefined;
  /** Of a longer stream, the first and the last half of this are kept. 1 MiB by default. */
  readonly maxOutputBytes?: number | undefined;
  /** Send stderr to stdout, in the order written. */
  readonly mergeStderr?: boolean | undefined;
  /** Run on a terminal. Its stdin stays open, and all output is stdout. */
  readonly pty?: TerminalSize | undefined;
  /** The command's id. A repeat joins the first run, or returns its result. */
  readonly key?: string | undefined;
  /** Aborting it kills the command. */
  readonly signal?: AbortSignal | undefined;
}

export interface RunOptions extends CommandOptions {
  /** Gets every byte as it comes. The command waits for a promise that this returns. */
  readonly onStdout?: ((chunk: OutputChunk) => unknown) | undefined;
  readonly onStderr?: ((chunk: OutputChunk) => unknown) | undefined;
}

export interface StartOptions extends CommandOptions {
  /** Keep stdin open for `write`. */
  readonly openStdin?: boolean | undefined;
  /** Make the command wait for the reader of `output()`, which then misses nothing. */
  readonly lossless?: boolean | undefined;
}

/** An abort must not wait out a long outage. */
const killPatienceMs = 10_000;
const killRepeatMs = 20;

export function programFields(program: Program): object {
  if (typeof program === "string") return { command: program };
  if (Array.isArray(program)) return { argv: program };
  throw invalid("command", "expected shell text or a list of arguments");
}

class Launch extends RemoteCommand {
  readonly #place: Place;
  readonly #request: object;
  /** Too large to go with the request. */
  #lateStdin: Buffer | undefined;
  #stdinFailure: { readonly error: unknown } | undefined;
  #stopWatching = (): void => undefined;

  constructor(place: Place, program: Program, options: Omit<StartOptions, "signal">) {
    const { key = randomUUID(), stdin, ...rest } = options;
    super(place, key, 0);
    const own = {
      ...programFields(program),
      ...(place.shell !== undefined && { shell: place.shell }),
    };
    for (const name in own) if (name in rest) throw invalid(name, "is not an option here");
    const bytes = stdin === undefined ? undefined : toBytes("stdin", stdin);
    const isLate = bytes !== undefined && bytes.length > limits.inlineStdinBytes;
    if (isLate && rest.openStdin) throw invalid("openStdin", "cannot go with stdin");
    const input = isLate ? { openStdin: true } : { stdin: bytes?.toString("base64") };
    this.#place = place;
    this.#request = { key, ...rest, ...own, ...input };
    this.#lateStdin = isLate ? bytes : undefined;
  }

  /** Gives the result if the command ends within `waitMs`. */
  async begin(waitMs: number, signal?: AbortSignal): Promise<CommandResult | undefined> {
    const { transport, sandboxPath } = this.#place;
    const path = `${sandboxPath}/commands?waitMs=${this.#lateStdin ? 0 : waitMs}`;
    const call = { method: "POST", path, json: this.#request, signal };
    const result = resultIn(await transport.json<CommandInfo>(call));
    if (result === undefined && this.#lateStdin) void this.#feed(this.#lateStdin);
    this.#lateStdin = undefined;
    return result;
  }

  override async poll(signal: AbortSignal | undefined, isNew: boolean): Promise<CommandResult> {
    const result = await super.poll(signal, isNew);
    this.#stopWatching();
    if (this.#stdinFailure) throw this.#stdinFailure.error;
    return result;
  }

  killOn(signal: AbortSignal): void {
    const kill = (): void => void this.abandon();
    signal.addEventListener("abort", kill, { once: true });
    this.#stopWatching = () => signal.removeEventListener("abort", kill);
    if (signal.aborted) kill();
  }

  /** Kills the command if it can. The kill may overtake the request that starts it. */
  async abandon(mayYetStart = (): boolean => false): Promise<void> {
    const giveUp = AbortSignal.timeout(killPatienceMs);
    for (;;) {
      const isEarly = mayYetStart();
      try {
        return await this.kill(undefined, giveUp);
      } catch (error) {
        if (!isEarly || !hasCode(error, "not-found")) return;
        await sleep(killRepeatMs);
      }
    }
  }

  async #feed(bytes: Buffer): Promise<void> {
    try {
      await this.write(bytes);
      await this.closeStdin();
    } catch (error) {
      // The command or its sandbox has ended, and the result says how.
      if (hasCode(error, "ended", "conflict")) return;
      this.#stdinFailure = { error };
      await this.abandon();
    }
  }
}

/** If `signal` aborts before `work` is done, kills the command and throws the signal's reason. */
async function unlessAborted<T>(
  launch: Launch,
  signal: AbortSignal | undefined,
  work: (stop?: AbortSignal) => Promise<T>,
): Promise<T> {
  if (signal === undefined) return work();
  signal.throwIfAborted();
  const stop = new AbortController();
  let isPending = true;
  let onAbort = (): void => undefined;
  const aborted = new Promise<void>((resolve) => (onAbort = resolve));
  signal.addEventListener("abort", onAbort);
  const working = work(stop.signal).finally(() => (isPending = false));
  await Promise.race([working, aborted]).catch(() => undefined);
  signal.removeEventListener("abort", onAbort);
  if (!signal.aborted) return working;
  await launch.abandon(() => isPending);
  stop.abort();
  throw signal.reason;
}

export async function start(
  place: Place,
  program: Program,
  { signal, ...options }: StartOptions = {},
): Promise<Command> {
  const launch = new Launch(place, program, options);
  await unlessAborted(launch, signal, (stop) => launch.begin(0, stop));
  if (signal !== undefined) launch.killOn(signal);
  return launch;
}

export async function run(
  place: Place,
  program: Program,
  { signal, onStdout, onStderr, ...options }: RunOptions = {},
): Promise<CommandResult> {
  // With no handle to write to or read from, either would leave the command waiting for ever.
  const { openStdin, lossless } = options as StartOptions;
  refuseUnknown({ openStdin, lossless });
  if (onStdout === undefined && onStderr === undefined) {
    const launch = new Launch(place, program, options);
    return unlessAborted(
      launch,
      signal,
      async (stop) => (await launch.begin(pollMs, stop)) ?? launch.poll(stop, false),
    );
  }
  const launch = new Launch(place, program, { ...options, lossless: true });
  return unlessAborted(launch, signal, async (stop) => {
    const early = await launch.begin(0, stop);
    for await (const chunk of launch.output({ signal: stop })) {
      try {
        await (chunk.stream === "stdout" ? onStdout : onStderr)?.(chunk);
      } catch (error) {
        await launch.abandon();
        throw error;
      }
    }
    return early ?? launch.poll(stop, false);
  });
}
