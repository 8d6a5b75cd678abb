/** Runs the real agent in namespaces and cgroups of its own, without a container runtime. */
import { execFileSync, spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import * as fs from "node:fs";
import { connect, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Duplex, PassThrough } from "node:stream";
import { afterAll, beforeAll, vi } from "vitest";
import { openSession } from "../../src/runtime/agent/open.ts";
import { programPath } from "../../src/runtime/programs.ts";
import { describeLive, makeBusyboxRoot } from "../live/machine.ts";
import { buildProbe } from "./calls.ts";

const CGROUPS = "/sys/fs/cgroup";
const isV2 = fs.existsSync(`${CGROUPS}/cgroup.controllers`);
export const MiB = 2 ** 20;

const ENTER = `
  mount -t proc proc "$0/proc"
  mount -t tmpfs -o size=1m tmpfs "$0/small"
  mount -t devpts -o newinstance,ptmxmode=0666 devpts "$0/dev/pts"
  for name in null zero urandom tty; do mount --bind /dev/$name "$0/dev/$name"; done
  mount --bind "$0/etc/mounted" "$0/etc/mounted"
  busybox ip link set lo up
  exec chroot "$0" "$@"`;

function makeRoot(folder, { bash = true, sh = true, probe = false }) {
  const root = makeBusyboxRoot(join(folder, "root"), { bash });
  for (const name of ["small", "dev/pts"]) fs.mkdirSync(join(root, name));
  for (const name of ["dev/null", "dev/zero", "dev/urandom", "dev/tty", "etc/mounted"]) {
    fs.writeFileSync(join(root, name), "");
  }
  fs.symlinkSync("pts/ptmx", join(root, "dev/ptmx"));
  fs.symlinkSync("/proc/self/fd", join(root, "dev/fd"));
  ["stdin", "stdout", "stderr"].forEach((name, fd) => {
    fs.symlinkSync(`/proc/self/fd/${fd}`, join(root, "dev", name));
  });
  execFileSync(process.execPath, ["scripts/build-guest.js", "agent"]);
  fs.copyFileSync(programPath("dsec-agent"), join(root, "dsec-agent"));
  if (probe) buildProbe(join(root, "bin/probe"));
  if (!sh) fs.renameSync(join(root, "bin/sh"), join(root, "bin/not-sh"));
  return root;
}

/** A node's cgroup with a sandbox's inside it. Returns the folders, and the agent's descriptors. */
function makeCgroups(root, { memoryMiB = 256, nodeMiB = 512, v2 = false, fakesMemory = false }) {
  const name = `dsec-agent-test-${randomBytes(4).toString("hex")}`;
  const nodes = (isV2 ? [""] : ["memory", "pids"]).map((it) => join(CGROUPS, it, name));
  const boxes = nodes.map((node) => join(node, "box"));
  const set = (folder, file, value) => {
    if (fs.existsSync(join(folder, file))) fs.writeFileSync(join(folder, file), String(value));
  };
  for (const node of nodes) fs.mkdirSync(node);
  set(nodes[0], "cgroup.subtree_control", "+memory +pids");
  for (const box of boxes) fs.mkdirSync(box);
  for (const [folder, limitMiB] of [
    [nodes[0], nodeMiB],
    [boxes[0], memoryMiB],
  ]) {
    for (const file of ["memory.max", "memory.limit_in_bytes", "memory.memsw.limit_in_bytes"]) {
      set(folder, file, limitMiB * MiB);
    }
    set(folder, "memory.swap.max", 0);
  }
  fs.writeFileSync(join(boxes.at(-1), "pids.max"), "300");
  const joins = isV2
    ? [["--cgroup-fd", fs.openSync(boxes[0], "r")]]
    : boxes.map((box) => ["--join-fd", fs.openSync(join(box, "tasks"), "w")]);
  // A hybrid machine has a v2 tree too, though without controllers.
  if (v2 && fs.existsSync(`${CGROUPS}/unified/cgroup.procs`)) {
    boxes.unshift(join(CGROUPS, "unified", name));
    fs.mkdirSync(boxes[0]);
    joins.push(["--cgroup-fd", fs.openSync(boxes[0], "r")]);
  }
  if (fakesMemory) fs.writeFileSync(join(root, "memory.events"), "");
  const memory = fakesMemory ? root : join(nodes[0], "box");
  const passed = [...joins, ["--memory-fd", fs.openSync(memory, "r")]];
  return { folders: [...boxes, ...nodes], passed };
}

export function launchOf(program, options = {}) {
  return {
    program: typeof program === "string" ? { kind: "shell", text: program } : program,
    cwd: "/",
    makesCwd: false,
    env: { PATH: "/bin" },
    user: "root",
    stdin: new Uint8Array(),
    pty: null,
    mergesStderr: false,
    timeoutMs: 0,
    maxOutputBytes: MiB,
    isLossless: false,
    ...options,
  };
}

export const bytesOf = (kept) => Buffer.concat([kept.head, kept.tail]);

class Sandbox {
  lastNumber = 0;

  /** With `stdio` the agent is run as under Docker: on one stream, in its commands' cgroup. */
  async open({ stdio = false, under = [], ...options } = {}) {
    this.folder = fs.mkdtempSync(join(tmpdir(), "dsec-agent-"));
    this.root = makeRoot(this.folder, options);
    const { folders, passed } = stdio
      ? { folders: [], passed: [] }
      : makeCgroups(this.root, options);
    this.cgroups = folders;
    const server = stdio ? null : createServer().listen(join(this.folder, "socket"));
    const all = server ? [["--listen-fd", server._handle.fd], ...passed] : [];
    const flags = stdio ? ["--stdio"] : all.flatMap(([flag], index) => [flag, `${3 + index}`]);
    this.child = spawn(
      "unshare",
      ["-pfmn", "--kill-child", "sh", "-ec", ENTER, this.root, ...under, "/dsec-agent", ...flags],
      {
        stdio: ["pipe", "pipe", "inherit", ...all.map(([, fd]) => fd)],
      },
    );
    for (const [, fd] of passed) fs.closeSync(fd);
    if (server) {
      // Closing the server removes its name.
      fs.linkSync(join(this.folder, "socket"), (this.socket = join(this.folder, "agent")));
      server.close();
    }
    await this.reconnect();
    return this;
  }

  /** Like Docker's attach: ending it leaves the agent's stdio open. */
  attach() {
    const [readable, writable] = [new PassThrough(), new PassThrough()];
    this.child.stdout.unpipe().pipe(readable);
    writable.on("data", (chunk) => this.child.stdin.write(chunk));
    return Duplex.from({ readable, writable });
  }

  async reconnect() {
    const stream = this.socket ? connect(this.socket) : this.attach();
    return (this.session = await openSession({ stream, isReused: !this.socket }));
  }

  async start(program, options) {
    const number = ++this.lastNumber;
    await this.session.start(number, launchOf(program, options));
    return number;
  }

  async finish(number) {
    const result = await this.session.collect(number);
    await this.session.acknowledge(number);
    const [out, err] = [result.stdout, result.stderr].map((it) => bytesOf(it).toString());
    return { ...result, ...result.end, out, err, number };
  }

  async run(program, options) {
    return this.finish(await this.start(program, options));
  }

  /** Reads stdout to the end, or until it holds `until`. */
  async follow(number, until) {
    const chunks = [];
    for (const from = { stdout: 0, stderr: 0 }; ;) {
      const page = await this.session.read(number, { ...from }, 10_000);
      if (page.stdout.offset !== from.stdout) throw new Error(`a gap at ${from.stdout}`);
      chunks.push(page.stdout.bytes);
      for (const name of ["stdout", "stderr"]) from[name] += page[name].bytes.length;
      if (page.end || (until && Buffer.concat(chunks).includes(until))) break;
    }
    return Buffer.concat(chunks);
  }

  /** Sends the chunks to an open stdin, closes it, and collects. */
  async feed(program, chunks, options) {
    const number = await this.start(program, { stdin: "open", ...options });
    for await (const chunk of chunks) await this.session.write(number, null, chunk, false);
    await this.session.write(number, null, new Uint8Array(), true);
    return this.finish(number);
  }

  /** The names of all processes but the agent and the one that lists them. */
  async processes() {
    const { out } = await this.run({ kind: "exec", argv: ["ps", "-o", "comm"] });
    const names = out.trim().split("\n").slice(2);
    return names.filter((name) => name !== "ps");
  }

  async close() {
    this.session?.close();
    if (this.child?.exitCode === null) {
      this.child.kill("SIGKILL");
      await once(this.child, "close");
    }
    for (const folder of this.cgroups ?? []) await vi.waitFor(() => fs.rmdirSync(folder), 20_000);
    fs.rmSync(this.folder, { recursive: true, force: true });
  }
}

/** A suite whose tests share one sandbox. */
export function describeAgent(name, options, body) {
  describeLive(name, ["unshare", "musl-gcc"], () => {
    const box = new Sandbox();
    beforeAll(() => box.open(options).then(() => {}));
    afterAll(() => box.close());
    body(box);
  });
}
