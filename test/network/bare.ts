/** The real network without a daemon: its members are bare namespaces, which can send anything. */
import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { at, Place } from "./world.ts";

export const gatewayPort = 7000;

const usualSettings = {
  resolvers: [at.resolver],
  enableForwarding: true,
  services: {
    pypi: ["pypi.example.org:443"],
    npm: ["npm.example.org:443"],
    mirror: ["mirror.example.org:8080"],
    numbered: [`${at.other}:443`],
  },
};

/** The process of the network service whose folder is this one, or lies in it. */
export function serviceIn(folder) {
  const isService = (pid) => {
    try {
      return readFileSync(`/proc/${pid}/cmdline`, "utf8").includes(`service/main.js\0${folder}`);
    } catch {
      return false;
    }
  };
  const pid = readdirSync("/proc").find((it) => /^\d+$/.test(it) && isService(it));
  return pid && Number(pid);
}

export class Edge {
  name = randomBytes(4).toString("hex");
  folder = mkdtempSync(join(tmpdir(), "dsec-network-"));
  denials = [];
  warnings = [];
  #waiters = new Map();
  #lastId = 0;

  constructor(host) {
    this.host = host;
  }

  /** As a daemon starts, which has these sandboxes. */
  async start(settings = {}, ids = []) {
    const gateway = { host: "127.0.0.1", port: gatewayPort };
    const context = { edgeName: this.name, folder: this.folder, gateway };
    const program = fileURLToPath(new URL("edge.js", import.meta.url));
    const argument = JSON.stringify({ context, settings: { ...usualSettings, ...settings } });
    this.child = spawn(
      "nsenter",
      [`--net=${this.host.path}`, process.execPath, program, argument],
      {
        stdio: ["ignore", "inherit", "inherit", "ipc"],
      },
    );
    this.child.on("message", ({ id, problem, denial, warning }) => {
      if (denial) this.denials.push(denial);
      else if (warning) this.warnings.push(warning);
      else this.#waiters.get(id)(problem);
    });
    await this.call("keepOnly", ids);
    return this;
  }

  call(name, ...args) {
    return new Promise((resolve, reject) => {
      this.#waiters.set(++this.#lastId, (problem) =>
        problem ? reject(Object.assign(new Error(problem.message), problem)) : resolve(),
      );
      this.child.send({ id: this.#lastId, name, args });
    });
  }

  apply({ id, project, path }, rules) {
    return this.call("apply", { id, project, jack: { namespace: path, tap: null } }, rules);
  }

  /** Since this was last asked. */
  async deniedTo({ id }) {
    await this.call("flush", id);
    const own = this.denials.filter((it) => it.sandbox === id);
    this.denials = this.denials.filter((it) => it.sandbox !== id);
    return own.map((it) => it.domain ?? `${it.protocol} ${it.address}:${it.port}`);
  }

  get servicePid() {
    return serviceIn(this.folder);
  }

  async kill() {
    this.child.kill("SIGKILL");
    await once(this.child, "exit");
  }

  async stop() {
    if (this.child.signalCode !== null) await this.start();
    await this.call("keepOnly", []);
    await this.call("close");
    await this.kill();
    rmSync(this.folder, { recursive: true, force: true });
  }
}

export async function newMember(serial, project = "main") {
  return Object.assign(await Place.create(), { id: `sb-1-1-${serial}`, project });
}

export async function addressOf(member) {
  return /inet ([\d.]+)/.exec(await member.sh("ip -4 address show eth0"))[1];
}

export const hello = (address, port) => `hello from ${address}:${port}\n`;
