/** What a daemon's sandboxes hold on the host, as the kernel tells it and not as the daemon does. */
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { expect } from "vitest";

function read(path) {
  try {
    return readFileSync(path, "utf8");
  } catch {
    return "";
  }
}

function find(...args) {
  try {
    return execFileSync("find", args, { encoding: "utf8", stdio: "pipe" })
      .split("\n")
      .filter(Boolean);
  } catch (error) {
    // Others' cgroups may vanish during the walk.
    return error.stdout.split("\n").filter(Boolean);
  }
}

/** The host's pids of the processes whose command line holds this text. */
export function pidsWith(text) {
  const pids = readdirSync("/proc").filter((name) => /^\d+$/.test(name));
  return pids.filter((pid) => read(`/proc/${pid}/cmdline`).includes(text)).map(Number);
}

let lastMark = 0;

/** A number of seconds to sleep that no other process on the machine has. */
export function newMark() {
  return `9${process.pid}.${String(++lastMark).padStart(4, "0")}`;
}

/** Starts a process that can be found on the host. Returns it, its agent and its cgroups. */
export async function plant(box) {
  const mark = newMark();
  await box.run(`sleep ${mark} >/dev/null 2>&1 &`);
  await expect.poll(() => pidsWith(`sleep\0${mark}`)).toHaveLength(1);
  const [pid] = pidsWith(`sleep\0${mark}`);
  // Its shell has exited, so the sandbox's first process is its parent.
  const agent = Number(/^PPid:\s*(\d+)/m.exec(read(`/proc/${pid}/status`))[1]);
  expect(read(`/proc/${agent}/status`)).toMatch(/^NSpid:(\s+\d+)+\s+1$/m);
  const path = /:memory:(.*)|^0::(.*)/m
    .exec(read(`/proc/${pid}/cgroup`))
    .slice(1)
    .join("");
  const cgroups = () => find("/sys/fs/cgroup", "-maxdepth", "4", "-type", "d", "-path", `*${path}`);
  return { mark, pid, agent, cgroups };
}

export function isAlive(pid) {
  return /^State:\s*[^Z\s]/m.test(read(`/proc/${pid}/status`));
}

/** Loop devices and mounts that stand on anything in the folder. */
export function attachedTo(folder) {
  const loops = readdirSync("/sys/block").map((name) =>
    read(`/sys/block/${name}/loop/backing_file`),
  );
  return [...loops, ...read("/proc/self/mountinfo").split("\n")].filter((it) =>
    it.includes(folder),
  );
}
