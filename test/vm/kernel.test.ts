/** Preparing a kernel, from small packages of our own. */
import { execFileSync, spawnSync } from "node:child_process";
import { chmodSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { expect, it } from "vitest";
import { checkKernel, openKernel } from "../../src/runtime/backends/vm/kernel.ts";
import { prepareKernel } from "../../src/runtime/backends/vm/prepare.ts";
import { programPath } from "../../src/runtime/programs.ts";
import { bin, folderWith } from "../cli/bin.ts";
import { describeLive } from "../live/machine.ts";

const builtIn = [
  "virtio_mmio",
  "virtio_pci",
  "virtio_console",
  "virtio_balloon",
  "virtio_blk",
  "virtio_net",
  "ext4",
];
const say = () => {};

function packageOf(release, modules) {
  const inModules = Object.entries(modules).map(([name, bytes]) => [
    `p/lib/modules/${release}/${name}`,
    bytes,
  ]);
  const folder = folderWith({
    "p/DEBIAN/control":
      "Package: k\nVersion: 1\nArchitecture: all\nMaintainer: m\nDescription: d\n",
    [`p/boot/vmlinuz-${release}`]: `kernel ${release}`,
    [`p/lib/modules/${release}/modules.builtin`]: builtIn.map((it) => `kernel/${it}.ko\n`).join(""),
    ...Object.fromEntries(inModules),
  });
  chmodSync(join(folder, "p/DEBIAN"), 0o755);
  execFileSync("dpkg-deb", ["--build", "p", "a kernel.deb"], { cwd: folder, stdio: "pipe" });
  return join(folder, "a kernel.deb");
}

const modules = {
  "fs/erofs.ko.gz": gzipSync("erofs\0depends=lib_crc\0"),
  "lib/lib-crc.ko": "crc\0depends=\0",
  "fs/overlay.ko": "overlay\0depends=lib_crc\0",
  "fs/unwanted.ko": "unwanted",
};

describeLive("a guest's kernel", ["dpkg-deb", "cpio"], () => {
  it("is prepared in one step, and its initramfs has this build's programs", async () => {
    const data = folderWith({});
    const args = ["vm", "prepare", "--data", data, "--kernel", packageOf("1.0", modules), "--json"];
    const folder = join(data, "kernel");
    expect(await checkKernel(folder)).toMatchObject({ ok: false, remedy: "dsec vm prepare" });
    expect(JSON.parse(spawnSync(bin, args).stdout)).toEqual({ folder, release: "1.0" });
    expect(await checkKernel(folder)).toMatchObject({ ok: true, detail: "1.0" });

    const input = readFileSync((await openKernel(folder, folderWith({}))).initramfs);
    const cpio = (...words) =>
      execFileSync("cpio", ["--quiet", ...words], { input, maxBuffer: 2 ** 26 });
    expect(String(cpio("-t"))).toBe(
      "modules\ninit\ndsec-agent\nmodules/000-lib_crc\nmodules/001-erofs\nmodules/002-overlay\n",
    );
    expect(cpio("-i", "--to-stdout", "init").equals(readFileSync(programPath("dsec-init")))).toBe(
      true,
    );
    expect(String(cpio("-i", "--to-stdout", "modules/001-erofs"))).toMatch(/^erofs/);
  });

  it("is replaced only by one that is whole, and never replaces other files", async () => {
    const top = folderWith({ "mine/file": "kept", "broken.deb": "no package" });
    const prepare = (source, name = "kernel") =>
      prepareKernel({ folder: join(top, name), source, say });
    const digest = async () => (await openKernel(join(top, "kernel"), folderWith({}))).digest;
    await prepare(packageOf("1.0", modules));
    const first = await digest();
    await expect(prepare(packageOf("2.0", {}))).rejects.toThrow("the kernel has no erofs");
    await expect(prepare(join(top, "broken.deb"))).rejects.toThrow("dpkg-deb --extract failed");
    await expect(prepare(join(top, "absent.deb"))).rejects.toThrow("there is no file");
    await expect(prepare("-o Some::Option")).rejects.toThrow("is no package");
    await expect(prepare(packageOf("2.0", modules), "mine")).rejects.toThrow("holds other files");
    expect([await digest(), ...readdirSync(top)]).toEqual([first, "broken.deb", "kernel", "mine"]);
    await prepare(packageOf("2.0", modules));
    expect(await digest()).not.toBe(first);
  });
});
