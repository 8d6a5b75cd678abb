/**
 * A small read-only FAT drive that brings our programs into a guest that we did not build. It is
 * also a NoCloud seed, so cloud-init starts them in a stock cloud image.
 */
import { createHash } from "node:crypto";
import { chmod, mkdir, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { guestLink } from "../../../network/addresses.ts";
import { programPath } from "../../../programs.ts";

/** Users' disks hold this line, so it must work for ever. */
export const startLine = "mount -r LABEL=CIDATA /mnt && sh /mnt/start";

const folderName = "tools";

/**
 * A manager that found no DHCP server would take away the address that we give the card. Both are
 * told in /run, so the disk stays as it is, and neither need be there.
 */
const claimCard = `mkdir -p /run/systemd/network /run/NetworkManager/conf.d
printf '[Match]\\nMACAddress=%s\\n[Link]\\nUnmanaged=yes\\n' $mac >/run/systemd/network/00-dsec.network
printf '[device-dsec]\\nmatch-device=mac:%s\\nmanaged=0\\n' $mac >/run/NetworkManager/conf.d/dsec.conf
[ ! -e /run/systemd/netif/state ] || timeout 20 networkctl reload || true
for card in /sys/class/net/*; do
  grep -qsx $mac "$card/address" || continue
  timeout 20 nmcli device set "\${card##*/}" managed no 2>/dev/null || true
done`;

/** The programs are copied, so that the drive can be unmounted, and replaced under a snapshot. */
const startScript = `set -e
PATH=$PATH:/usr/sbin:/usr/bin:/sbin:/bin
drive=\${0%/*}
for module in virtio_console virtio_balloon virtio_input virtio_net; do
  modprobe -q $module || true
done
mac=${guestLink.mac}
${claimCard}
mkdir -p /run/dsec
mount -t tmpfs -o mode=700 dsec /run/dsec
cp "$drive/dsec-init" "$drive/dsec-agent" /run/dsec
chmod 700 /run/dsec/*
cd /
umount -l "$drive"
exec /run/dsec/dsec-init service /run/dsec
`;

const texts = {
  start: startScript,
  "meta-data": "instance-id: dsec\nlocal-hostname: sandbox\n",
  "network-config": "config: disabled\n",
  // A script, which unlike a #cloud-config replaces none of the image's own settings.
  "user-data": `#!/bin/sh
mkdir -p /run/dsec-drive && mount -r LABEL=CIDATA /run/dsec-drive && sh /run/dsec-drive/start
`,
};

export interface ToolsDrive {
  /** Of all its files. */
  readonly digest: string;
  /** Puts them in a VM's folder, where QEMU can read and not change them. */
  write(vmFolder: string): Promise<void>;
}

export const toolsArguments: readonly string[] = [
  // As a floppy, it has no partition table, and room for 2.88 MB.
  ...[
    "-blockdev",
    `vvfat,node-name=tools,dir=/vm/${folderName},floppy=on,label=CIDATA,read-only=on`,
  ],
  ...["-device", "virtio-blk-pci,drive=tools,serial=dsec-tools"],
  // cloud-init then tries no other source.
  ...["-smbios", "type=1,serial=ds=nocloud"],
];

export async function readToolsDrive(): Promise<ToolsDrive> {
  const files = Object.entries<string | Buffer>({
    ...texts,
    "dsec-init": await readFile(programPath("dsec-init")),
    "dsec-agent": await readFile(programPath("dsec-agent")),
  });
  const hash = createHash("sha256");
  for (const [name, content] of files) hash.update(`${name} ${content.length}\n`).update(content);
  return {
    digest: hash.digest("hex"),
    async write(vmFolder) {
      const folder = join(vmFolder, folderName);
      await mkdir(folder, { recursive: true });
      // Whatever the daemon's umask is.
      await chmod(folder, 0o755);
      for (const [name, content] of files) {
        await writeFile(join(folder, name), content);
        await chmod(join(folder, name), 0o644);
      }
    },
  };
}
