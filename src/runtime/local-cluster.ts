/** A gateway and edges of one's own on this machine, each a process, which leave nothing behind. */
import { type ChildProcess, spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { InputError } from "../core/errors.ts";
import { Dsec } from "../sdk/index.ts";
import { hierarchyOf } from "./backends/cgroups/hierarchy.ts";
import { NodeMemory } from "./backends/cgroups/node-memory.ts";
import { Turns } from "./promises.ts";

export interface LocalPlan {
  /** The dsec bin. */
  readonly bin: string;
  /** Given to all, before their settings. */
  readonly configFile: string | undefined;
  /** As for `--set`: the gateway's, and each edge's. */
  readonly gateway: readonly string[];
  readonly edges: readonly (readonly string[])[];
}

interface LogLine {
  readonly event?: string;
  readonly message?: string;
  readonly url?: string;
  readonly identity?: string;
}

function parseLine(line: string): LogLine {
  try {
    return JSON.parse(line) as LogLine;
  } catch {
    return { message: line };
  }
}

class Daemon {
  /** Its starts and stops. */
  readonly turns = new Turns();
  greeting: LogLine = {};
  private readonly argv: readonly string[];
  private readonly env: NodeJS.ProcessEnv;
  private child: ChildProcess | undefined;

  constructor(folder: string, argv: readonly string[], env: NodeJS.ProcessEnv) {
    this.argv = [...argv, "--data", folder, "--port", "0", "--log-format", "json"];
    this.env = { ...process.env, DSEC_DB: "", ...env };
  }

  get isRunning(): boolean {
    return this.child?.exitCode === null && this.child.signalCode === null;
  }

  start(): Promise<LogLine> {
    // Out of Ctrl-C's reach, as it must remove its sandboxes first.
    const child = spawn(process.execPath, this.argv, {
      ...{ env: this.env, detached: true },
      stdio: ["ignore", "ignore", "pipe"],
    });
    this.child = child;
    let last: LogLine = {};
    return new Promise((resolve, reject) => {
      createInterface(child.stderr).on("line", (line) => {
        last = parseLine(line);
        if (last.event === "ready") resolve((this.greeting = last));
      });
      child.on("error", reject).on("close", () => {
        reject(new InputError({ message: `a local ${this.argv[1]} failed: ${last.message}` }));
      });
    });
  }

  async kill(signal: NodeJS.Signals): Promise<void> {
    if (!this.isRunning) return;
    this.child!.kill(signal);
    await once(this.child!, "exit");
  }
}

function killSandboxes(identity: string): void {
  const top = join(hierarchyOf("pids")!.mountPoint, `dsec-${identity}`);
  const lists = readdirSync(top, { recursive: true, encoding: "utf8" });
  for (const list of lists.filter((it) => it.endsWith("cgroup.procs"))) {
    try {
      const pids = readFileSync(join(top, list), "utf8").match(/[1-9]\d*/g) ?? [];
      for (const pid of pids) process.kill(Number(pid), "SIGKILL");
    } catch {
      // Its processes have gone by themselves. The edge removes any others when it is back.
    }
  }
}

export class LocalCluster {
  readonly apiKey = randomBytes(24).toString("hex");
  url = "";
  private readonly daemons: Daemon[] = [];
  private readonly edges: Daemon[] = [];

  static async use<A>(plan: LocalPlan, work: (cluster: LocalCluster) => Promise<A>): Promise<A> {
    const cluster = new LocalCluster();
    const folder = await mkdtemp(join(tmpdir(), "dsec-local-"));
    try {
      await cluster.start(plan, folder);
      return await work(cluster);
    } finally {
      await cluster.stop();
      // Not after a failed stop, as nothing else would know of the sandboxes.
      await rm(folder, { recursive: true, force: true });
    }
  }

  /** By the kernel's count, without the page cache. */
  readMemoryMiB(): number {
    const heldBy = ({ greeting }: Daemon): number =>
      NodeMemory.find(greeting.identity!)?.read().heldMiB ?? 0;
    return this.edges.reduce((sum, edge) => sum + heldBy(edge), 0);
  }

  /** As a power cut would: its sandboxes die with it. */
  crashEdge(index: number): Promise<void> {
    const edge = this.edges[index]!;
    return edge.turns.take(() =>
      edge.kill("SIGKILL").then(() => killSandboxes(edge.greeting.identity!)),
    );
  }

  async repairEdge(index: number): Promise<void> {
    const edge = this.edges[index]!;
    await edge.turns.take(async () => edge.isRunning || edge.start());
  }

  private async start(plan: LocalPlan, folder: string): Promise<void> {
    const secrets = { DSEC_API_KEY: this.apiKey, DSEC_JOIN_TOKEN: randomBytes(24).toString("hex") };
    const config = plan.configFile === undefined ? [] : ["--config", plan.configFile];
    const add = (name: string, role: readonly string[], set: readonly string[]): Daemon => {
      const argv = [plan.bin, ...role, ...config, ...set.flatMap((it) => ["--set", it])];
      this.daemons.unshift(new Daemon(join(folder, name), argv, secrets));
      return this.daemons[0]!;
    };
    this.url = (await add("gateway", ["gateway"], plan.gateway).start()).url!;
    for (const [index, set] of plan.edges.entries()) {
      const name = `edge-${index + 1}`;
      const edge = add(name, ["edge", "--join", this.url], [`node.name=${name}`, ...set]);
      await edge.start();
      this.edges.push(edge);
    }
  }

  private async removeSandboxes(): Promise<void> {
    await Promise.all(this.edges.map((_, index) => this.repairEdge(index)));
    await using admin = new Dsec({ url: this.url, apiKey: this.apiKey });
    for (const project of new Set((await admin.keys.list()).map((it) => it.project))) {
      const { secret: apiKey } = await admin.keys.create(project);
      await using member = new Dsec({ url: this.url, apiKey });
      await member.removeMany({ all: true });
    }
  }

  private async stop(): Promise<void> {
    try {
      if (this.edges.length > 0) await this.removeSandboxes();
    } finally {
      for (const daemon of this.daemons) await daemon.kill("SIGTERM");
    }
  }
}
