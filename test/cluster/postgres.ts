/** A real PostgreSQL of one's own, for tests and benchmarks. */
import { type ChildProcess, execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, chownSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { findPostgres } from "../../scripts/find-postgres.js";

export interface PostgresOptions {
  /** As for `postgres -c`. Without `listen_addresses` it has only its Unix socket. */
  readonly settings?: readonly string[];
  /** A command that the server runs under, such as `nsenter`. */
  readonly within?: readonly string[];
}

// It refuses to run as root.
const nobody = 65_534;
const isRoot = process.getuid?.() === 0;
const asOwner = isRoot
  ? ["setpriv", `--reuid=${nobody}`, `--regid=${nobody}`, "--clear-groups", "--pdeathsig=QUIT"]
  : [];

export const postgresProgram = join(findPostgres() ?? "/usr/lib/postgresql", "postgres");

export class Postgres {
  readonly folder = mkdtempSync(join(tmpdir(), "dsec-postgres-"));
  readonly data = join(this.folder, "data");
  /** Over its Unix socket. */
  readonly url = `postgres://dsec@/postgres?host=${encodeURIComponent(this.folder)}`;
  private readonly options: PostgresOptions;
  private server: ChildProcess | null = null;

  constructor(options: PostgresOptions = {}) {
    this.options = options;
  }

  /** It asks no password of its Unix socket, or of the block of addresses `trusted`. */
  async create(trusted?: string): Promise<void> {
    if (isRoot) chownSync(this.folder, nobody, nobody);
    const initdb = [join(postgresProgram, "../initdb"), "-D", this.data, "-U", "dsec"];
    const [program, ...args] = [...asOwner, ...initdb, "-A", "trust", "-E", "UTF8", "--no-sync"];
    await promisify(execFile)(program, args, { cwd: this.folder });
    if (trusted) appendFileSync(join(this.data, "pg_hba.conf"), `host all all ${trusted} trust\n`);
  }

  /** Also after `kill`. */
  async start(): Promise<void> {
    const { settings = [], within = [] } = this.options;
    const flags = ["listen_addresses=", "lc_messages=C", ...settings].flatMap((it) => ["-c", it]);
    const command = [postgresProgram, "-D", this.data, "-k", this.folder, ...flags];
    const [program, ...args] = [...within, ...asOwner, ...command];
    const server = spawn(program!, args, { cwd: this.folder, stdio: ["ignore", "ignore", "pipe"] });
    this.server = server;
    let log = "";
    await new Promise<void>((resolve, reject) => {
      server.stderr.setEncoding("utf8").on("data", (text: string) => {
        log = (log + text).slice(-10_000);
        if (log.includes("ready to accept connections")) resolve();
      });
      server.on("close", () => reject(new Error(`PostgreSQL ended:\n${log}`)));
    });
  }

  /** SIGQUIT is its own immediate shutdown, after which it recovers as from a crash. */
  async kill(signal: "SIGQUIT" | "SIGINT" = "SIGQUIT"): Promise<void> {
    const { server } = this;
    this.server = null;
    if (server?.kill(signal)) await once(server, "exit");
  }

  async stop(): Promise<void> {
    await this.kill();
    rmSync(this.folder, { recursive: true, force: true });
  }
}

export async function startPostgres(options?: PostgresOptions): Promise<Postgres> {
  const postgres = new Postgres(options);
  await postgres.create();
  await postgres.start();
  return postgres;
}
