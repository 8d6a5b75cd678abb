/** Where a Docker Engine listens, from the same variables as the docker command reads. */
import { spawn } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { Agent as HttpAgent } from "node:http";
import { Agent as HttpsAgent } from "node:https";
import { homedir } from "node:os";
import { join } from "node:path";
import { Duplex } from "node:stream";
import { InputError } from "../../../core/errors.ts";

export interface EngineAddress {
  /** For messages. */
  readonly text: string;
  readonly socketPath?: string;
  readonly host?: string;
  readonly port?: number;
  readonly protocol: "http" | "https";
  /** Holds the idle connections, and knows how to make more. */
  readonly agent: HttpAgent;
}

function defaultHost(): string {
  const { XDG_RUNTIME_DIR: runtimeFolder } = process.env;
  const system = "/var/run/docker.sock";
  const rootless = runtimeFolder ? [join(runtimeFolder, "docker.sock")] : [];
  const desktop = join(homedir(), ".docker/run/docker.sock");
  return `unix://${[system, ...rootless, desktop].find((path) => existsSync(path)) ?? system}`;
}

function tlsAgent(): HttpsAgent {
  const { DOCKER_CERT_PATH: folder, DOCKER_TLS: tls, DOCKER_TLS_VERIFY: verifies } = process.env;
  const pathOf = (name: string): string => join(folder || join(homedir(), ".docker"), name);
  const read = (name: string): Buffer | undefined =>
    existsSync(pathOf(name)) ? readFileSync(pathOf(name)) : undefined;
  if (verifies && !existsSync(pathOf("ca.pem"))) {
    throw new InputError({ message: `DOCKER_TLS_VERIFY needs the file ${pathOf("ca.pem")}.` });
  }
  return new HttpsAgent({
    keepAlive: true,
    ca: read("ca.pem"),
    cert: read("cert.pem"),
    key: read("key.pem"),
    // DOCKER_TLS alone is how one asks for encryption without proof of who answers.
    rejectUnauthorized: Boolean(verifies) || !tls,
  });
}

/** Runs the ssh command: dockerode's own client checks no host key, and reads no ~/.ssh/config. */
class SshAgent extends HttpAgent {
  readonly #args: string[];

  constructor({ username, port, hostname }: URL) {
    super({ keepAlive: true });
    this.#args = [
      ...["-T", "-o", "BatchMode=yes", "-o", "ServerAliveInterval=15"],
      ...(username === "" ? [] : ["-l", decodeURIComponent(username)]),
      ...(port === "" ? [] : ["-p", port]),
      ...["--", bareHost(hostname), "docker", "system", "dial-stdio"],
    ];
  }

  override createConnection(): Duplex {
    const child = spawn("ssh", this.#args);
    let complaint = "";
    const stream = new Duplex({
      read: () => child.stdout.resume(),
      write: (bytes: Buffer, _, done) => child.stdin.write(bytes, () => done()),
      final: (done) => child.stdin.end(() => done()),
      destroy(error, done) {
        child.kill();
        done(error);
      },
    });
    child.stdin.on("error", () => {});
    child.stdout.on("data", (bytes) => stream.push(bytes) || child.stdout.pause());
    child.stderr.on("data", (bytes) => (complaint = `${complaint}${bytes}`.slice(-500)));
    child.on("error", (error) => stream.destroy(error));
    child.on("close", (code) => {
      if (code === 0) stream.push(null);
      else stream.destroy(new Error(`ssh failed: ${complaint.trim()}`));
    });
    // Node calls these on a connection that it keeps for later.
    const ignore = (): Duplex => stream;
    const socketMethods = { setKeepAlive: ignore, setTimeout: ignore, ref: ignore, unref: ignore };
    return Object.assign(stream, socketMethods);
  }
}

function bareHost(hostname: string): string {
  return hostname.replace(/^\[|\]$/g, "");
}

/** Connects to nothing. Throws an `InputError` for an address that has no known form. */
export function engineAddress(host?: string): EngineAddress {
  const text = host || process.env.DOCKER_HOST || defaultHost();
  if (/^unix:\/\/./.test(text)) {
    const agent = new HttpAgent({ keepAlive: true });
    return { text, socketPath: text.slice("unix://".length), protocol: "http", agent };
  }
  const [, scheme = "tcp", rest = ""] = /^(?:(\w+):\/\/)?(.*)$/s.exec(text) ?? [];
  // Parsed under a scheme that has no default port, which a URL would drop.
  const url = URL.canParse(`tcp://${rest}`) ? new URL(`tcp://${rest}`) : null;
  if (!url?.hostname || url.pathname.length > 1 || !/^(tcp|https?|ssh)$/.test(scheme)) {
    const forms = "unix:///PATH, tcp://HOST:PORT or ssh://USER@HOST";
    throw new InputError({ message: `The Docker host is "${text}", but must be ${forms}.` });
  }
  if (scheme === "ssh") return { text, host: "docker", protocol: "http", agent: new SshAgent(url) };
  const { DOCKER_TLS: tls, DOCKER_TLS_VERIFY: verifies } = process.env;
  const usesTls = scheme === "https" || url.port === "2376" || Boolean(tls || verifies);
  return {
    text,
    host: url.hostname,
    port: Number(url.port || (usesTls ? 2376 : 2375)),
    protocol: usesTls ? "https" : "http",
    agent: usesTls ? tlsAgent() : new HttpAgent({ keepAlive: true }),
  };
}
