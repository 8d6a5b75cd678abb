import { mkdirSync, readlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Readable } from "node:stream";
import { describe, expect, test } from "vitest";
import { commandCapabilities } from "../../src/runtime/agent/capabilities.ts";
import { describeLive } from "../live/machine.ts";
import { enter, expectToWork, patiently, programs, tarOf, useEngine } from "./fixture.ts";

describeLive("the docker driver", programs, () => {
  const engine = useEngine();

  async function started(fields = {}) {
    const edge = await engine.open();
    const blueprint = engine.blueprint(fields);
    const instance = await edge.driver.start(blueprint);
    const container = edge.containerOf(blueprint);
    return { ...edge, ...(await enter(instance)), blueprint, instance, container };
  }

  test("a sandbox has a jack, our resolver, and its class's weight", async () => {
    const { run, instance, container } = await started({ qos: "best-effort" });
    const { namespace } = await instance.jack();
    expect(readlinkSync(namespace)).toBe(await run("readlink /proc/self/ns/net"));
    expect(await run("grep -E '^(nameserver|search)' /etc/resolv.conf")).toBe(
      "nameserver 198.18.0.1",
    );
    expect((await container.inspect()).HostConfig.CpuShares).toBe(32);
  });

  test("a sandbox is confined, measured, and removed without remains", async () => {
    const { run, instance, container, remains } = await started({ cpuMilli: 500 });
    const status = await run("cat /proc/self/status");
    expect(status).toMatch(/NoNewPrivs:\s1\nSeccomp:\s2/);
    const bounding = BigInt(`0x${/CapEff:\s(\w+)/.exec(status)[1]}`).toString(2);
    expect(bounding.replaceAll("0", "")).toHaveLength(commandCapabilities.length);
    expect(await run("ls /sys/class/net")).toBe("lo");
    expect(await run("cut -d: -f3 /proc/self/cgroup | sort -u")).toBe("/");
    expect(await run("df -m /dev/shm")).toMatch(/shm +32 /);
    expect(await run("true < /proc/1/fd/0")).toContain("Permission denied");
    expect(await run("true > /proc/1/fd/1")).toContain("Permission denied");
    expect((await container.inspect()).HostConfig).toMatchObject({
      CpuQuota: 50_000,
      Memory: 68 * 2 ** 20,
      MemorySwap: 68 * 2 ** 20,
      PidsLimit: 36,
    });

    const before = await instance.measure();
    await run("head -c 20971520 /dev/zero > /dev/shm/a; head -c 4194304 /dev/zero > /dev/shm/b");
    const after = await instance.measure();
    expect(after.cpuMs).toBeGreaterThan(before.cpuMs);
    expect(after.memoryMiB - before.memoryMiB).toBeGreaterThan(18);

    await Promise.all([instance.remove(), instance.remove()]);
    await instance.remove();
    expect(await remains()).toEqual([]);
    await expect(instance.connect()).rejects.toThrow();
  });

  test("the smallest sandbox works, and so does one with more cores than there are", async () => {
    const { run } = await started({ memoryMiB: 8, diskMiB: 8, pids: 4, cpuMilli: 4_096_000 });
    expect(await run("echo a | cat")).toBe("a");
  });

  test("a new channel replaces one that was dropped in the middle of a result", async () => {
    const { instance, session, start } = await started();
    const number = await start("yes | head -c 1000000");
    await session.collect(number);
    session.collect(number).catch(() => {});
    expect(await (await enter(instance)).collect(number)).toHaveLength(999_999);
    await session.closed;
  });

  describe("images", () => {
    test("an image's own settings are reported, and do not get in the way", async () => {
      const id = await engine.importImage("team/awkward:1", [
        ...['ENTRYPOINT ["/absent"]', 'CMD ["x"]', "USER worker", "WORKDIR /home/worker"],
        ...["ENV A=b=c", "VOLUME /data", "HEALTHCHECK --interval=1ms CMD touch /checked"],
      ]);
      const { driver, run, instance, remains } = await started({ root: { engineImage: id } });
      const found = await driver.findImage("team/awkward:1");
      expect(found).toEqual({ id, env: { A: "b=c" }, user: "worker", cwd: "/home/worker" });
      expect(await run("id -u; cat /data/seed; test -e /checked && echo checked")).toBe(
        "0\nfrom the image",
      );
      expect(await remains()).toHaveLength(2);
      await instance.remove();
      expect((await engine.api.listVolumes()).Volumes ?? []).toEqual([]);
    });

    test("a name finds only the image that has it", async () => {
      const { driver } = await engine.open();
      const plain = { id: engine.imageId, env: {}, user: null, cwd: null };
      expect(await driver.findImage("busybox")).toEqual(plain);
      expect(await driver.findImage(engine.imageId)).toEqual(plain);
      const names = ["absent", "Upper", "a:b:c", "", "x/../busybox", "busybox/json?", "busy%62ox"];
      for (const name of [...names, "busybox#", "a//b", engine.imageId.slice(7, 9)]) {
        expect(await driver.findImage(name), name).toBeNull();
      }
    });

    test("layers are loaded once, keep their deletions, and come back after a prune", async () => {
      const folder = join(engine.folder, "upper");
      mkdirSync(join(folder, "data"), { recursive: true });
      writeFileSync(join(folder, "data/.wh.seed"), "");
      writeFileSync(join(folder, "data/added"), "");
      const upper = await engine.layers.add(Readable.from([tarOf(folder)]));
      const root = { layers: [await engine.addRootLayer(), upper, upper] };
      const reads = [];
      const read = (digest) => (reads.push(digest), engine.layers.read(digest));
      const { driver } = await engine.open({ layers: { read } });
      const start = () => driver.start(engine.blueprint({ root }));
      const instances = [...(await Promise.all([start(), start()])), await start()];
      expect(reads).toHaveLength(2);
      expect(await (await enter(instances[0])).run("ls -A /data")).toBe("added");

      const [image] = await engine.api.listImages({ filters: { reference: ["dsec-layers"] } });
      expect(await driver.findImage(image.RepoTags[0])).toBeNull();
      await Promise.all(instances.map((it) => it.remove()));
      await engine.api.getImage(image.Id).remove();
      await expectToWork(await start());
      expect(reads).toHaveLength(4);
    });

    test("a start that fails says why, and leaves nothing", async () => {
      const read = () =>
        Readable.from(
          (async function* () {
            yield Buffer.alloc(512, 1);
            throw new Error("the layer is damaged");
          })(),
        );
      const { driver, remains } = await engine.open({ layers: { read } });
      const start = (root) => driver.start(engine.blueprint({ root }));
      const layers = [{ digest: `sha256:${"0".repeat(64)}`, bytes: 1024 }];
      await expect(start({ layers })).rejects.toThrow("the layer is damaged");
      await expect(start({ engineImage: "absent" })).rejects.toThrow("no image absent");
      // A volume cannot be mounted on a file, which shows only after the create.
      const engineImage = await engine.importImage("broken", ["VOLUME /data /proc/self/status"]);
      await expect(start({ engineImage })).rejects.toThrow("/proc");
      expect(await remains()).toEqual([]);
    });
  });

  describe("the disk", () => {
    const write = (path, mib) => `head -c ${mib * 2 ** 20} /dev/zero > ${path}`;

    test("one file stops at the limit, and several are noticed", async () => {
      const { run, instance } = await started({ diskMiB: 8 });
      expect(await run(`${write("/a", 9)}; stat -c %s /a`)).toMatch(/\b8388608$/);
      await run(write("/b", 1));
      await expect.poll(() => instance.measure(), patiently).toHaveProperty("exceedsDisk", true);
    });

    test("files that the Engine cannot count are past the limit", async () => {
      const { run, instance } = await started();
      const deep = `${"d".repeat(200)}/`.repeat(15);
      await run(`mkdir -p /a/${deep} /b/${deep} && mv /b /a/${deep}`);
      await expect.poll(() => instance.measure(), patiently).toHaveProperty("exceedsDisk", true);
    });

    test("volumes count, and a neighbour within its limit is not blamed", async () => {
      const root = { engineImage: await engine.importImage("with-volume", ["VOLUME /data"]) };
      const { run, instance, driver } = await started({ root, diskMiB: 8 });
      const neighbour = await driver.start(engine.blueprint({ root, diskMiB: 8 }));
      await (await enter(neighbour)).run(write("/data/a", 7));
      await run(`${write("/a", 5)}; ${write("/data/a", 5)}`);
      // Checks are taken in turn, so the neighbour's is over by the time of the other's.
      await neighbour.measure();
      await expect.poll(() => instance.measure(), patiently).toHaveProperty("exceedsDisk", true);
      expect(await neighbour.measure()).not.toHaveProperty("exceedsDisk");
    });
  });

  describe("endings", () => {
    test("a kill from outside is a loss, even after a command ran out of memory", async () => {
      const { run, instance, container, session } = await started({ memoryMiB: 16 });
      await run("tail /dev/zero");
      await container.kill();
      await session.closed;
      const reason = expect.stringContaining("from outside");
      expect(await instance.explainEnd()).toEqual({ outcome: "lost", reason });
      await expect(instance.connect()).rejects.toThrow("has stopped");
      await container.start();
      await expect(instance.connect()).rejects.toThrow("has stopped");
      expect((await instance.explainEnd()).reason).toContain("restarted");
    });

    test("a killed agent is out of memory only if the Engine saw that", async () => {
      for (const [command, outcome] of [
        ["true", "lost"],
        ["tail /dev/zero", "oom"],
      ]) {
        const { run, instance, container, session } = await started({ memoryMiB: 16 });
        await run(command);
        // As the OOM killer would, which otherwise spares the agent.
        process.kill((await container.inspect()).State.Pid, "SIGKILL");
        await session.closed;
        expect((await instance.explainEnd()).outcome).toBe(outcome);
      }
    });

    test("a silent agent has crashed, unless its container was paused", async () => {
      const { instance, container } = await started();
      expect((await instance.explainEnd()).outcome).toBe("crashed");
      await container.pause();
      expect((await instance.explainEnd()).outcome).toBe("lost");
      await instance.remove();
    });

    test("a container removed from outside is lost, and its volumes do not stay", async () => {
      const root = { engineImage: await engine.importImage("leaky", ["VOLUME /data"]) };
      const { instance, container, session, remains } = await started({ root });
      await container.remove({ force: true });
      await session.closed;
      expect((await instance.explainEnd()).outcome).toBe("lost");
      expect(await remains()).toHaveLength(1);
      await instance.remove();
      expect(await remains()).toEqual([]);
    });
  });

  test("recovery adopts the wanted, and removes only the edge's own strays", async () => {
    const first = await started();
    const other = await started();
    const { edgeName } = first;
    const [dead, unwanted, absent] = [1, 2, 3].map(() => engine.blueprint());
    await Promise.all([dead, unwanted].map((it) => first.driver.start(it)));
    await first.containerOf(dead).kill();
    const number = await first.start("echo kept");
    await first.driver.close();
    const create = (name, id) =>
      engine.api.createContainer({
        name,
        Image: "busybox",
        Cmd: ["true"],
        Labels: { "dsec.edge": edgeName, "dsec.sandbox": id },
      });
    await create("from-a-commit", unwanted.id);

    const { driver, remains } = await engine.open({ edgeName });
    const adopted = await driver.recover([first.blueprint, dead, absent]);
    expect([...adopted.keys()].sort()).toEqual([first.blueprint.id, dead.id].sort());
    const alive = adopted.get(first.blueprint.id);
    expect(await (await enter(alive)).collect(number)).toBe("kept");
    expect((await alive.measure()).cpuMs).toBeGreaterThan(0);
    await expect(adopted.get(dead.id).connect()).rejects.toThrow();
    expect((await adopted.get(dead.id).explainEnd()).outcome).toBe("lost");
    await adopted.get(dead.id).remove();
    const kept = [`/dsec-${edgeName}-${first.blueprint.id}`, "/from-a-commit"];
    expect((await remains()).sort()).toEqual(kept);

    await create(`dsec-${edgeName}-${absent.id}`, absent.id);
    await expect.poll(async () => (await remains()).sort(), patiently).toEqual(kept);
    expect(await other.run("echo alive")).toBe("alive");
  });
});
