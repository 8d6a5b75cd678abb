/** A daemon's connection to the layer service, which it starts if there is none. */
import { spawn } from "node:child_process";
import { closeSync, openSync, readFileSync } from "node:fs";
import { connect, type Socket } from "node:net";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import type { Warn } from "../../problem.ts";
import { StoreFault } from "../types.ts";
import { onMessages, type Reply, type Request, type Results, send } from "./protocol.ts";
import { socketPath, takenExitCode } from "./protocol.ts";

/** The same from src and from dist. */
const layerProgram = fileURLToPath(
  new URL("../../../../dist/runtime/layers/devices/main.js", import.meta.url),
);
const startTimeoutMs = 60_000;
/** They read the store's folder and the cache, and unpack chunks. */
const threadCount = 8;

export class Connection {
  isClosed = false;
  readonly #socket: Socket;
  readonly #waiters = new Map<number, { resolve(it: unknown): void; reject(it: Error): void }>();
  #lastId = 0;

  constructor(socket: Socket, warn: Warn, onEnd: () => void) {
    this.#socket = socket;
    onMessages(socket, (message) => {
      const reply = message as Reply;
      if ("warning" in reply) return warn(reply.warning);
      const waiter = this.#waiters.get(reply.id);
      this.#waiters.delete(reply.id);
      if ("fault" in reply) waiter?.reject(new StoreFault(reply.fault, reply.message));
      else waiter?.resolve(reply.result);
    });
    const end = (): void => {
      if (this.isClosed) return;
      this.close();
      onEnd();
    };
    // At the first sign: a command that failed for this reason may be reported within the same turn.
    socket.on("end", end).on("error", end).on("close", end);
  }

  ask<R extends Request>(request: R): { id: number; result: Promise<Results[R["action"]]> } {
    const id = ++this.#lastId;
    const result = new Promise<Results[R["action"]]>((resolve, reject) => {
      this.#waiters.set(id, { resolve, reject });
    });
    if (this.isClosed) this.close();
    else send(this.#socket, { ...request, id });
    return { id, result };
  }

  close(): void {
    this.isClosed = true;
    this.#socket.destroy();
    for (const waiter of this.#waiters.values()) {
      waiter.reject(new StoreFault("unreachable", "the layer service ended"));
    }
    this.#waiters.clear();
  }
}

async function tryConnect(folder: string): Promise<Socket | null> {
  const folderFd = openSync(folder, "r");
  return new Promise<Socket | null>((resolve, reject) => {
    const socket = connect(socketPath(folderFd), () => resolve(socket));
    socket.on("error", (error: NodeJS.ErrnoException) => {
      if (["ENOENT", "ECONNREFUSED", "ECONNRESET"].includes(error.code ?? "")) resolve(null);
      else reject(error);
    });
  }).finally(() => closeSync(folderFd));
}

/** Resolves when it ends: with null if another has the folder, and otherwise with the reason. */
function spawnService(folder: string, edgeName: string, program: string): Promise<string | null> {
  const logPath = join(folder, "log");
  const log = openSync(logPath, "a", 0o600);
  // In a session of its own, so that no signal meant for the daemon reaches it.
  const child = spawn(process.execPath, ["--max-semi-space-size=1", program, folder, edgeName], {
    cwd: "/",
    detached: true,
    env: { ...process.env, UV_THREADPOOL_SIZE: String(threadCount), MALLOC_ARENA_MAX: "2" },
    stdio: ["ignore", "ignore", log],
  });
  closeSync(log);
  child.unref();
  return new Promise((resolve) => {
    child.on("error", (error) => resolve(error.message));
    child.on("exit", (code, signal) => {
      resolve(code === takenExitCode ? null : `it ended with ${signal ?? code}; see ${logPath}`);
    });
  });
}

/** `onAbsent` is called before each start of a service. */
export async function reachService(
  folder: string,
  edgeName: string,
  onAbsent: () => void,
  program = layerProgram,
): Promise<Socket> {
  let started: Promise<string | null> | null = null;
  for (const deadlineMs = Date.now() + startTimeoutMs; Date.now() < deadlineMs;) {
    const socket = await tryConnect(folder);
    if (socket !== null) return socket;
    if (started === null) onAbsent();
    started ??= spawnService(folder, edgeName, program);
    const ending: string | null | undefined = await Promise.race([started, sleep(10, undefined)]);
    if (typeof ending === "string") throw new Error(ending);
    if (ending === null) started = null;
  }
  throw new Error(`it did not answer in ${startTimeoutMs / 1000} s`);
}

export async function awaitExit(pid: number): Promise<void> {
  const isRunning = (): boolean => {
    try {
      return readFileSync(`/proc/${pid}/cmdline`, "utf8").includes("main.js");
    } catch {
      return false;
    }
  };
  const deadlineMs = Date.now() + startTimeoutMs;
  while (isRunning() && Date.now() < deadlineMs) await sleep(5);
}
