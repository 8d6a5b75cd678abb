/** A real `dsec up` of one's own, for tests and benchmarks. It needs root and the built bin. */
import { type ChildProcess, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Dsec } from "../../src/sdk/index.ts";

export interface DaemonOptions {
  /** As for `--set`. Without `node.drivers` only `oci` is used, and no Docker Engine is sought. */
  readonly set?: readonly string[];
  /** The data folder, which `stop` removes. A new one by default. */
  readonly folder?: string;
  /** A command that the daemon runs under, such as `nsenter`. */
  readonly within?: readonly string[];
}

const apiKey = "test-admin-key";

/** Of the daemons that this process has started. */
export const ownDataFolders = new Set<string>();

export class Daemon {
  readonly folder: string;
  readonly apiKey = apiKey;
  url = "";
  /** All that it has written on stderr, over all its runs. */
  log = "";
  process!: ChildProcess;
  client!: Dsec;
  private readonly set: readonly string[];
  private readonly within: readonly string[];

  constructor({ set = [], folder, within = [] }: DaemonOptions) {
    this.within = within;
    this.folder = folder ?? mkdtempSync(join(tmpdir(), "dsec-daemon-"));
    this.set = ["node.drivers=[oci]", "node.memory=8GiB", ...set];
  }

  /** For the CLI. */
  get env(): NodeJS.ProcessEnv {
    return { ...process.env, DSEC_URL: this.url, DSEC_API_KEY: apiKey };
  }

  /** Again after `kill`, on the same port, with these settings on top of its own. */
  async start(...more: string[]): Promise<void> {
    const port = this.url === "" ? "0" : new URL(this.url).port;
    const settings = [...this.set, ...more].flatMap((it) => ["--set", it]);
    const args = ["dist/cli/main.js", "up", "--data", this.folder, "--port", port, ...settings];
    const [program, ...rest] = [...this.within, process.execPath, ...args];
    const child = spawn(program!, rest, {
      env: this.env,
      stdio: ["ignore", "ignore", "pipe"],
    });
    this.process = child;
    const from = this.log.length;
    this.url = await new Promise<string>((resolve, reject) => {
      child.stderr.setEncoding("utf8").on("data", (text: string) => {
        this.log += text;
        const url = /ready at (\S+)\n[^]*clients:.*\n/.exec(this.log.slice(from))?.[1];
        if (url !== undefined) resolve(url);
      });
      child.on("close", () => reject(new Error(`dsec up ended:\n${this.log.slice(from)}`)));
    });
    ownDataFolders.add(this.folder);
    this.client ??= new Dsec({ url: this.url, apiKey });
  }

  get isRunning(): boolean {
    return this.process.exitCode === null && this.process.signalCode === null;
  }

  async kill(signal: NodeJS.Signals = "SIGKILL"): Promise<void> {
    if (!this.isRunning) return;
    this.process.kill(signal);
    await once(this.process, "exit");
  }

  /** It needs `prlimit`. */
  limitFileSize(bytes: number | "unlimited"): void {
    execFileSync("prlimit", ["--pid", String(this.process.pid), `--fsize=${bytes}:`]);
  }

  /** Gives what kills it and takes its journal back to now, as if later writes had not been made. */
  rememberJournal(): () => Promise<void> {
    const files = ["", "-wal"].map((it) => join(this.folder, `edge/journal.db${it}`));
    this.process.kill("SIGSTOP");
    const contents = files.map((it) => readFileSync(it));
    this.process.kill("SIGCONT");
    return async () => {
      await this.kill();
      files.forEach((it, at) => writeFileSync(it, contents[at]!));
    };
  }

  /** Removes the sandboxes of every project, and then the daemon and its folder. */
  async stop(): Promise<void> {
    try {
      if (!this.isRunning) await this.start();
      await this.client.removeMany({ all: true });
      for (const project of new Set((await this.client.keys.list()).map((it) => it.project))) {
        const other = new Dsec({
          url: this.url,
          apiKey: (await this.client.keys.create(project)).secret,
        });
        await other.removeMany({ all: true });
        other.close();
      }
    } finally {
      this.client.close();
      await this.kill("SIGTERM");
    }
    rmSync(this.folder, { recursive: true, force: true });
  }
}

export async function startDaemon(options: DaemonOptions = {}): Promise<Daemon> {
  const daemon = new Daemon(options);
  await daemon.start();
  return daemon;
}
