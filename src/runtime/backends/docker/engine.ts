/** A connection to a Docker Engine, on which no call waits for ever. */
import type Dockerode from "dockerode";
import { existsSync } from "node:fs";
import { InputError } from "../../../core/errors.ts";
import type { EngineAddress } from "./address.ts";

/** The fields of GET /info that matter here. */
export interface EngineInfo {
  readonly ServerVersion: string;
  readonly OSType: string;
  readonly Architecture: string;
  readonly NCPU: number;
  readonly Driver: string;
  readonly DriverStatus: readonly (readonly [string, string])[] | null;
  readonly MemoryLimit: boolean;
  readonly SwapLimit: boolean;
  readonly CpuCfsQuota: boolean;
  readonly PidsLimit: boolean;
}

export interface Engine {
  readonly api: Dockerode;
  readonly info: EngineInfo;
  readonly timeoutMs: number;
  /** Rejects with `EngineSilent` if `task` takes too long. */
  call<A>(task: Task<A>, timeoutMs?: number): Promise<A>;
  close(): void;
}

/** `progress` starts the time allowed again. */
type Task<A> = (abortSignal: AbortSignal, progress: () => void) => Promise<A>;

export type Gate = <A>(task: () => Promise<A>) => Promise<A>;

/** The call may yet take effect. */
export class EngineSilent extends Error {}

/** The first with private cgroup namespaces and one-shot stats. */
const oldestApiMinor = 41;
/** The oldest that Engine 29.0 serves. Under 1.42, asking for volumes' sizes walks every container. */
const preferredApiMinor = 44;

export function statusOf(error: unknown): number | undefined {
  return (error as { statusCode?: number } | null)?.statusCode;
}

export function messageOf(error: unknown): string {
  const { json, message, code } = error as NodeJS.ErrnoException & { json?: { message?: string } };
  return (json?.message ?? (message || code) ?? String(error)).trim();
}

export function nullIfAbsent(error: unknown): null {
  if (statusOf(error) === 404) return null;
  throw error;
}

/** Does not count on the signal, which some of dockerode's calls ignore. */
async function within<A>(task: Task<A>, timeoutMs: number): Promise<A> {
  const controller = new AbortController();
  let timer: NodeJS.Timeout | undefined;
  const silence = new Promise<never>((_, reject) => {
    timer = setTimeout(() => {
      reject(new EngineSilent(`the Docker Engine did not answer in ${timeoutMs / 1000} s`));
      controller.abort();
    }, timeoutMs);
  });
  try {
    return await Promise.race([silence, task(controller.signal, () => timer?.refresh())]);
  } finally {
    clearTimeout(timer);
    timer = undefined;
  }
}

/** For calls that dockerode lacks, cannot abort, or gets wrong. A path with a query ends in `?`. */
export function dial<A>(
  api: Dockerode,
  request: Omit<Parameters<Dockerode["modem"]["dial"]>[0], "statusCodes">,
): Promise<A> {
  return new Promise((resolve, reject) => {
    api.modem.dial({ method: "GET", ...request, statusCodes: { 200: true } }, (error, answer) =>
      error ? reject(error) : resolve(answer as A),
    );
  });
}

/** Of the versions that the Engine serves, the nearest to the preferred one. */
async function agreeOnVersion(api: Dockerode, abortSignal: AbortSignal): Promise<string> {
  const served = await dial<Partial<Dockerode.DockerVersion>>(api, {
    path: "/version",
    abortSignal,
  });
  const minorOf = (version = "1.0"): number => Number(version.split(".")[1]);
  if (served.ApiVersion === undefined) throw new Error("what answers is not a Docker Engine");
  if (minorOf(served.ApiVersion) < oldestApiMinor) {
    throw new Error(
      `its API is ${served.ApiVersion}, and 1.${oldestApiMinor} is the oldest usable`,
    );
  }
  const minor = Math.min(preferredApiMinor, minorOf(served.ApiVersion));
  return `v1.${Math.max(minor, minorOf(served.MinAPIVersion))}`;
}

/** Throws an `InputError` that says why the Engine cannot be reached. */
export async function connectEngine(address: EngineAddress, timeoutMs: number): Promise<Engine> {
  const { text, socketPath, host, port, protocol, agent } = address;
  try {
    if (socketPath !== undefined && !existsSync(socketPath)) throw new Error("no such socket");
    const { default: Docker } = await import("dockerode");
    // Every field is named, or dockerode would fill it from the environment.
    const unset = { ca: undefined, cert: undefined, key: undefined, timeout: undefined };
    const options = { ...unset, socketPath, host, port, protocol, agent, pathPrefix: "/" };
    return await within(async (abortSignal) => {
      const version = await agreeOnVersion(new Docker(options), abortSignal);
      const api = new Docker({ ...options, version });
      return {
        api,
        info: await dial<EngineInfo>(api, { path: "/info", abortSignal }),
        timeoutMs,
        call: (task, limitMs = timeoutMs) => within(task, limitMs),
        close: () => agent.destroy(),
      };
    }, timeoutMs);
  } catch (error) {
    agent.destroy();
    throw new InputError({ message: `Cannot use Docker at ${text}: ${messageOf(error)}` });
  }
}

/**
 * Lets a few tasks at the Engine at a time. It does little in parallel, so in a burst every call
 * would run out of time together. When one finds it hung, those that wait fail too.
 */
export function openGate(width: number): Gate {
  const waiting: { resolve(): void; reject(error: Error): void }[] = [];
  let running = 0;
  return async (task) => {
    if (running < width) running++;
    else await new Promise<void>((resolve, reject) => waiting.push({ resolve, reject }));
    try {
      return await task();
    } catch (error) {
      if (error instanceof EngineSilent) for (const it of waiting.splice(0)) it.reject(error);
      throw error;
    } finally {
      const next = waiting.shift();
      if (next) next.resolve();
      else running--;
    }
  };
}
