import dns from "dns-packet";
import { afterAll, beforeAll, beforeEach, expect, it, onTestFinished } from "vitest";
import { serviceAddress } from "../../src/runtime/network/addresses.ts";
import { maxDenials } from "../../src/runtime/network/service/denials.ts";
import { describeLive } from "../live/machine.ts";
import { addressOf, Edge, gatewayPort, hello, newMember } from "./bare.ts";
import { networkPrograms } from "./rig.ts";
import { at, World } from "./world.ts";

const refused = "ECONNREFUSED";
const maxConnections = 20;

describeLive("the router", networkPrograms, () => {
  const world = new World();
  let edge, box, peer, stranger;
  const allow = (...entries) => edge.apply(box, { allow: entries });
  const tcp = (...args) => box.call("tcp", ...args);
  const resolve = (...args) => box.call("resolve", ...args);

  beforeAll(async () => {
    await world.start();
    await world.host.call("listen", gatewayPort);
    edge = await new Edge(world.host).start({ maxConnections, forbidden: ["10.9.1.0/24"] });
    [box, peer, stranger] = await Promise.all([newMember(1), newMember(2), newMember(3, "other")]);
    for (const it of [box, peer, stranger]) await it.call("listen", 80);
  });
  afterAll(async () => {
    await edge?.stop();
    await Promise.all([box?.stop(), peer?.stop(), stranger?.stop(), world.stop()]);
  });
  beforeEach(async () => {
    await box.call("release");
    await edge.apply(box, {});
    await edge.deniedTo(box);
    world.asked.length = 0;
  });

  it("leads to the gateway only by its service, and touches nothing of the host for that", async () => {
    expect(await tcp(serviceAddress, 7420)).toBe(refused);
    expect(await tcp(at.web, 80)).toBe(refused);
    expect((await edge.deniedTo(box)).sort()).toEqual(["tcp 198.18.0.1:7420", `tcp ${at.web}:80`]);
    await edge.apply(box, { services: { gateway: true } });
    expect(await tcp(serviceAddress, 7420)).toMatch(/^hello/);
    const traces = "nft list ruleset; ip -o link | grep dsec || cat /proc/sys/net/ipv4/ip_forward";
    expect(await world.host.sh(traces)).toBe("0\n");

    await allow(at.host);
    expect(await tcp(at.host, 80)).toBe(hello(at.host, 80));
    expect(await tcp(at.host, gatewayPort)).toBe(refused);
  });

  it("opens an address by protocol and port, and notes each other try once", async () => {
    await allow(`${at.web}:400-500`, `udp://${at.web}:80`);
    expect(await tcp(at.web, 443)).toBe(hello(at.web, 443));
    expect(await box.call("udp", at.web, 80)).toBe(hello(at.web, 80));
    await expect(box.sh(`busybox ping -c 1 -W 1 ${at.web}`)).rejects.toMatchObject({ code: 1 });
    for (let round = 0; round < 2; round++) {
      expect(await tcp(at.web, 80)).toBe(refused);
      expect(await tcp(at.other, 443)).toBe(refused);
      expect(await box.call("udp", at.web, 443)).toBe(refused);
      await edge.call("flush", box.id);
    }
    expect((await edge.deniedTo(box)).sort()).toEqual([
      `other ${at.web}:null`,
      `tcp ${at.web}:80`,
      `tcp ${at.other}:443`,
      `udp ${at.web}:443`,
    ]);
  });

  it("resolves only what is allowed, and opens it only to the sandbox that asked", async () => {
    const rules = { services: { pypi: true, npm: false } };
    await Promise.all([edge.apply(box, rules), edge.apply(peer, rules)]);
    expect(await tcp(at.pypi, 443)).toBe(refused);
    expect(await resolve("PyPI.example.org")).toEqual([at.pypi]);
    expect(await tcp(at.pypi, 443)).toBe(hello(at.pypi, 443));
    expect(await tcp(at.pypi, 80)).toBe(refused);
    expect(await peer.call("tcp", at.pypi, 443)).toBe(refused);
    await edge.deniedTo(box);

    expect(await resolve("npm.example.org")).toBe("ENOTFOUND");
    expect(await resolve("web.example.org", { server: at.resolver })).toBe("ENOTFOUND");
    expect(await resolve("x.pypi.example.org", { type: "TXT" })).toBe("ENOTFOUND");
    expect(await resolve("pypi.example.org", { type: "AAAA" })).toBe("ENODATA");
    expect(world.asked).toEqual(["pypi.example.org"]);
    expect(await edge.deniedTo(box)).toEqual(
      ["npm", "web", "x.pypi"].map((it) => `${it}.example.org`),
    );
  });

  it("follows aliases, answers over TCP, and outlasts what is no query", async () => {
    await allow("https://alias.example.org/", "missing.example.org");
    for (const send of ["", "\xff".repeat(40)]) {
      expect(await box.call("udp", serviceAddress, 53, { send, waitMs: 50 })).toBe("silence");
    }
    const questions = [{ type: "A", name: "alias.example.org" }];
    const send = dns.streamEncode({ id: 7, type: "query", questions }).toString("latin1");
    const reply = dns.streamDecode(Buffer.from(await tcp(at.resolver, 53, { send }), "latin1"));
    expect(reply).toMatchObject({ id: 7, answers: [{ ...questions[0], data: at.web }] });
    expect(await tcp(at.web, 443)).toBe(hello(at.web, 443));
    expect(await resolve("missing.example.org")).toBe("ENOTFOUND");
    expect(await edge.deniedTo(box)).toEqual([]);
  });

  it("keeps a false service closed under a wildcard and a wide block", async () => {
    const wide = ["*.example.org", "203.0.113.0/24"];
    await edge.apply(box, { allow: wide });
    expect(await resolve("npm.example.org")).toEqual([at.npm]);
    expect(await tcp(at.other, 443)).toBe(hello(at.other, 443));
    await edge.apply(box, { allow: wide, services: { npm: false, numbered: false } });
    expect(await resolve("npm.example.org")).toBe("ENOTFOUND");
    expect(await tcp(at.other, 443)).toBe(refused);
    expect(await tcp(at.other, 80)).toBe(hello(at.other, 80));
  });

  it.each([
    ["host", at.host, at.host],
    ["private", at.private, "10.0.0.0/8"],
    ["link-local", at.linkLocal, at.linkLocal],
  ])("keeps a %s address closed until a rule names it", async (name, address, entry) => {
    const everything = ["*", "0.0.0.0/0", "192.0.2.0/24", "128.0.0.0/1"];
    await allow(...everything);
    expect(await tcp(at.web, 80)).toBe(hello(at.web, 80));
    expect(await resolve(`${name}.example.org`)).toBe("ENOTFOUND");
    expect(await tcp(address, 80)).toBe(refused);
    await allow(...everything, `${entry}:80`);
    expect(await resolve(`${name}.example.org`)).toEqual([address]);
    expect(await tcp(address, 80)).toBe(hello(address, 80));
    expect(await tcp(address, 443)).toBe(refused);
  });

  it("lets an operator's service lead to a private address, but no rule to a forbidden one", async () => {
    await world.internet.sh("ip address add 10.9.1.1 dev lo");
    await world.serve(world.internet, "10.9.1.1");
    expect(await world.host.call("tcp", "10.9.1.1", 8080)).toBe(hello("10.9.1.1", 8080));
    world.zone["mirror.example.org"] = [at.private, at.linkLocal, "10.9.1.1"];
    await edge.apply(box, { services: { mirror: true }, allow: ["10.0.0.0/8:80"] });
    expect(await resolve("mirror.example.org")).toEqual([at.private]);
    expect(await tcp(at.private, 8080)).toBe(hello(at.private, 8080));
    expect(await tcp(at.linkLocal, 8080)).toBe(refused);
    for (const port of [80, 8080]) expect(await tcp("10.9.1.1", port)).toBe(refused);
  });

  it("closes an address that the host has only just gained", async () => {
    await allow("0.0.0.0/0");
    await world.host.sh("ip address add 198.51.100.9 dev lo");
    await world.serve(world.host, "198.51.100.9");
    expect(await tcp("198.51.100.9", 80, { waitMs: 200 })).not.toMatch(/hello/);
    await allow("198.51.100.9");
    expect(await tcp("198.51.100.9", 80)).toBe(hello("198.51.100.9", 80));
  });

  it("opens a sandbox only by its id, one way, and within a project", async () => {
    await edge.call("unplug", peer.id);
    await allow(`${peer.id}:80`, stranger.id, "0.0.0.0/0", "198.18.0.0/15");
    expect(await resolve(peer.id)).toBe("ENOTFOUND");
    await Promise.all([edge.apply(peer, {}), edge.apply(stranger, {})]);
    const [own, peers, strangers] = await Promise.all([box, peer, stranger].map(addressOf));
    expect(await tcp(peers, 80)).toMatch(/^hello/);
    expect(await resolve(peer.id)).toEqual([peers]);
    expect(await resolve(stranger.id)).toBe("ENOTFOUND");
    expect(await tcp(strangers, 80)).toBe(refused);
    expect(await peer.call("tcp", own, 80)).toBe(refused);
    await allow("0.0.0.0/0", "198.18.0.0/15");
    expect(await tcp(peers, 80)).toBe(refused);
  });

  it("lets no sandbox send under another's address, nor the host reach in", async () => {
    await edge.apply(peer, { allow: [`udp://${at.web}:9000`] });
    const listener = await world.internet.ask({ kind: "udp", address: at.web, port: 9000 });
    onTestFinished(() => listener.close());
    const heard = [];
    listener.on("message", (text) => heard.push(String(text)));
    const localAddress = await addressOf(peer);
    await box.sh(`ip address add ${localAddress} dev lo`);
    await box.call("udp", at.web, 9000, { localAddress, send: "box", waitMs: 50 });
    await box.sh(`ip address delete ${localAddress}/32 dev lo`);
    await peer.call("udp", at.web, 9000, { send: "peer", waitMs: 1 });
    await expect.poll(() => heard).toEqual(["peer"]);

    const link = `dsec${edge.name}`;
    const base = /inet ([\d.]+)\.(\d+)/.exec(await world.host.sh(`ip -4 address show ${link}`));
    await world.host.sh(`ip route add ${localAddress} via ${base[1]}.${Number(base[2]) + 1}`);
    expect(await world.host.call("tcp", localAddress, 80, { waitMs: 200 })).toBe("silence");
  });

  it("cuts what new rules forbid, in both directions, and keeps the rest", async () => {
    const kept = "other.example.org";
    await edge.apply(box, { services: { pypi: true }, allow: [kept, at.web] });
    await box.call("many", "resolve", [["pypi.example.org"], [kept]]);
    for (const it of [at.other, at.pypi, at.web]) await tcp(it, 443, { hold: true });
    const webServer = world.connections.at(-1);
    await allow(kept);
    expect(await box.call("say", 0, "still here")).toBe("still here");
    expect(await box.call("say", 1, "anyone?")).toBe("ECONNRESET");
    webServer.write("late news");
    await expect.poll(() => webServer.errored?.code).toBe("ECONNRESET");
    expect(await box.call("say", 2, "", 50)).toBe("silence");
    expect(await edge.deniedTo(box)).toEqual([]);
    await edge.apply(box, { services: { pypi: true } });
    expect(await tcp(at.pypi, 443)).toBe(refused);
  });

  it("holds the old rules when new ones are refused, and plugs in no host", async () => {
    await allow(at.web);
    await expect(allow(at.other, "10.9.1.7")).rejects.toThrow(/network\.forbidden/);
    const moved = { ...box, path: world.host.path };
    await expect(edge.apply(moved, {})).rejects.toThrow(/no network namespace of its own/);
    expect([await tcp(at.web, 80), await tcp(at.other, 80)]).toEqual([hello(at.web, 80), refused]);
  });

  it("bounds a sandbox's connections and denials, and not its neighbour's", async () => {
    await Promise.all([allow(`${at.web}:80`), edge.apply(peer, { allow: [`${at.web}:80`] })]);
    const answers = [];
    for (let count = 0; count < maxConnections + 5; count++) {
      answers.push(await tcp(at.web, 80, { hold: true }));
    }
    expect([answers[0], answers.at(-1)]).toEqual([hello(at.web, 80), refused]);
    expect(await peer.call("tcp", at.web, 80)).toBe(hello(at.web, 80));

    await edge.deniedTo(peer);
    const many = (make) => Array.from({ length: 300 }, (_, index) => make(index));
    const tries = many((it) => [at.other, 1000 + it]);
    expect(new Set(await box.call("many", "udp", tries))).toEqual(new Set([refused]));
    for (const name of many((it) => `n${it}.example.org`).slice(0, maxDenials + 9)) {
      await resolve(name);
    }
    await peer.call("tcp", at.other, 80);
    const denied = await edge.deniedTo(box);
    expect(denied.filter((it) => it.endsWith(".org"))).toHaveLength(maxDenials);
    expect(denied.length).toBeGreaterThan(maxDenials);
    expect(denied.length).toBeLessThanOrEqual(2 * maxDenials);
    expect(await edge.deniedTo(peer)).toEqual([`tcp ${at.other}:80`]);
  });
});
