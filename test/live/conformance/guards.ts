import { readFileSync, readlinkSync } from "node:fs";
import { expect, it } from "vitest";
import { failureOf, readUntil } from "../rig.ts";
import { eventsOf, limitHit } from "./events.ts";

const namespaces = ["cgroup", "ipc", "mnt", "net", "pid", "uts"];
const eatMemory = ["dd", "if=/dev/zero", "of=/dev/null", "bs=300M", "count=1"];
// CHOWN, DAC_OVERRIDE, FOWNER, FSETID, KILL, SETGID, SETUID, NET_BIND_SERVICE, SYS_CHROOT,
// AUDIT_WRITE and SETFCAP.
const fewCapabilities = "00000000a00404fb";

async function expectUnharmed(box) {
  expect((await box.run("seq 1000 > /tmp/n && (cat /tmp/n | wc -l)")).stdout.trim()).toBe("1000");
}

export function guardTests(rig) {
  it("has its own namespaces, no network, few capabilities and seccomp", async () => {
    const own = (
      await rig.box.run(`for n in ${namespaces.join(" ")}; do readlink /proc/self/ns/$n; done`)
    ).stdout;
    expect(own.trim().split("\n")).toHaveLength(namespaces.length);
    // Another kernel may give its namespaces the same numbers.
    const bootId = "/proc/sys/kernel/random/boot_id";
    const isHostKernel =
      (await rig.box.run(["cat", bootId])).stdout === readFileSync(bootId, "utf8");
    expect(isHostKernel).toBe(!rig.isVm);
    for (const name of isHostKernel ? namespaces : []) {
      expect(own).not.toContain(readlinkSync(`/proc/self/ns/${name}`));
    }
    expect((await rig.box.run("ip -o link show up | cut -d: -f2; ip route")).stdout).toBe(" lo\n");
    const { stdout } = await rig.box.run(["cat", "/proc/self/status"]);
    for (const line of [
      `CapEff:\t${fewCapabilities}`,
      `CapBnd:\t${fewCapabilities}`,
      "NoNewPrivs:\t1",
      "Seccomp:\t2",
    ]) {
      expect(stdout).toContain(`${line}\n`);
    }
  });

  it.each([
    "unshare -U true",
    "mount -t tmpfs none /tmp",
    "mknod /tmp/node c 1 3",
    "test -w /proc/sys/kernel/hostname && hostname x",
  ])("refuses %s", async (text) =>
    expect([0, 127]).not.toContain((await rig.box.run(text)).exitCode),
  );

  it("masks /proc, and mounts its settings read-only", async () => {
    expect(
      (await rig.box.run("cat /proc/keys /proc/timer_list /proc/kcore | head -c 10")).stdout,
    ).toBe("");
    // They are not read: that has crashed a kernel. A masked file is /dev/null.
    const unmasked = "for it in /proc/kpage*; do [ -c $it ] || [ ! -e $it ] || echo $it; done";
    expect((await rig.box.run(unmasked)).stdout).toBe("");
    const { stdout } = await rig.box.run(["cat", "/proc/mounts"]);
    // Docker leaves the last two writable. Each is given the mode that it has.
    const files = [
      "644 /proc/sys/kernel/hostname",
      "444 /proc/version",
      "644 /proc/1/oom_score_adj",
    ];
    for (const file of rig.backend === "docker" ? files.slice(0, 1) : files) {
      expect((await rig.box.run(`chmod ${file}`)).stderr).toContain("Read-only file system");
    }
    expect((await rig.box.run(["cat", "/proc/self/oom_score_adj"])).stdout).toBe("1000\n");
    expect(stdout).not.toMatch(/ \/sys\S* (sysfs|cgroup2?) rw/);
  });

  it("lets a setuid program raise a user's rights only where the sandbox allows it", async () => {
    const become = async (box) => {
      await box.run("cp /bin/bash /tmp/as-root; chmod 4755 /tmp/as-root");
      const show =
        "echo $EUID; while read -r name set; do [ $name != CapEff: ] || echo $set; done < /proc/self/status";
      return (await box.run(["/tmp/as-root", "-pc", show], { user: "worker" })).stdout;
    };
    expect(await become(await rig.create())).toBe("1000\n0000000000000000\n");
    const allowing = rig.create({ setuid: true });
    if (rig.backend !== "docker")
      expect(await become(await allowing)).toBe(`0\n${fewCapabilities}\n`);
    else expect(await failureOf(allowing)).toMatchObject({ code: "unsupported", field: "setuid" });
  });

  it("shows a program its own memory limit", async () => {
    const box = await rig.create({ memoryMiB: 100 });
    const { stdout } = await box.run(
      "cd /sys/fs/cgroup; cat memory.max memory/memory.limit_in_bytes",
    );
    // Docker's agent shares the limit, and gets some room of its own.
    expect(Number(stdout) / 2 ** 20).toBe(rig.backend === "docker" ? 104 : 100);
  });

  it("keeps its agent out of reach of root", async () => {
    const box = await rig.create();
    const tries = [
      "ls /proc/1/fd/0/",
      "readlink /proc/1/fd/0",
      ...[1, 2, 3].map((fd) => `readlink /proc/1/fd/${fd}`),
      "head -c 1 /proc/1/environ",
      // A full VM shares the sockets of its guest's own programs.
      ...(rig.backend === "vm" ? [] : ["grep -q : /proc/net/unix"]),
      "renice -n 19 -p 1",
      "taskset -p 1 1",
    ];
    const { stdout } = await box.run(
      tries.map((it) => `${it} >/dev/null 2>&1 && echo ${it}`).join("; "),
    );
    expect(stdout).toBe("");
    await box.run("for signal in $(seq 64); do kill -$signal 1; done; kill -9 -1");
    expect((await box.run(["ls", "/proc/self/fd"])).stdout).toBe("0\n1\n2\n3\n");
    await expectUnharmed(box);
  });

  it("tells running out of memory from exit 137 and from a kill, and lives on", async () => {
    const box = await rig.create({ memoryMiB: 64 });
    const oom = { outcome: "oom", exitCode: 137, platformFault: false };
    expect(await box.run(eatMemory)).toMatchObject(oom);
    expect(await box.run(`${eatMemory.join(" ")}; exit $?`)).toMatchObject(oom);
    expect(await box.run("exit 137")).toMatchObject({ outcome: "exited", exitCode: 137 });
    expect(await box.run("kill -9 $$")).toMatchObject({ outcome: "signalled", signal: "SIGKILL" });
    expect(await box.run(`${eatMemory.join(" ")}; true`, { key: "survivor" })).toMatchObject({
      outcome: "exited",
      exitCode: 0,
    });
    const hit = limitHit("memory", expect.any(String));
    expect(await eventsOf(box)).toMatchObject([hit, hit, limitHit("memory", "survivor")]);
    expect((await box.inspect()).state).toBe("running");
  });

  it("holds CPU to its limit, and still obeys while that is exhausted", async () => {
    const box = await rig.create({ cpu: 0.2 });
    const spin = await box.start(
      "for n in $(seq 20); do (while :; do :; done) & done; echo up; wait",
    );
    await readUntil(spin, /up/);
    const readings = new Set();
    await expect
      .poll(async () => readings.add((await box.inspect()).usage?.cpu ?? 0).size, {
        timeout: 30_000,
      })
      .toBeGreaterThan(5);
    const median = [...readings].sort((a, b) => a - b)[3];
    expect(median).toBeGreaterThan(0.02);
    expect(median).toBeLessThan(0.35);
    await spin.kill();
    await expectUnharmed(box);
  });

  it("contains a fork bomb, which harms no neighbour and can be killed", async () => {
    const box = await rig.create({ pids: 40, cpu: 0.5 });
    const bomb = await box.start([
      "sh",
      "-c",
      "exec 2>&1; bomb() { bomb | bomb & }; (bomb); for n in $(seq 99); do sleep 999 & done",
    ]);
    await readUntil(bomb, /can't fork/);
    await expectUnharmed(rig.box);
    await bomb.kill();
    await bomb.wait();
    await expectUnharmed(box);
    expect(await eventsOf(box)).toContainEqual(expect.objectContaining({ limit: "pids" }));
    expect(Number((await box.run("ls -d /proc/[0-9]* | wc -l")).stdout)).toBeLessThan(6);
  });

  it("stops at its disk limit, which harms no neighbour and is no fault of the platform", async () => {
    const box = await rig.create({ diskMiB: 32 });
    const fill = await box.run(
      "for n in $(seq 12); do dd if=/dev/zero of=/fill-$n bs=1M count=10 || exit; done; sleep 100",
    );
    expect(fill.platformFault).toBe(false);
    await expectUnharmed(rig.box);
    // Where a Docker Engine has no quotas, and under a full VM's own file system, it is ended.
    if (["docker", "vm"].includes(rig.backend) && fill.outcome === "crashed") {
      return expect((await box.inspect()).reason).toContain("disk limit of 32 MiB");
    }
    expect(fill.stderr).toContain("No space left");
    if (rig.backend !== "docker") {
      expect(await eventsOf(box)).toMatchObject([limitHit("disk", expect.any(String))]);
    }
    expect(await failureOf(box.files.write("/more", Buffer.alloc(20_000_000)))).toMatchObject({
      code: "sandbox-full",
    });
    await box.run("rm /fill-*");
    await expectUnharmed(box);
  });
}
