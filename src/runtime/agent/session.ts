/** What the edge can ask of the agent in one sandbox. Every request may be repeated safely. */
import type { Duplex } from "node:stream";
import type { Hits } from "./hits.ts";

/** A way to the agent that the sandbox's processes cannot open. */
export interface AgentChannel {
  readonly stream: Duplex;
  /** Whether bytes of an earlier session may still be in it, as in a container's stdio. */
  readonly isReused: boolean;
}

/** Who gets the files and folders that a program makes, if not its user. */
interface Owned {
  readonly owner?: string | undefined;
}

/** All but `exec` are built in, so they work in any image. They too use stdin and stdout. */
export type Program =
  /** `argv[0]` is looked up in the PATH of `env`. A missing program exits 127, as in a shell. */
  | { readonly kind: "exec"; readonly argv: readonly string[] }
  /** Shell text for `-c`: bash if the image has it, or else sh. Null for an interactive shell. */
  | { readonly kind: "shell"; readonly text: string | null }
  | { readonly kind: "read-file"; readonly path: string }
  /** Makes missing folders, and replaces the file only once stdin has ended. */
  | ({ readonly kind: "write-file"; readonly path: string; readonly mode: number | null } & Owned)
  /** In the record format of `records.ts`. */
  | ({ readonly kind: "pack" | "unpack"; readonly path: string } & Owned)
  /** Lists, changes or watches. guest/agent/protocol.h has the actions and their words. */
  | ({ readonly kind: "entries"; readonly action: string; readonly path: string } & Owned & {
        readonly words: readonly string[];
      })
  /** Joins stdin and stdout to a TCP port on the sandbox's loopback. */
  | { readonly kind: "connect"; readonly port: number }
  /** Where the paths that a snapshot leaves out really are. See guest/agent/protocol.h. */
  | { readonly kind: "resolve"; readonly paths: readonly string[] }
  /** Makes the paths read-only for good. Only before the first command, and on an overlay of ours. */
  | { readonly kind: "protect"; readonly paths: readonly string[] };

export interface Launch {
  readonly program: Program;
  readonly cwd: string;
  /** Make `cwd` if it is missing, owned by `user`, as Docker does for an image's WORKDIR. */
  readonly makesCwd: boolean;
  /** The whole environment. The agent adds HOME from /etc/passwd if it is missing. */
  readonly env: Readonly<Record<string, string>>;
  /** NAME, UID, NAME:GROUP or UID:GID. */
  readonly user: string;
  /** Written and then closed by the agent itself, so it arrives even if the edge dies. */
  readonly stdin: Uint8Array | "open";
  /** Records to unpack in `cwd` first. If that fails, the start is refused with `cannot-open`. */
  readonly records?: Uint8Array;
  readonly pty: { readonly cols: number; readonly rows: number } | null;
  readonly mergesStderr: boolean;
  /** Zero for none. */
  readonly timeoutMs: number;
  /** For each stream. The first half is kept, and the last half. */
  readonly maxOutputBytes: number;
  /** The command blocks rather than overwrite output that no `read` has passed. */
  readonly isLossless: boolean;
  /** Lets sudo work. Only an agent that has CAP_SYS_ADMIN can grant it. */
  readonly allowsSetuid?: boolean;
  /** Lets it trace other commands' processes, and open their memory and descriptors. */
  readonly allowsTracing?: boolean;
}

export interface AgentEnd {
  /** `node-oom`: the kernel killed it for memory, though the sandbox was within its own limit. */
  readonly cause: "exited" | "signalled" | "timeout" | "oom" | "node-oom";
  /** 128 and the number for a signal. A built-in program exits with its errno. */
  readonly exitCode: number;
  /** Zero for none. */
  readonly signal: number;
  readonly durationMs: number;
}

export interface KeptOutput {
  readonly head: Uint8Array;
  /** The last bytes written. Head and tail never overlap. */
  readonly tail: Uint8Array;
  readonly totalBytes: number;
}

export interface AgentResult {
  readonly end: AgentEnd;
  readonly stdout: KeptOutput;
  readonly stderr: KeptOutput;
  readonly hits: Hits;
}

export interface Offsets {
  readonly stdout: number;
  readonly stderr: number;
}

/** Its offset is past the one asked for if the bytes between were not kept. */
export interface Chunk {
  readonly offset: number;
  readonly bytes: Uint8Array;
}

export interface OutputPage {
  readonly stdout: Chunk;
  readonly stderr: Chunk;
  /** Set when the command has ended and this page reaches the end of both streams. */
  readonly end: AgentEnd | null;
}

export interface Description {
  /** Of its first process, as the sandbox sees it. */
  readonly pid: number;
  /** All that it has written so far. */
  readonly written: Offsets;
}

export type RefusalCode =
  | "no-such-user"
  | "bad-cwd"
  /** A built-in program could not open its path or port. */
  | "cannot-open"
  | "cannot-fork"
  | "too-many-commands"
  /** The number was acknowledged, or is below one that has started. */
  | "already-ran"
  | "no-such-command"
  /** A write that would leave a hole in stdin, or to a stdin that was never open. */
  | "bad-write"
  | "no-terminal";

export class AgentRefusal extends Error {
  readonly code: RefusalCode;
  /** Linux's number for the cause, or zero. */
  readonly errno: number;

  constructor(code: RefusalCode, errno: number) {
    super(`the agent refused: ${code}${errno === 0 ? "" : ` (errno ${errno})`}`);
    this.code = code;
    this.errno = errno;
  }
}

/** The channel closed, or the agent broke the protocol. Every pending request fails with it. */
export class AgentGone extends Error {}

/** Commands have rising numbers from 1, and `start` must be called in their order. */
export interface AgentSession {
  /** What the agent had when this session opened. */
  readonly greeting: { readonly highestNumber: number; readonly held: readonly number[] };
  /**
   * Resolves once the program runs. After a refusal the agent holds nothing under the number.
   * `willCollect` saves the `collect` that must then follow its round trip.
   */
  start(number: number, launch: Launch, willCollect?: boolean): Promise<Description | null>;
  /** Null, as from `start`, if the command was acknowledged meanwhile. */
  describe(number: number): Promise<Description | null>;
  /** A lossless command runs on without its reader, until the next `read`. */
  letGo(number: number): Promise<void>;
  /** Waits for the end. The agent holds the result until `acknowledge`. */
  collect(number: number): Promise<AgentResult>;
  /** What is kept so far of a command that still runs, for when its sandbox is about to end. */
  peek(number: number): Promise<Omit<AgentResult, "end">>;
  /** Frees the result. What the command left in the background lives on. */
  acknowledge(number: number): Promise<void>;
  /** Waits up to `waitMs` for output from these offsets. The page may be empty. */
  read(number: number, from: Offsets, waitMs: number): Promise<OutputPage>;
  /**
   * Resolves when the command has taken the bytes or closed its stdin. Bytes before the agent's own
   * offset are skipped; a null offset appends. Writes to one command are taken in order.
   */
  write(number: number, offset: number | null, bytes: Uint8Array, closes: boolean): Promise<void>;
  resize(number: number, cols: number, rows: number): Promise<void>;
  /** Signals the whole tree, also after `acknowledge`. SIGKILL resolves once all of it is gone. */
  signal(number: number, signal: number): Promise<void>;
  ping(): Promise<void>;
  /**
   * Timeouts, durations and the wait for a lossless reader stand still until the next session
   * opens.
   */
  holdClock(): Promise<void>;
  /** Resolves, and never rejects, when the session is over for any reason. */
  readonly closed: Promise<void>;
  /** Leaves the agent and its commands running. */
  close(): void;
}
