import { Sandbox } from "e2b";
import { expect, it, onTestFinished } from "vitest";
import { describeLive } from "../live/machine.ts";
import { drivers, failureOf } from "../live/rig.ts";
import { denialsOf, stagesCase } from "./cases.ts";
import { networkPrograms, reach, useNetworkRig } from "./rig.ts";
import { at } from "./world.ts";

const web = `${at.web}:80`;

describeLive("the network of oci containers", [...networkPrograms, "crun"], () => {
  const rig = useNetworkRig(drivers.crun, `e2b.internet.allow=["${web}"]`);

  stagesCase(rig);

  it("is absent without rules, and can be given later", async () => {
    const box = await rig.create(undefined);
    expect(await reach(box, web)).toEqual([expect.stringContaining("unreachable")]);
    const error = await failureOf(box.setNetwork({ services: { pipy: true } }));
    expect(error.message).toContain("network.services.pipy: unknown service; did you mean pypi?");
    await box.setNetwork({ allow: [web] });
    expect(await reach(box, web)).toEqual(["open"]);
  });

  it("is for E2B's clients what the operator calls the internet, or what they allow", async () => {
    const { url, apiKey } = rig.daemon;
    const local = { apiUrl: url, sandboxUrl: url, domain: "localhost", apiKey };
    const box = await Sandbox.create("busybox", local);
    onTestFinished(() => box.kill());
    const reached = async () => (await reach(rig.dsec.sandbox(box.sandboxId), web))[0];
    expect(await reached()).toBe("open");
    await box.updateNetwork({ allowInternetAccess: false });
    expect(await reached()).toBe("refused");
    await box.updateNetwork({ allowOut: [at.web], denyOut: ["0.0.0.0/0"] });
    expect(await reached()).toBe("open");
    const closed = await Sandbox.create("busybox", { ...local, allowInternetAccess: false });
    onTestFinished(() => closed.kill());
    expect((await rig.dsec.sandbox(closed.sandboxId).inspect()).network).toBeNull();
  });

  it("cannot be changed by root in the sandbox", async () => {
    const box = await rig.create({});
    const { stderr } = await box.run(["ip", "address", "add", "198.19.9.9", "dev", "eth0"]);
    expect(stderr).toContain("not permitted");
  });

  it("leads to a sandbox by its id", async () => {
    const server = await rig.create({});
    await server.run("nc -ll -p 80 -e echo hello from a sandbox >/dev/null 2>&1 &");
    const client = await rig.create({ allow: [`${server.id}:80`] });
    await expect
      .poll(() => reach(client, `${server.id}:80`), { timeout: 20_000 })
      .toEqual(["open"]);
    expect(await reach(server, `${client.id}:80`)).toEqual(["unresolved"]);
  });

  it("does not pass from one call to the next", async () => {
    for (const [network, outcome] of [
      [{ allow: [web] }, "open"],
      [undefined, expect.stringContaining("unreachable")],
      [{}, "refused"],
    ]) {
      const call = await rig.create(network, { backend: "fncall" });
      expect(await reach(call, web)).toEqual([outcome]);
      await call.remove();
    }
  });

  it("holds over a pause and a crash of the daemon", async () => {
    const box = await rig.create({ allow: ["web.example.org:80"] });
    await box.pause();
    await rig.daemon.kill();
    await rig.daemon.start();
    expect(await reach(box, "web.example.org:80", `${at.other}:80`)).toEqual(["open", "refused"]);
    expect(await denialsOf(box)).toEqual([`${at.other}:80`]);
  });

  it("leaves nothing on the host when the daemon stops", async () => {
    const traces = () => rig.world.host.sh("nft list tables; ip -o link");
    expect(await traces()).toContain("dsec");
    await rig.daemon.kill("SIGTERM");
    expect(await traces()).not.toContain("dsec");
  });
});

describeLive("the network of Docker's containers", [...networkPrograms, "dockerd"], () => {
  stagesCase(useNetworkRig(drivers.docker));
});
