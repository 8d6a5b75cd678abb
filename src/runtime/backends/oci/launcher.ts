/** Runs the fork server of guest/launcher, and starts another if it dies. */
import { spawn } from "node:child_process";
import { programPath } from "../../programs.ts";
import { type Fields, Requester } from "./requests.ts";

type Action = "start" | "remove" | "pack" | "remove-loop" | "reclaim" | "prefetch" | "set";

export interface Launcher {
  ask(action: Action, fields: Fields): Promise<string>;
  pid(): Promise<number>;
  /** Waits for the requests under way. */
  close(): Promise<void>;
}

interface Server {
  readonly pid: number;
  readonly requester: Requester;
  stop(): Promise<void>;
}

async function startServer(homes: readonly string[], onEnd: () => void): Promise<Server> {
  // In a session of its own, so that Ctrl-C leaves it to help the daemon close.
  const child = spawn(programPath("dsec-launcher"), ["serve", ...homes], {
    cwd: "/",
    detached: true,
    env: { PATH: process.env.PATH ?? "/usr/sbin:/usr/bin:/sbin:/bin" },
  });
  let complaint = "";
  child.stderr.setEncoding("utf8").on("data", (text: string) => (complaint = text.trim()));
  child.on("error", (error) => (complaint = error.message));
  child.on("exit", onEnd);
  const closed = new Promise((resolve) => child.on("close", resolve));
  const endError = (): Error => new Error(`the launcher ended: ${complaint || "it was killed"}`);
  const requester = new Requester(child.stdin, child.stdout, endError);
  // It answers from inside our cgroup. No work is sent before, where a recovery could not find it.
  await requester.ask("ping").catch(async () => {
    await closed;
    onEnd();
    throw endError();
  });
  const stop = async (): Promise<void> => {
    child.stdin.end();
    await closed;
  };
  return { pid: child.pid ?? 0, requester, stop };
}

/** `homes` are the files by which the server joins its cgroup. */
export async function openLauncher(homes: readonly string[]): Promise<Launcher> {
  let current: Promise<Server> | null = null;
  let isClosed = false;
  const underWay = new Set<Promise<string>>();
  const server = (): Promise<Server> => {
    if (isClosed) return Promise.reject(new Error("the driver is closed"));
    if (current !== null) return current;
    const started: Promise<Server> = startServer(homes, () => {
      if (current === started) current = null;
    });
    return (current = started);
  };
  await server();
  return {
    ask(action, fields) {
      const reply = server().then(({ requester }) => requester.ask(action, fields));
      underWay.add(reply);
      return reply.finally(() => underWay.delete(reply));
    },
    pid: async () => (await server()).pid,
    async close() {
      isClosed = true;
      await Promise.allSettled(underWay);
      await (await current?.catch(() => null))?.stop();
    },
  };
}
