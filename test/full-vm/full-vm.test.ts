import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { existsSync, appendFileSync, readdirSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it, onTestFinished } from "vitest";
import { folderWith } from "../cli/bin.ts";
import { describeLive } from "../live/machine.ts";
import { drivers, failureOf, readUntil, useRig } from "../live/rig.ts";
import { driverFolderOf } from "../live/vm-host.ts";
import { bootableDisk } from "./disk.ts";
import { readPng, screenTests, typedDuring } from "./screen.ts";

const isSlow = Boolean(process.env.DSEC_SLOW);
/** Only a guest of ours has this drive, so what follows cannot hit the machine that runs the tests. */
const inGuest = "grep -qx dsec-tools /sys/block/vd*/serial &&";

/** A disk whose boot sector runs this machine code, and nothing else. */
function diskThatRuns(...code) {
  const path = join(folderWith({}), "disk");
  const sectors = Buffer.alloc(2 ** 20);
  sectors.set(code);
  sectors.writeUInt16BE(0x55aa, 510);
  writeFileSync(path, sectors);
  return path;
}

describeLive("full VMs", drivers.vm.programs, () => {
  const rig = useRig(drivers.vm);
  const homes = () => join(driverFolderOf(rig.daemon.folder, "qemu"), "vms");

  it("keeps a sandbox's writes from the image, and from every other sandbox", async () => {
    const box = await rig.create();
    await box.run("echo mine > /etc/group; rm /bin/bash; sync");
    const look = ["sh", "-c", "head -n 1 /etc/group; ls /bin/bash"];
    expect((await box.run(look)).stdout).toBe("mine\n");
    for (const other of [rig.box, await rig.create()]) {
      expect((await other.run(look)).stdout).toBe("root:x:0:\n/bin/bash\n");
    }
  });

  it("marks its results, and hands a workspace to a clean VM for the reward", async () => {
    const box = await rig.create();
    const cheat = "mkdir /work; echo 'echo 4' > /work/add; rm /bin/cat; ln -s true /bin/cat";
    expect(await box.run(cheat)).toMatchObject({ exitCode: 0, untrusted: true });
    const folder = join(folderWith({}), "work");
    await box.files.download("/work", folder);
    await rig.box.files.upload(folder, "/tmp/submitted");
    const result = await rig.box.run("/bin/cat /tmp/submitted/add", { user: "worker" });
    expect(result.stdout).toBe("echo 4\n");
  });

  it("starts from a template, with its own random numbers and the right time", async () => {
    const look = async (box) =>
      (await box.run("head -c 16 /dev/urandom | md5sum; date +%s")).stdout.split("\n");
    const startedAtSeconds = Math.floor(Date.now() / 1000);
    const [one, other] = [await look(await rig.create()), await look(await rig.create())];
    expect(one[0]).not.toBe(other[0]);
    expect(Number(other[1])).toBeGreaterThanOrEqual(startedAtSeconds - 1);
    // A boot would have written it anew.
    const born = async (box) => (await box.run("stat -c %y /run/www/index.html")).stdout;
    expect(await born(await rig.create())).toBe(await born(rig.box));
  });

  it("reaches a service of the guest's own, from a command and from outside", async () => {
    const page = "from the guest's own service\n";
    expect((await rig.box.run("wget -qO- http://127.0.0.1:81/")).stdout).toBe(page);
    expect(await (await rig.box.fetch(81)).text()).toBe(page);
    expect((await rig.box.run("ls /sys/class/net; ip route")).stdout).toBe("eth0\nlo\n");
  });

  it("shows the guest's devices only to a privileged sandbox", async () => {
    const look = "blockdev --getsize64 /dev/vda && mount -t tmpfs none /mnt && echo mounted";
    expect((await rig.box.run(look)).stdout).toBe("");
    const box = await rig.create({ privileged: true });
    expect((await box.run(look)).stdout).toBe(`${512 * 2 ** 20}\nmounted\n`);
  });

  describe("screen", () => screenTests(rig));

  it("keeps processes and files through a pause, and through a restart of the daemon", async () => {
    const box = await rig.create({ privileged: true });
    const cat = await box.start("echo written > /file; sync; cat; cat /file", { openStdin: true });
    await cat.write("one ");
    await readUntil(cat, /one /);
    await box.pause();
    await rig.daemon.kill();
    await rig.daemon.start();
    await box.run("echo 3 > /proc/sys/vm/drop_caches");
    await cat.write("two ");
    await cat.closeStdin();
    expect((await cat.wait()).stdout).toBe("one two written\n");
    expect(readPng(await rig.box.screen.capture()).width).toBe(720);
  });

  it.each([
    ["panics", "echo c > /proc/sysrq-trigger", "Kernel panic"],
    ["is powered off", "poweroff -f", "powered the guest off"],
  ])("ends as crashed when its guest %s", async (_, command, reason) => {
    const box = await rig.create({ privileged: true });
    const result = await box.run(`${inGuest} ${command}; sleep 100`);
    expect(result).toMatchObject({ outcome: "crashed", platformFault: false });
    expect((await box.inspect()).reason).toContain(reason);
  });

  it("boots a compressed qcow2 disk, and stops the guest that writes past its limit", async () => {
    const path = join(folderWith({}), "disk.qcow2");
    execFileSync("qemu-img", ["convert", "-c", "-f", "raw", "-O", "qcow2", bootableDisk(), path]);
    await rig.dsec.images.importDisk("packed", path, { user: "worker", cwd: "/tmp" });
    const box = await rig.create({ image: "packed", diskMiB: 16 });
    expect((await box.run("id -un; pwd")).stdout).toBe("worker\n/tmp\n");
    const overlay = join(homes(), box.id, "disk");
    let mostMiB = 0;
    const watch = setInterval(() => {
      const file = statSync(overlay, { throwIfNoEntry: false });
      mostMiB = Math.max(mostMiB, (file?.size ?? 0) / 2 ** 20);
    }, 5);
    onTestFinished(() => clearInterval(watch));
    const fill = await box.run("dd if=/dev/zero of=fill bs=1M count=300 conv=fsync; sleep 100");
    expect(fill).toMatchObject({ outcome: "crashed", platformFault: false });
    expect((await box.inspect()).reason).toContain("disk limit of 16 MiB");
    expect(mostMiB).toBeGreaterThan(16);
    expect(mostMiB).toBeLessThanOrEqual(16 + 32);
  });

  it.runIf(isSlow)("boots a disk that needs UEFI (with DSEC_SLOW=1)", async ({ skip }) => {
    skip(!existsSync("/usr/share/ovmf/OVMF.fd"), "needs Debian's ovmf");
    await rig.dsec.images.importDisk("uefi", bootableDisk({ firmware: "uefi" }));
    const box = await rig.create({ image: "uefi", privileged: true });
    expect((await box.run("cat /sys/firmware/efi/fw_platform_size")).stdout).toBe("64\n");
    await box.pause();
    expect(readPng(await box.screen.capture()).width).toBeGreaterThan(720);
    const send = () => box.screen.send([{ type: "text", text: "Hi" }]);
    expect(await typedDuring(box, 2, send)).toBe("Hi");
  });

  it.runIf(isSlow)(
    "fails as the platform's fault if its disk is lost (with DSEC_SLOW=1)",
    async () => {
      const path = join(folderWith({}), "disk");
      execFileSync("cp", ["--sparse=always", bootableDisk(), path]);
      appendFileSync(path, randomBytes(32 * 2 ** 20));
      const { disk } = await rig.dsec.images.importDisk("doomed", path);
      const box = await rig.create({ image: "doomed", privileged: true });
      const later = "sleep 12; dd if=/dev/vda of=/dev/null bs=1M skip=528 count=1";
      await box.run(`(${later}) >/dev/null 2>&1 & sleep 1; dd count=0`);
      const store = join(rig.daemon.folder, "layers");
      const objects = readdirSync(store, { recursive: true });
      rmSync(
        join(
          store,
          objects.find((it) => it.includes(disk.digest.slice(7))),
        ),
      );
      // QEMU holds the guest, and nobody asks why until the fault is no longer recent.
      const isRecord = (it) => it.endsWith(`${disk.digest.slice(7)}.failed`);
      const faultAgeMs = () => {
        const record = readdirSync(rig.daemon.folder, { recursive: true }).find(isRecord);
        return record ? Date.now() - statSync(join(rig.daemon.folder, record)).mtimeMs : 0;
      };
      await expect.poll(faultAgeMs, { timeout: 200_000, interval: 2000 }).toBeGreaterThan(70_000);
      expect((await box.inspect()).state).toBe("running");
      const result = await box.run("true");
      expect(result).toMatchObject({ outcome: "failed", platformFault: true });
    },
    300_000,
  );

  it("says what to do about a disk that does not boot, or never starts the agent", async () => {
    const [halt, giveUp] = [
      [0xf4, 0xeb, 0xfd],
      [0xcd, 0x18],
    ];
    await rig.dsec.images.importDisk("halts", diskThatRuns(...halt));
    await rig.dsec.images.importDisk("gives-up", diskThatRuns(...giveUp));
    const advice = "mount -r LABEL=CIDATA /mnt && sh /mnt/start";
    const ended = await failureOf(rig.create({ image: "gives-up" }));
    expect(ended.message).toContain("its guest ended");
    expect(ended.message).toContain(advice);
    await rig.daemon.kill();
    await rig.daemon.start("vm.bootTimeout=2s");
    const silent = await failureOf(rig.create({ image: "halts" }));
    expect(silent.message).toContain("did not answer in 2 s");
    expect(silent.message).toContain(advice);
    expect(readdirSync(homes())).toEqual([rig.box.id]);
  });
});
