/**
 * Hosts on one switch, each a network namespace, with small disks of their own. This process must be
 * in namespaces of its own: it holds the switch, and is the clients' host.
 */
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, mkdirSync, openSync, rmSync, writeSync } from "node:fs";
import { networkInterfaces } from "node:os";
import { join } from "node:path";

export const clients = { address: "192.0.2.1" };

function sh(script, within = []) {
  const [program, ...args] = [...within, "sh", "-ec", script];
  execFileSync(program, args, { stdio: ["ignore", "ignore", "inherit"] });
}

export function makeSwitch() {
  if (Object.keys(networkInterfaces()).length > 0) {
    throw new Error("run this under `unshare --net --mount`, as `npm run soak` does");
  }
  sh(`ip link set lo up; ip link add switch type bridge
      ip address add ${clients.address}/24 dev switch; ip link set switch up`);
}

let lastHost = 1;

export class Host {
  static async create(name) {
    // It ends with this process, which holds its input.
    const holder = spawn("unshare", ["--net", "sh", "-c", "echo; exec cat"]);
    await once(holder.stdout, "data");
    const [address, port] = [`192.0.2.${++lastHost}`, `port${lastHost}`];
    const within = ["nsenter", `--net=/proc/${holder.pid}/ns/net`];
    sh(`ip link add ${port} type veth peer name eth0 netns ${holder.pid}
        ip link set ${port} master switch up`);
    sh(
      `ip link set lo up; ip address add ${address}/24 dev eth0; ip link set eth0 up
       nft 'table ip faults { set cut { type ipv4_addr; }
         chain in { type filter hook input priority 0; ip saddr @cut drop; }
         chain out { type filter hook postrouting priority 0; ip daddr @cut drop; }; }'`,
      within,
    );
    return Object.assign(new Host(), { name, address, within, holder });
  }

  /** Packets vanish both ways. */
  cutFrom(others) {
    sh(`nft add element ip faults cut '{ ${others.map((it) => it.address).join()} }'`, this.within);
  }

  heal() {
    sh("nft flush set ip faults cut", this.within);
  }

  mountDisk(folder, sizeMiB) {
    mkdirSync(folder, { recursive: true });
    execFileSync("mount", ["-t", "tmpfs", "-o", `size=${sizeMiB}m,mode=755`, "disk", folder]);
    return (this.disk = folder);
  }

  /** Takes whatever is free, again and again, until the result is called. */
  fillDisk() {
    const path = join(this.disk, "filler");
    const [file, block] = [openSync(path, "w"), Buffer.alloc(2 ** 20)];
    const fill = () => {
      try {
        for (;;) writeSync(file, block);
      } catch (error) {
        if (error.code !== "ENOSPC") throw error;
      }
    };
    fill();
    const timer = setInterval(fill, 100);
    return () => {
      clearInterval(timer);
      closeSync(file);
      rmSync(path);
    };
  }

  remove() {
    if (this.disk !== undefined) execFileSync("umount", ["--lazy", this.disk]);
    this.holder.stdin.end();
  }
}
