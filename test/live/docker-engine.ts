/** A real Docker Engine of one's own, for tests and benchmarks. It needs root. */
import { spawn } from "node:child_process";
import { existsSync, mkdtempSync, readFileSync, writeFileSync } from "node:fs";
import { get } from "node:http";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

export interface DockerEngine {
  /** As for DOCKER_HOST. */
  readonly host: string;
  /** Resolves when its processes, containers, cgroups and folder are gone. May be repeated. */
  stop(): Promise<void>;
}

const memoryBytes = 8 * 2 ** 30;
const pids = 16_384;
const startTimeoutMs = 60_000;

/** Runs in namespaces of its own. Whatever the flags say, the daemons write to /run and /etc. */
const daemonsScript = `
set -e
mount -t tmpfs tmpfs /run
if [ -d /etc/docker ]; then mount -t tmpfs tmpfs /etc/docker; fi
containerd --config "$1/containerd.toml" &
while [ ! -S /run/containerd/containerd.sock ]; do kill -0 $!; sleep 0.02; done
exec dockerd --config-file "$1/daemon.json"
`;

/**
 * Waits for its stdin to close, which it does however its parent ends, and then cleans up. Every
 * process of the Engine is under one cgroup, and its mounts go with the last of them.
 */
const keeperScript = `
folder=$1 name=$2 daemons=$3 root=/sys/fs/cgroup
if [ -f $root/cgroup.controllers ]; then
  memory=$root/$name pids=$root/$name memoryFile=memory.max
else
  memory=$root/memory/$name pids=$root/pids/$name memoryFile=memory.limit_in_bytes
fi
groups() { find $root/$name $root/*/$name -depth -type d "$@" 2>/dev/null; }
if mkdir -p $memory $pids/daemons &&
  echo ${memoryBytes} > $memory/$memoryFile && echo ${pids} > $pids/pids.max
then
  # Otherwise, on v2, the Engine finds no way to limit swap.
  if [ -f $root/cgroup.controllers ]; then echo +cpu +memory +pids > $memory/cgroup.subtree_control; fi
  {
    sh -c 'echo $PPID' > $pids/daemons/cgroup.procs &&
      unshare -n -m sh -c "$daemons" sh "$folder" > "$folder/log" 2>&1
    echo ended
  } &
  read -r _
fi
for attempt in $(seq 300); do
  for group in $(groups); do
    for pid in $(cat $group/cgroup.procs 2>/dev/null); do kill -9 $pid 2>/dev/null; done
    if [ -f $group/freezer.state ]; then echo THAWED > $group/freezer.state; fi
  done
  groups -exec rmdir {} +
  if [ -z "$(groups)" ]; then rm -rf "$folder"; exit; fi
  sleep 0.1
done
exit 1
`;

function writeSettings(folder: string, name: string, host: string): void {
  const containerd = [
    "version = 2",
    `root = ${JSON.stringify(join(folder, "containerd"))}`,
    'disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]',
  ];
  writeFileSync(join(folder, "containerd.toml"), containerd.join("\n"));
  const daemon = {
    hosts: [host],
    "data-root": join(folder, "data"),
    "exec-root": "/run/docker",
    pidfile: join(folder, "pid"),
    containerd: "/run/containerd/containerd.sock",
    "cgroup-parent": `/${name}`,
    "exec-opts": ["native.cgroupdriver=cgroupfs"],
    bridge: "none",
    iptables: false,
    "log-level": "warn",
  };
  writeFileSync(join(folder, "daemon.json"), JSON.stringify(daemon));
}

function answers(socketPath: string): Promise<boolean> {
  return new Promise((resolve) => {
    const signal = AbortSignal.timeout(startTimeoutMs);
    get({ socketPath, path: "/_ping", agent: false, signal }, (response) => {
      resolve(response.resume().statusCode === 200);
    }).on("error", () => resolve(false));
  });
}

export async function startDockerEngine(): Promise<DockerEngine> {
  const folder = mkdtempSync(join(tmpdir(), "dsec-engine-"));
  const name = basename(folder);
  const socketPath = join(folder, "docker.sock");
  const host = `unix://${socketPath}`;
  writeSettings(folder, name, host);
  // Detached, so that a Ctrl-C that ends the tests does not end the cleaning too.
  const keeper = spawn("sh", ["-c", keeperScript, "sh", folder, name, daemonsScript], {
    detached: true,
    stdio: ["pipe", "pipe", "ignore"],
  });
  let hasEnded = false;
  keeper.stdout.on("data", () => (hasEnded = true)).on("end", () => (hasEnded = true));
  const exitCode = new Promise<number | null>((resolve) => keeper.on("exit", resolve));
  const stop = async (): Promise<void> => {
    keeper.stdin.destroy();
    if ((await exitCode) !== 0) throw new Error(`could not remove all of ${folder}`);
  };

  const deadlineMs = Date.now() + startTimeoutMs;
  while (!(await answers(socketPath))) {
    if (hasEnded || Date.now() > deadlineMs) {
      const log = join(folder, "log");
      const cause = existsSync(log) ? readFileSync(log, "utf8") : "could not make its cgroups";
      await stop();
      throw new Error(`dockerd did not start: ${cause.slice(-2000)}`);
    }
    await sleep(50);
  }
  return { host, stop };
}
