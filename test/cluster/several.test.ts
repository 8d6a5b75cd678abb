/** Two clusters behind one client: a `dsec up`, and a gateway with TLS and one edge. */
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, expect, it } from "vitest";
import { Dsec } from "../../src/sdk/index.ts";
import { startDaemon } from "../live/daemon.ts";
import { describeLive } from "../live/machine.ts";
import { collect, importBusybox } from "../live/rig.ts";
import { makeCertificates } from "./certificates.ts";
import { apiKey, Member } from "./member.ts";
import { small } from "./rig.ts";

describeLive("two clusters", ["crun", "openssl"], () => {
  const folder = mkdtempSync(join(tmpdir(), "dsec-several-"));
  const unpacks = "layers.onDemand=false";
  const edgeOf = (name, ...flags) =>
    new Member("edge", {
      folder: join(folder, name),
      flags: ["--join", gateway.url, ...flags],
      set: [unpacks, "node.drivers=[oci]", "node.memory=2GiB"],
    });
  let near, gateway, edge, tls, dsec;

  beforeAll(async () => {
    tls = makeCertificates(folder, ["IP:127.0.0.1"]);
    const flags = ["--tls-cert", tls.cert, "--tls-key", tls.key];
    gateway = new Member("gateway", { folder: join(folder, "gateway"), flags, set: [unpacks] });
    [near] = await Promise.all([
      startDaemon({ set: [unpacks, "node.maxSandboxes=2"] }),
      gateway.start(),
    ]);
    edge = await edgeOf("edge", "--tls-ca", tls.ca).start();
    const far = { url: gateway.url, ca: readFileSync(tls.ca, "utf8") };
    dsec = new Dsec({ apiKey, clusters: { near: { url: near.url }, far }, spillAfterMs: 0 });
    await importBusybox(dsec);
  });
  afterAll(async () => {
    await dsec?.removeMany({ all: true });
    dsec?.close();
    await Promise.all([near?.stop(), edge?.kill("SIGTERM")]);
    await gateway?.kill();
    rmSync(folder, { recursive: true });
  });

  it("spills to the next, routes by id, and repeats a key where it went", async () => {
    const create = (key) => dsec.create({ ...small, job: "j", key });
    const boxes = [await create("a"), await create("b"), await create("c")];
    const ids = boxes.map(({ id }) => id);
    expect(ids).toEqual(["sb-0-1-1@near", "sb-0-1-2@near", "sb-0-1-1@far"]);
    for (const box of boxes) await box.files.write("/own", box.id);
    for (const id of ids) expect((await dsec.sandbox(id).run("cat /own")).stdout).toBe(id);
    expect((await dsec.call({ ...small, command: "true" })).id).toBe("sb-0-1-2@far");

    await boxes[0].remove();
    expect((await create("c")).id).toBe(ids[2]);
    expect((await dsec.job("j").pause()).sandboxes).toEqual({ running: 0, paused: 2 });
    const entries = await collect(dsec.job("j").trajectories());
    expect([...new Set(entries.map(({ sandbox }) => sandbox))]).toEqual(ids);
    expect(await dsec.removeMany({ job: "j" })).toEqual(ids.slice(1));
  });

  it("trusts no gateway whose authority it was not given", async () => {
    const stranger = new Dsec({ url: gateway.url, apiKey });
    await expect(stranger.list()).rejects.toThrow("DSEC_CA_FILE");
    await expect(edgeOf("stranger").start()).rejects.toThrow("--tls-ca");
  });

  it("says what to mend in a URL with the wrong scheme or name", async () => {
    const options = { apiKey, ca: readFileSync(tls.ca, "utf8"), retryMs: 0 };
    const listAt = (url) => new Dsec({ url, ...options }).list();
    await expect(listAt(gateway.url.replace("https", "http"))).rejects.toThrow("use https://");
    await expect(listAt(near.url.replace("http", "https"))).rejects.toThrow("use http://");
    const misnamed = gateway.url.replace("127.0.0.1", "localhost");
    await expect(listAt(misnamed)).rejects.toThrow("a name that its certificate has");
  });
});
