/** The real Engine behind a proxy, which makes it remote, slow, gone, or of another kind. */
import { execFileSync } from "node:child_process";
import { copyFileSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createServer } from "node:tls";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { checkDocker } from "../../src/runtime/backends/docker/check.ts";
import { writtenBytes } from "../../src/runtime/backends/docker/disk.ts";
import { describeLive } from "../live/machine.ts";
import { enter, expectToWork, patiently, programs, startProxy, useEngine } from "./fixture.ts";

/** Pads with spaces, so that the answer's stated length still holds. */
const replacing = (pattern, text) => (answer) =>
  answer.replace(pattern, (found) => text.padEnd(found.length));

const faultsAt = async (host) => (await checkDocker(host)).filter(({ ok }) => !ok);

describeLive("the docker driver on a remote Engine", [...programs, "openssl"], () => {
  const engine = useEngine();
  beforeEach(() => {
    for (const name of ["DOCKER_TLS", "DOCKER_TLS_VERIFY", "DOCKER_CERT_PATH"])
      vi.stubEnv(name, "");
  });
  afterEach(() => vi.unstubAllEnvs());

  test("use comes from the Engine when the pid is a stranger's here", async () => {
    const proxy = await startProxy(engine.host);
    proxy.onAnswer = replacing(/"Pid":\d+/, '"Pid":1');
    const { driver, containerOf } = await engine.open({ host: proxy.host });
    const blueprint = engine.blueprint();
    const instance = await driver.start(blueprint);
    await (await enter(instance)).run("head -c 10485760 /dev/zero > /dev/shm/a");
    const use = await instance.measure();
    expect(use.cpuMs).toBeGreaterThan(0);
    expect(use.memoryMiB).toBeGreaterThan(10);
    expect(use.memoryMiB).toBeLessThan(20);
    await containerOf(blueprint).kill();
    expect(await instance.measure()).toEqual(use);
  });

  test("a pause only freezes, and a network is refused", async () => {
    const proxy = await startProxy(engine.host);
    proxy.onAnswer = replacing(/"Pid":\d+/, '"Pid":1');
    const { driver, containerOf } = await engine.open({ host: proxy.host });
    const blueprint = engine.blueprint();
    const instance = await driver.start(blueprint);
    await expect(instance.jack()).rejects.toMatchObject({ problem: { code: "unsupported" } });
    await instance.pause();
    expect((await containerOf(blueprint).inspect()).State.Paused).toBe(true);
    expect(instance.describePause().reason).toContain("on another machine");
    await instance.resume();
    await expectToWork(instance);
  });

  test("TLS proves both sides, as the variables say", async () => {
    const folder = join(engine.folder, "tls");
    mkdirSync(folder);
    const request = "req -x509 -newkey ed25519 -nodes -keyout key.pem -out cert.pem -subj /CN=test";
    const args = [...request.split(" "), "-addext", "subjectAltName=IP:127.0.0.1"];
    execFileSync("openssl", args, { cwd: folder, stdio: "ignore" });
    const [cert, key] = ["cert.pem", "key.pem"].map((name) => readFileSync(join(folder, name)));
    const proxy = await startProxy(engine.host, (serve) =>
      createServer({ cert, key, ca: cert, requestCert: true }, serve),
    );
    vi.stubEnv("DOCKER_HOST", proxy.host);
    vi.stubEnv("DOCKER_TLS_VERIFY", "1");
    vi.stubEnv("DOCKER_CERT_PATH", folder);
    expect((await faultsAt(proxy.host))[0].detail).toContain("ca.pem");
    copyFileSync(join(folder, "cert.pem"), join(folder, "ca.pem"));
    const { driver } = await engine.open({ host: undefined });
    await expectToWork(await driver.start(engine.blueprint()));
    // A host that is named wins over the environment.
    expect((await checkDocker(engine.host))[0]).toMatchObject({ ok: true });
  });

  test("ssh:// goes through the ssh command", async () => {
    const bin = join(engine.folder, "bin");
    mkdirSync(bin);
    const { port } = await startProxy(engine.host);
    const ssh = `#!/bin/sh\necho "$*" > "${bin}/args"\nexec busybox nc 127.0.0.1 ${port}\n`;
    writeFileSync(join(bin, "ssh"), ssh, { mode: 0o755 });
    vi.stubEnv("PATH", `${bin}:${process.env.PATH}`);
    const host = "ssh://me@localhost:2222";
    const { driver } = await engine.open({ host });
    const instance = await driver.start(engine.blueprint());
    await expectToWork(instance);
    await instance.remove();
    const args = readFileSync(join(bin, "args"), "utf8");
    expect(args).toContain("-l me -p 2222 -- localhost docker system dial-stdio");
    await driver.close();
    writeFileSync(join(bin, "ssh"), "#!/bin/sh\necho Host key verification failed >&2; exit 255");
    expect((await faultsAt(host))[0].detail).toContain("Host key verification failed");
  });

  test("a start on a hung Engine fails, and what lands later is removed", async () => {
    const proxy = await startProxy(engine.host);
    const { driver, remains } = await engine.open({ host: proxy.host, timeoutMs: 2000 });
    let resume;
    const hang = new Promise((resolve) => (resume = resolve));
    proxy.onRequest = (text) => (text.includes("/containers/create") ? hang : undefined);
    const starts = Array.from({ length: 100 }, () => driver.start(engine.blueprint()));
    const reasons = (await Promise.allSettled(starts)).map(({ reason }) => reason?.message);
    expect(new Set(reasons)).toEqual(new Set(["the Docker Engine did not answer in 2 s"]));
    proxy.onRequest = (text) => (text.includes("/containers/json") ? landed : undefined);
    const landed = expect.poll(remains, patiently).toHaveLength(8).then();
    resume();
    await landed;
    await expect.poll(remains, patiently).toEqual([]);
  });

  test("the sandboxes of an Engine that is gone are lost", async () => {
    const proxy = await startProxy(engine.host);
    const { driver } = await engine.open({ host: proxy.host });
    const instance = await driver.start(engine.blueprint());
    const { session } = await enter(instance);
    proxy.cut();
    await session.closed;
    await expect(instance.connect()).rejects.toThrow();
    const reason = expect.stringContaining("out of reach");
    expect(await instance.explainEnd()).toEqual({ outcome: "lost", reason });
    await expect(instance.remove()).rejects.toThrow();
  });

  test("a quota is tried once where the storage may have it", async () => {
    const proxy = await startProxy(engine.host);
    proxy.onAnswer = replacing(
      /"Driver":"\w+","DriverStatus":.*?\]\]/,
      '"Driver":"overlay2","DriverStatus":[["Backing Filesystem","xfs"]]',
    );
    let tries = 0;
    proxy.onRequest = (text) => void (tries += Number(text.includes('"StorageOpt"')));
    const { driver } = await engine.open({ host: proxy.host });
    await expectToWork(await driver.start(engine.blueprint()));
    await driver.start(engine.blueprint());
    expect(tries).toBe(1);
  });

  test("a store whose sizes leave out holes does not get to commit them", async () => {
    const proxy = await startProxy(engine.host);
    proxy.onAnswer = replacing(/"DriverStatus":.*?\]\]/, '"DriverStatus":[["driver-type",""]]');
    const { driver } = await engine.open({ host: proxy.host });
    const root = { layers: [await engine.addRootLayer()] };
    const instance = await driver.start(engine.blueprint({ root }));
    const { run } = await enter(instance);
    const pack = () => instance.packChanges(join(engine.folder, "holes"));
    proxy.onAnswer = replacing(/"SizeRw":\d+/, '"SizeRw":0');
    await run("truncate -s 15M /a");
    await pack();
    await run("truncate -s 2M \"$(printf '/\\377')\"");
    await expect(pack()).rejects.toThrow("with their holes filled");
  });

  test("a size that fails on a sandbox's files is uncountable, and no other failure is", async () => {
    const failing = (message) => {
      const error = Object.assign(new Error(), { statusCode: 500, json: { message } });
      const api = { modem: { dial: (_, done) => done(error) } };
      return writtenBytes({ api, call: (task) => task() }, "box", []);
    };
    const start = "snapshotter.Usage failed for box:";
    expect(await failing(`${start} lstat /data/fs/a/b: file name too long`)).toBeNull();
    await expect(failing(`${start} dial unix /run/containerd.sock: refused`)).rejects.toThrow();
  });

  test("the API's version is one that both sides serve", async () => {
    const proxy = await startProxy(engine.host);
    proxy.onAnswer = (text) => text.replace(/("MinAPIVersion":)"1\.\d\d"/g, '$1"1.99"');
    expect((await faultsAt(proxy.host))[0].detail).toContain("1.99 is too new");
    proxy.onAnswer = (text) => text.replace(/("ApiVersion":)"1\.\d\d"/g, '$1"1.40"');
    expect((await faultsAt(proxy.host))[0].detail).toContain("its API is 1.40");
  });

  test("an Engine that cannot run the agent, or would drop a limit, is refused", async () => {
    const proxy = await startProxy(engine.host);
    expect(await faultsAt(proxy.host)).toEqual([]);
    proxy.onAnswer = replacing(/"Architecture":"\w+"/, '"Architecture":"s390x"');
    await expect(engine.open({ host: proxy.host })).rejects.toThrow("linux on s390x");
    proxy.onAnswer = replacing('"PidsLimit":true', '"PidsLimit":null');
    expect(await faultsAt(proxy.host)).toMatchObject([{ detail: "the Engine cannot limit pids" }]);
  });
});
