/** What every kind of VM does with its card, against the hosts of a test's own `World`. */
import { existsSync, readlinkSync } from "node:fs";
import { afterAll, beforeAll, expect, it } from "vitest";
import { guestLink } from "../../src/runtime/network/addresses.ts";
import { isAlive } from "../live/host.ts";
import { collect, readUntil } from "../live/rig.ts";
import { cgroupOfVm, holderOfVm, processesOfVm } from "../live/vm-host.ts";
import { reach } from "../network/rig.ts";
import { at } from "../network/world.ts";
import { sh } from "./tools.ts";

const [pypi, npm] = ["pypi.example.org:443", "npm.example.org:443"];

/** One VM goes through them in order, since each start costs seconds of emulation. */
export function networkTests(rig, options) {
  let box;
  beforeAll(async () => {
    box = await rig.dsec.create({ image: "busybox", privileged: true, ...(await options()) });
  });
  afterAll(() => box?.remove());

  it("has a card that leads nowhere until it gets rules", async () => {
    expect(await sh(box, "cat /sys/class/net/eth0/address")).toBe(`${guestLink.mac}\n`);
    expect(await reach(box, `${at.pypi}:443`, pypi)).toEqual([
      expect.stringContaining("Network is unreachable"),
      "unresolved",
    ]);
    expect(holderOfVm(box.id)).toBeUndefined();
  });

  it("reaches an allowed host by name, and is refused others, with an event each", async () => {
    await box.setNetwork({ services: { pypi: true } });
    const found = await reach(box, pypi, npm, `${at.npm}:443`);
    expect(found).toEqual(["open", "unresolved", "refused"]);
    const events = async () => (await collect(box.trajectory())).filter((it) => it.event);
    await expect
      .poll(events, { timeout: 30_000 })
      .toEqual(
        expect.arrayContaining([
          expect.objectContaining({ event: "dns-denied", domain: "npm.example.org" }),
          expect.objectContaining({ event: "network-denied", address: at.npm, port: 443 }),
        ]),
      );
  });

  it("follows a change of rules", async () => {
    await box.setNetwork({ services: { npm: true } });
    const found = await reach(box, npm, pypi, `${at.pypi}:443`);
    expect(found).toEqual(["open", "unresolved", "refused"]);
  });

  it("keeps its rules and its connections over a pause and a restart of the daemon", async () => {
    const talk = await box.start(["nc", ...npm.split(":")], { openStdin: true });
    await readUntil(talk, /hello from/);
    const namespace = () => readlinkSync(`/proc/${processesOfVm(box.id).vmm}/ns/net`);
    const before = namespace();
    await box.pause();
    await rig.daemon.kill();
    await rig.daemon.start();
    await talk.write("still connected\n");
    await readUntil(talk, /still connected/);
    await talk.kill();
    expect(namespace()).toBe(before);
    expect(await reach(box, npm, `${at.pypi}:443`)).toEqual(["open", "refused"]);
  });

  it("gains nothing by changing its own address, and cannot hold up new rules", async () => {
    const take = (address) =>
      `ip address flush dev eth0; ip address add ${address} dev eth0; ` +
      `ip route replace default via ${guestLink.router} dev eth0`;
    const connections = rig.world.connections.length;
    await sh(box, take("198.18.0.2/29"));
    const tries = [at.npm, at.pypi].map((it) => `nc -w 2 ${it} 443 </dev/null &`);
    expect((await box.run(`${tries.join(" ")} wait`)).stdout).toBe("");
    expect(rig.world.connections).toHaveLength(connections);

    await box.setNetwork({ allow: [`${at.web}:80`] });
    await sh(box, take(`${guestLink.address}/${guestLink.prefix}`));
    expect(await reach(box, `${at.web}:80`, `${at.npm}:443`)).toEqual(["open", "refused"]);
  });

  it("leaves no holder of its namespace when it is removed in a pause", async () => {
    const { cgroup, pid } = holderOfVm(box.id);
    await box.pause();
    expect([isAlive(pid), cgroupOfVm(box.id)]).toEqual([true, undefined]);
    await box.remove();
    expect([isAlive(pid), existsSync(cgroup)]).toEqual([false, false]);
  });
}
