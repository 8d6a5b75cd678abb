/** The core's decisions, on real sandboxes. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it, onTestFinished } from "vitest";
import { Dsec } from "../../src/sdk/index.ts";
import { tempFolder } from "../sim/run.ts";
import { startDaemon } from "./daemon.ts";
import { describeLive } from "./machine.ts";
import { drivers, failureOf, importBusybox, useRig } from "./rig.ts";
import { traceExportCases } from "./trace-export.ts";

const post = (rig, body, signal) =>
  fetch(`${rig.daemon.url}/v1/sandboxes`, {
    method: "POST",
    headers: { authorization: `Bearer ${rig.daemon.apiKey}` },
    body: JSON.stringify({ image: "busybox", ...body }),
    signal,
  });

describeLive("a node with room for three", ["crun"], () => {
  const limits = ["node.maxSandboxes=3", "policy.queueLimit=2", "policy.queueTimeout=4s"];
  const rig = useRig(drivers.crun, ...limits, "policy.projects.small.sandboxes=1");

  it("queues a burst, refuses what the queue cannot hold, and starts the rest as room comes", async () => {
    const held = [await rig.create(), await rig.create()];
    const burst = [1, 2, 3].map(() => post(rig, { labels: { burst: "" } }));
    const first = await Promise.race(burst);
    expect([first.status, first.headers.get("retry-after")]).toEqual([429, "2"]);
    expect(await first.json()).toMatchObject({
      code: "busy",
      message: expect.stringContaining("queueLimit"),
    });
    await Promise.all(held.map((it) => it.remove()));
    expect((await Promise.all(burst)).map((it) => it.status).sort()).toEqual([201, 201, 429]);

    const late = await post(rig, {});
    expect([late.status, (await late.json()).message]).toEqual([
      429,
      expect.stringContaining("queueTimeout"),
    ]);
    await rig.dsec.removeMany({ labels: { burst: true } });
  });

  it("starts all of a group or none", async () => {
    await rig.create();
    expect((await post(rig, { count: 2, job: "group" })).status).toBe(429);
    expect(await (await post(rig, { count: 4, job: "group" })).json()).toMatchObject({
      code: "unsupported",
      field: "count",
    });
    expect(await rig.dsec.list({ job: "group", ended: true })).toEqual([]);
  });

  it("drops a create whose client has left, so that it holds up no other", async () => {
    await rig.create();
    await expect(post(rig, { count: 2, job: "dead" }, AbortSignal.timeout(300))).rejects.toThrow();
    await rig.create();
    expect(await rig.dsec.list({ job: "dead", ended: true })).toEqual([]);
    const recording = join(rig.daemon.folder, "recordings/placer/00000001.jsonl");
    await expect.poll(() => readFileSync(recording, "utf8").includes('"Cancel"')).toBe(true);
  });

  it("holds a project to its quota, also after a restart", async () => {
    const small = new Dsec({
      url: rig.daemon.url,
      apiKey: (await rig.dsec.keys.create("small")).secret,
      retryMs: 0,
    });
    await importBusybox(small);
    const box = await small.create({ image: "busybox" });
    await rig.daemon.kill();
    await rig.daemon.start();
    const refused = await failureOf(small.create({ image: "busybox" }));
    expect(refused).toMatchObject({ code: "busy", message: expect.stringContaining("quota") });
    await box.remove();
    await (await small.create({ image: "busybox" })).remove();
  });

  traceExportCases(rig);
});

describeLive("an overcommitted node that runs short of memory", ["crun"], () => {
  const ladder = ["refuseAt=40%", "reclaimAt=45%", "pauseAt=50%", "evictAt=55%"].map(
    (it) => `policy.pressure.${it}`,
  );
  const rig = useRig(drivers.crun, "node.memory=600MiB", "defaults.memory=400MiB", ...ladder);

  it("evicts the least important sandbox, by what it measures, and calls that its own fault", async () => {
    const [low, high] = [await rig.create({ priority: -1 }), await rig.create({ priority: 1 })];
    const hold = "head -c 190000000 /dev/zero > /dev/shm/held";
    await low.run(hold);
    const waiting = low.run("sleep 999");
    await high.run(hold);
    expect(await waiting).toMatchObject({ outcome: "evicted", platformFault: true });
    expect((await low.inspect()).reason).toBe("its node ran short of memory");
    expect((await high.run("echo alive")).stdout).toBe("alive\n");
  });
});

describeLive("a node whose kernel limit is met between two samples", ["crun"], () => {
  const rig = useRig(
    drivers.crun,
    "node.memory=400MiB",
    "node.headroom=0MiB",
    "defaults.memory=256MiB",
    "policy.pressure=none",
  );

  it("does not blame a task, even one whose page cache once filled its own limit", async () => {
    const [box, holder] = [await rig.create(), await rig.create({ memoryMiB: 380 })];
    await box.run("dd if=/dev/zero of=/cached bs=1M count=300; rm /cached");
    await holder.run("head -c 190000000 /dev/zero > /dev/shm/held");
    const eat = "dd if=/dev/zero of=/dev/null count=1 bs=";
    expect(await box.run(`${eat}230M`)).toMatchObject({ outcome: "evicted", platformFault: true });
    await holder.remove();
    expect(await box.run(`${eat}300M`)).toMatchObject({ outcome: "oom", platformFault: false });
  });
});

describeLive("a node whose own disk fills up", ["crun", "mkfs.ext4"], () => {
  it("evicts the sandbox that takes the most, and the others go on", async () => {
    // The file system is mounted in a namespace that only the daemon and this holder share.
    const folder = tempFolder();
    const script =
      "truncate -s 400M disk && mkfs.ext4 -q disk && mkdir data && mount -o loop disk data && echo && cat";
    const holder = spawn("unshare", ["-m", "sh", "-c", script], { cwd: folder });
    await once(holder.stdout, "data");
    const daemon = await startDaemon({
      folder: join(folder, "data"),
      within: ["nsenter", "-m", "-t", String(holder.pid), `-w${process.cwd()}`],
      set: ["policy.protocol.samplePeriod=250ms", "defaults.disk=280MiB"],
    });
    onTestFinished(() => daemon.stop().finally(() => holder.stdin.end()));
    await importBusybox(daemon.client);
    const [large, small, idle] = await daemon.client.createMany(3, { image: "busybox" });
    const fill = (box, mib) => box.run(`dd if=/dev/zero of=/fill bs=1M count=${mib} oflag=direct`);
    expect((await fill(large, 220)).exitCode).toBe(0);
    const waiting = large.run("sleep 999");
    expect((await fill(small, 95)).exitCode).toBe(0);
    expect(await waiting).toMatchObject({ outcome: "evicted", platformFault: true });
    expect((await large.inspect()).reason).toBe("its node ran short of disk");
    for (const box of [small, idle])
      expect((await box.run("echo on > /on; cat /on")).stdout).toBe("on\n");
  });
});
