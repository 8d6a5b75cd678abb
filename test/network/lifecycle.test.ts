import { readdirSync, rmSync } from "node:fs";
import { afterAll, beforeAll, expect, it, onTestFinished } from "vitest";
import { guestLink, serviceAddress } from "../../src/runtime/network/addresses.ts";
import { describeLive } from "../live/machine.ts";
import { addressOf, Edge, gatewayPort, hello, newMember } from "./bare.ts";
import { networkPrograms } from "./rig.ts";
import { at, Place, World } from "./world.ts";

const refused = "ECONNREFUSED";
const patiently = { timeout: 30_000 };
const webRules = { allow: ["web.example.org:80", `${at.web}:443`] };

describeLive("the network's life", [...networkPrograms, "iptables"], () => {
  const world = new World();
  let box, second;
  const web = (member = box) => member.call("tcp", at.web, 443, { waitMs: 500 });
  const expectWeb = (member) => expect.poll(() => web(member), patiently).toBe(hello(at.web, 443));
  const traces = () => world.host.sh("nft list ruleset 2>&1; ip -o link");

  async function newEdge(settings) {
    const edge = new Edge(world.host);
    onTestFinished(() => edge.stop());
    return edge.start(settings);
  }

  beforeAll(async () => {
    await world.start();
    [box, second] = await Promise.all([newMember(1), newMember(2)]);
  });
  afterAll(() => Promise.all([box?.stop(), second?.stop(), world.stop()]));

  it("starts nothing until it is used, and turns on no forwarding unless told to", async () => {
    const edge = await newEdge({ enableForwarding: false, pool: "198.19.0.0/29" });
    await Promise.all([edge.call("flush", box.id), edge.call("unplug", box.id)]);
    expect([readdirSync(edge.folder), edge.servicePid]).toEqual([[], undefined]);

    const error = await edge.apply(box, webRules).catch((it) => it);
    expect(error).toMatchObject({ code: "unsupported", field: "network" });
    expect(error.message).toContain("network.enableForwarding");
    expect(await traces()).not.toContain("dsec");
    await edge.apply(box, { allow: [at.host] });
    expect(await box.call("tcp", at.host, 80)).toBe(hello(at.host, 80));
    expect(await world.host.sh("cat /proc/sys/net/ipv4/ip_forward")).toBe("0\n");
  });

  it("keeps rules and denials while the daemon is dead, and unplugs what it forgot", async () => {
    const edge = await newEdge();
    await Promise.all([edge.apply(box, webRules), edge.apply(second, webRules)]);
    await box.call("resolve", "heard.example.org");
    expect(await edge.deniedTo(box)).toEqual(["heard.example.org"]);
    await edge.call("flush", box.id);
    await edge.kill();
    expect(await box.call("resolve", "web.example.org")).toEqual([at.web]);
    expect(await box.call("tcp", at.web, 80, { hold: true })).toBe(hello(at.web, 80));
    expect(await box.call("tcp", at.other, 80)).toBe(refused);
    await box.call("resolve", "unheard.example.org");

    await edge.start({}, [box.id]);
    expect(edge.denials).toEqual([]);
    await edge.apply(box, webRules);
    expect((await edge.deniedTo(box)).sort()).toEqual([
      `tcp ${at.other}:80`,
      "unheard.example.org",
    ]);
    expect(await box.call("say", -1, "still here")).toBe("still here");
    expect(await web(second)).toBe("ENETUNREACH");
  });

  it("is closed while its service is dead, and comes back at the same addresses", async () => {
    const edge = await newEdge();
    await Promise.all([edge.apply(second, {}), edge.apply(box, webRules)]);
    const address = await addressOf(box);
    process.kill(edge.servicePid, "SIGKILL");
    await expect.poll(() => edge.warnings.join(), patiently).toContain("was killed");
    await edge.call("flush", box.id);
    expect([await web(), await web(second)]).toEqual([hello(at.web, 443), refused]);
    expect(await addressOf(box)).toBe(address);

    await edge.kill();
    process.kill(edge.servicePid, "SIGKILL");
    await expect.poll(web, patiently).toBe("ENETUNREACH");
    await edge.start();
    await edge.call("close");
    expect(await traces()).not.toContain("dsec");
    expect(edge.servicePid).toBeUndefined();
  });

  it("opens nothing when the host's firewall is flushed, and passes Docker's policy", async () => {
    const edge = await newEdge();
    await edge.apply(box, { allow: ["0.0.0.0/0"] });
    await expectWeb();
    await world.host.sh("nft flush ruleset");
    expect(await box.call("tcp", at.host, 80)).toBe(refused);
    await expectWeb();

    await world.host.sh(`
      ip link delete dsec${edge.name}
      iptables -N DOCKER-USER; iptables -A DOCKER-USER -d ${at.other} -j REJECT
      iptables -A FORWARD -j DOCKER-USER; iptables -P FORWARD DROP`);
    onTestFinished(() => world.host.sh("iptables -P FORWARD ACCEPT; iptables -F"));
    await expectWeb();
    expect(await box.call("tcp", at.other, 80)).toBe(refused);
    await edge.call("unplug", box.id);
    await edge.call("close");
    expect(await world.host.sh("iptables -S")).not.toContain("dsec");
  });

  it("keeps two daemons on one host apart, though their sandboxes have one address", async () => {
    const [one, other] = await Promise.all([newEdge(), newEdge()]);
    await Promise.all([one.apply(box, webRules), other.apply(second, { allow: [at.other] })]);
    expect(await addressOf(box)).toBe(await addressOf(second));
    expect([await web(), await web(second)]).toEqual([hello(at.web, 443), refused]);
    expect(await second.call("tcp", at.other, 80)).toBe(hello(at.other, 80));

    // A service whose data folder is deleted goes too.
    await other.kill();
    rmSync(other.folder, { recursive: true });
    await expect.poll(() => other.servicePid, patiently).toBeUndefined();
    expect(await traces()).not.toContain(other.name);
    expect(await web()).toBe(hello(at.web, 443));
  });

  it("translates for a guest that configures itself, and cuts its way to the gateway", async () => {
    const [edge, outer, guest] = await Promise.all([newEdge(), Place.create(), Place.create()]);
    onTestFinished(() => Promise.all([outer.stop(), guest.stop()]));
    // A veth stands for the tap, and a namespace for the guest's kernel.
    await outer.sh(`ip link add tap0 type veth peer name eth0 netns ${guest.child.pid}`);
    await guest.sh(`
      ip link set eth0 address ${guestLink.mac} up; ip address add ${guestLink.address}/30 dev eth0
      ip route add default via ${guestLink.router}`);
    const vm = { id: "sb-1-1-9", project: "main", jack: { namespace: outer.path, tap: "tap0" } };
    const rules = { services: { gateway: true }, allow: [`udp://${at.web}:80`] };
    await edge.call("apply", vm, rules);
    await edge.apply(box, { allow: [vm.id, `udp://${at.other}:9000`] });
    expect(await guest.call("udp", at.web, 80)).toBe(hello(at.web, 80));
    expect(await guest.call("udp", at.other, 9000)).toBe(refused);
    expect(await edge.deniedTo(vm)).toEqual([`udp ${at.other}:9000`]);

    await Promise.all([guest.call("listen", 80), outer.call("listen", 80)]);
    const [address] = await box.call("resolve", vm.id);
    expect(await box.call("tcp", address, 80)).toMatch(/^hello/);
    expect(await guest.call("tcp", guestLink.router, 80, { waitMs: 100 })).toBe("silence");

    const listener = await world.internet.ask({ kind: "udp", address: at.other, port: 9000 });
    onTestFinished(() => listener.close());
    const heard = [];
    listener.on("message", (text) => heard.push(String(text)));
    const localAddress = await addressOf(box);
    await guest.sh(`ip address add ${localAddress} dev eth0`);
    await guest.call("udp", at.other, 9000, { localAddress, send: "guest", waitMs: 50 });
    await box.call("udp", at.other, 9000, { send: "box", waitMs: 1 });
    await expect.poll(() => heard).toEqual(["box"]);

    const gateway = await world.host.ask({ kind: "tcp", address: "127.0.0.1", port: gatewayPort });
    onTestFinished(() => gateway.close());
    gateway.on("connection", (socket) => socket.on("error", () => {}).pipe(socket));
    expect(await guest.call("tcp", serviceAddress, 7420, { send: "a", hold: true })).toBe("a");
    await edge.call("apply", vm, {});
    expect(await guest.call("say", 0, "")).toBe("ECONNRESET");
  });
});
