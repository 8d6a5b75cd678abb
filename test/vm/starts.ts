import { existsSync, readdirSync, readFileSync, readlinkSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { cgroupOfVm, processesOfVm } from "../live/vm-host.ts";
import { bootIdPath, expectRightClock, folderOf, isCgroupV1, procOfVmm } from "./tools.ts";
import { sh, templatesOf } from "./tools.ts";

export function startTests(rig) {
  it("come from one template, each with its own random bytes and boot id, and the right clock", async () => {
    const [template] = templatesOf(rig);
    const boxes = [rig.box, await rig.create(), await rig.create()];
    expect(templatesOf(rig)).toEqual([template]);
    const draw = `head -c 16 /dev/urandom | md5sum; cat ${bootIdPath}; grep stack /proc/self/maps`;
    const drawn = (await Promise.all(boxes.map((it) => sh(it, draw)))).join("").trim().split("\n");
    expect(new Set(drawn).size).toBe(9);
    // The guest's clock stood still from the template's making until this start.
    await expectRightClock(boxes[2]);
  });

  it("run their VMM as a user of its own, jailed, and within the sandbox's limits", async () => {
    const box = await rig.create({ cpu: 0.5 });
    const { vmm } = processesOfVm(box.id);
    const userOf = (it) => /^Uid:\t(\d+)\t\1\t\1\t\1$/m.exec(procOfVmm(it, "status"))[1];
    expect(Number(userOf(box))).toBeGreaterThanOrEqual(1_900_000_000);
    expect(userOf(box)).not.toBe(userOf(rig.box));
    const status = procOfVmm(box, "status");
    for (const line of [/^CapPrm:\t0+$/m, /^CapBnd:\t0+$/m, /^NoNewPrivs:\t1/m, /^Seccomp:\t2/m]) {
      expect(status).toMatch(line);
    }
    for (const name of ["net", "mnt", "pid", "ipc"]) {
      expect(readlinkSync(`/proc/${vmm}/ns/${name}`)).not.toBe(
        readlinkSync(`/proc/self/ns/${name}`),
      );
    }
    const root = `/proc/${vmm}/root`;
    expect(readdirSync(root).filter((it) => !/^(usr|lib|lib64)$/.test(it))).toEqual([
      "dev",
      "files",
      "vm",
    ]);
    const isOwn = (name) => statSync(join(root, "vm", name)).uid !== 0;
    expect(readdirSync(join(root, "vm")).filter(isOwn)).toEqual(["disk"]);
    expect(procOfVmm(box, "mounts").match(/^\S+ \S+ \S+ rw/gm)).toHaveLength(1);
    // The template's memory is its stdin.
    expect(parseInt(/^flags:\t(\d+)/m.exec(procOfVmm(box, "fdinfo/0"))[1], 8) & 3).toBe(0);

    const read = (controller, file) =>
      readFileSync(join(cgroupOfVm(box.id, controller), file), "utf8");
    const limitMiB =
      read("memory", isCgroupV1() ? "memory.limit_in_bytes" : "memory.max") / 2 ** 20;
    expect(limitMiB).toBeGreaterThan(512);
    expect(limitMiB).toBeLessThan(512 + 512);
    expect(parseInt(read("cpu", isCgroupV1() ? "cpu.cfs_quota_us" : "cpu.max"))).toBe(50_000);
    const disk = statSync(folderOf(rig, "vms", box.id, "disk"));
    expect(procOfVmm(box, "limits")).toMatch(new RegExp(`Max file size +${disk.size} `));
    expect(disk.blocks * 512).toBeLessThan(disk.size / 20);
  });

  it("put a best-effort VMM at the lowest priority, also after a pause", async () => {
    const read = (box, file) => readFileSync(join(cgroupOfVm(box.id, "cpu"), file), "utf8");
    const [file, lowest] = existsSync(join(cgroupOfVm(rig.box.id, "cpu"), "cpu.idle"))
      ? ["cpu.idle", "1\n"]
      : isCgroupV1()
        ? ["cpu.shares", "2\n"]
        : ["cpu.weight", "1\n"];
    const box = await rig.create({ qos: "best-effort", cpu: 0.5 });
    const expectLowest = () => expect.poll(() => read(box, file), { timeout: 30_000 }).toBe(lowest);
    await expectLowest();
    expect(read(rig.box, file)).not.toBe(lowest);
    await box.pause();
    await sh(box, "true");
    await expectLowest();
    expect(parseInt(read(box, isCgroupV1() ? "cpu.cfs_quota_us" : "cpu.max"))).toBe(50_000);

    // A silent guest gets a turn, so that it is not taken for hung when it is only starved.
    const { vmm } = processesOfVm(box.id);
    process.kill(vmm, "SIGSTOP");
    const answer = sh(box, "echo alive");
    await expect.poll(() => read(box, file), { timeout: 25_000 }).not.toBe(lowest);
    process.kill(vmm, "SIGCONT");
    expect(await answer).toBe("alive\n");
    await expectLowest();
  });

  it("give a privileged sandbox its whole kernel, and any other no device of the machine", async () => {
    expect(await sh(rig.box, "ls /dev | grep -e vd -e vport -e pmem || true")).toBe("");
    const box = await rig.create({ privileged: true });
    const script = [
      "mount -t tmpfs none /tmp; unshare -n true; echo 77 > /proc/sys/vm/swappiness; test -b /dev/vda",
      "head -c 1 /proc/timer_list; echo; grep -e CapEff -e Seccomp: /proc/self/status",
      // Only one process can have a port open.
      "for port in /dev/vport*; do ! (: < $port) 2>/dev/null || echo $port; done",
    ];
    expect(await sh(box, script.join("\n"))).toMatch(/^T\nCapEff:\t0+[137]f{10}\nSeccomp:\t0\n$/);
  });
}
