/** Network namespaces, each held by a descriptor, and the programs that configure them. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, fstatSync, openSync, statSync } from "node:fs";
import { ignore } from "../../promises.ts";

const timeoutMs = 60_000;

/** The PATH of `su` or of a service may lack the sbin folders. */
export const toolEnv = { PATH: `${process.env.PATH ?? "/usr/bin:/bin"}:/usr/sbin:/sbin` };

/** Resolves with its output, and rejects with its complaint. */
export function run(argv: readonly string[], input = ""): Promise<string> {
  return new Promise((resolve, reject) => {
    // nft opens its input by name, which a pipe allows and Node's sockets do not.
    const [program = "", ...args] = input === "" ? argv : ["sh", "-c", 'cat | "$@"', "sh", ...argv];
    const child = spawn(program, args, { env: toolEnv, timeout: timeoutMs });
    let [output, complaint] = ["", ""];
    child.on("error", reject).on("close", (code, signal) => {
      if (code === 0) resolve(output);
      else reject(new Error(complaint.trim().slice(0, 500) || `${argv[0]}: ${signal ?? code}`));
    });
    child.stdout.setEncoding("utf8").on("data", (text: string) => (output += text));
    child.stderr.setEncoding("utf8").on("data", (text: string) => (complaint += text));
    child.stdin.on("error", ignore).end(input);
  });
}

export interface Changes {
  readonly nft?: string;
  /** Commands of `ip`. */
  readonly ip?: readonly string[];
  /** By path under /proc/sys/net, where each namespace has its own. */
  readonly sysctls?: Readonly<Record<string, number>>;
}

export class Namespace {
  readonly #fd: number;
  readonly inode: number;

  constructor(path: string) {
    this.#fd = openSync(path, "r");
    this.inode = fstatSync(this.#fd).ino;
  }

  /** It lasts for as long as this process holds it. */
  static async create(): Promise<Namespace> {
    const child = spawn("unshare", ["--net", "sh", "-c", "echo; read _"], { env: toolEnv });
    try {
      await Promise.race([once(child.stdout, "data"), once(child, "close")]);
      if (child.exitCode !== null) throw new Error("cannot make a network namespace");
      return new Namespace(`/proc/${child.pid}/ns/net`);
    } finally {
      child.stdin.destroy();
    }
  }

  get path(): string {
    return `/proc/${process.pid}/fd/${this.#fd}`;
  }

  get isHosts(): boolean {
    return this.inode === statSync("/proc/self/ns/net").ino;
  }

  /** What to put before a command. */
  get enter(): string[] {
    return ["nsenter", `--net=${this.path}`];
  }

  run(argv: readonly string[], input = ""): Promise<string> {
    return run([...this.enter, ...argv], input);
  }

  /** The rules come first, so that no link is ever up without them. */
  async change({ nft, ip = [], sysctls = {} }: Changes): Promise<void> {
    const steps = [
      ...(nft === undefined ? [] : ["nft -f -"]),
      // A kernel without IPv6 has none of its settings.
      ...Object.entries(sysctls).map(([path, value]) => {
        const guard = path.startsWith("ipv6/") ? "[ ! -d /proc/sys/net/ipv6 ] || " : "";
        return `${guard}echo ${value} > /proc/sys/net/${path}`;
      }),
      ...(ip.length === 0 ? [] : ['printf "%s\\n" "$@" | ip -batch -']),
    ];
    await this.run(["sh", "-ec", steps.join("\n"), "sh", ...ip], nft);
  }

  close(): void {
    closeSync(this.#fd);
  }
}

/** For `catch`, where a link may be gone already. */
export function unlessNoDevice(error: Error): void {
  if (!/Cannot find device|No such device/.test(error.message)) throw error;
}
