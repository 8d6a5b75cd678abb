/** A real `dsec gateway` or `dsec edge` of one's own, for tests and benchmarks. */
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

export const apiKey = "test-admin-key";
export const joinToken = "test-join-token";

export interface MemberOptions {
  /** After the command's name. */
  readonly flags?: readonly string[];
  /** As for `--set`. */
  readonly set?: readonly string[];
  readonly env?: NodeJS.ProcessEnv;
  readonly folder?: string;
  /** A command that it runs under, such as `nsenter`. */
  readonly within?: readonly string[];
}

export class Member {
  readonly folder: string;
  /** Of a gateway's API, or of an edge's own port. */
  url = "";
  /** Of an edge. */
  node = -1;
  /** All that it has written on stderr, over all its runs. */
  log = "";
  process: ChildProcess | undefined;
  private readonly role: "gateway" | "edge";
  private readonly options: MemberOptions;

  constructor(role: "gateway" | "edge", options: MemberOptions) {
    this.role = role;
    this.options = options;
    this.folder = options.folder ?? mkdtempSync(join(tmpdir(), `dsec-${role}-`));
  }

  get isRunning(): boolean {
    return this.process?.exitCode === null && this.process.signalCode === null;
  }

  /** Again after `kill`, on the same port, with these settings on top of its own. */
  async start(...more: string[]): Promise<this> {
    const { flags = [], set = [], env, within = [] } = this.options;
    const port = this.url === "" ? "0" : new URL(this.url).port;
    const [program, ...args] = [
      ...[...within, process.execPath, "dist/cli/main.js", this.role],
      ...["--data", this.folder, ...(flags.includes("--port") ? [] : ["--port", port]), ...flags],
      ...[...set, ...more].flatMap((it) => ["--set", it]),
    ];
    const child = spawn(program!, args, {
      env: { ...process.env, DSEC_API_KEY: apiKey, DSEC_JOIN_TOKEN: joinToken, ...env },
      stdio: ["ignore", "ignore", "pipe"],
    });
    this.process = child;
    const from = this.log.length;
    const ready = /is ready (?:at (\S+)|as node (\d+), .* port (\d+))\n/;
    const readyInJson = /"event":"ready".*?(?:"url":"([^"]+)"|"node":(\d+),"port":(\d+)).*\n/;
    const [, url, node = -1, ownPort] = await new Promise<RegExpExecArray>((resolve, reject) => {
      let said: RegExpExecArray | null = null;
      child.stderr.setEncoding("utf8").on("data", (text: string) => {
        this.log += text;
        said ??= ready.exec(this.log.slice(from)) ?? readyInJson.exec(this.log.slice(from));
        if (said !== null) resolve(said);
      });
      child.on("close", () =>
        reject(new Error(`dsec ${this.role} ended:\n${this.log.slice(from)}`)),
      );
    });
    this.url = url ?? `http://127.0.0.1:${ownPort}`;
    this.node = Number(node);
    return this;
  }

  async kill(signal: NodeJS.Signals = "SIGKILL"): Promise<void> {
    if (!this.isRunning) return;
    this.process!.kill(signal);
    // It may have been stopped.
    this.process!.kill("SIGCONT");
    await once(this.process!, "exit");
  }
}
