/** One deployment, as it grows from `dsec up` to two gateways on PostgreSQL. No folder is shared. */
import { createHash } from "node:crypto";
import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, expect, it, onTestFinished } from "vitest";
import { file, tarOf, temporaryFolder } from "../images/tars.ts";
import { MiB, noise } from "../layers/store-suite.ts";
import { startDaemon } from "../live/daemon.ts";
import { pidsWith, plant } from "../live/host.ts";
import { describeLive } from "../live/machine.ts";
import { importBusybox } from "../live/rig.ts";
import { joinToken } from "./member.ts";
import { postgresProgram, startPostgres } from "./postgres.ts";
import { TestCluster } from "./rig.ts";

const onDemand = ["layers.onDemand=true"];

describeLive("layers across machines", ["crun", "nbdfuse", postgresProgram], () => {
  const cluster = new TestCluster({ set: onDemand, edgeSet: onDemand });
  let up;
  let seeds = 0;

  async function importData(mebibytes) {
    const [name, bytes] = [`data${++seeds}`, noise(mebibytes * MiB, seeds)];
    const path = join(temporaryFolder(), "layer.tar");
    writeFileSync(path, await tarOf(file("data", bytes)));
    await cluster.client.images.import(name, path);
    return { layers: [name], sum: `${createHash("md5").update(bytes).digest("hex")}  -\n` };
  }

  const sumIn = async (box) => (await box.run("md5sum < /data")).stdout;

  async function expectSnapshotToMove(from, to) {
    const { layers, sum } = await importData(3);
    const box = await cluster.createOn(from, { layers });
    await box.run("echo changed > /mark");
    await box.snapshot("moved");
    const copy = await cluster.createOn(to, { image: "moved" });
    expect([await sumIn(copy), await copy.files.readText("/mark")]).toEqual([sum, "changed\n"]);
  }

  beforeAll(async () => {
    process.env.DSEC_JOIN_TOKEN = joinToken;
    up = await startDaemon({ set: [...onDemand, "policy.placement=round-robin"] });
    cluster.client = cluster.clientOf(up);
    await importBusybox(cluster.client);
  });

  afterAll(async () => {
    delete process.env.DSEC_JOIN_TOKEN;
    if (cluster.gateways.length > 0) return cluster.stop();
    if (!up.isRunning) await up.start();
    await cluster.client.removeMany({ all: true });
    await Promise.all([...cluster.edges.map((it) => it.kill("SIGTERM")), cluster.postgres?.stop()]);
    for (const { folder } of cluster.edges) rmSync(folder, { recursive: true });
    await up.stop();
  });

  it("reach an edge that joins dsec up, and come back as its snapshots", async () => {
    const edge = await cluster.addEdge({ flags: ["--join", up.url] });
    await expect.poll(() => edge.log).toMatch(/read on demand[^]*store: +through the gateways\n/);
    await expectSnapshotToMove({ node: 0 }, edge);
    await expectSnapshotToMove(edge, { node: 0 });
  });

  it("move to PostgreSQL with the keys, the images and the running sandboxes", async () => {
    const { layers, sum } = await importData(3);
    const nodes = [{ node: 0 }, cluster.edges[0]];
    const boxes = [];
    for (const node of nodes) boxes.push(await cluster.createOn(node, { layers }));
    const { secret } = await cluster.client.keys.create("other");
    const listed = async () => [
      await cluster.client.images.list(),
      (await cluster.client.list()).map(({ id }) => id),
    ];
    const before = await listed();
    await up.kill("SIGTERM");
    cluster.postgres = await startPostgres({ settings: ["fsync=off"] });
    const copy = ["store", "copy", "--data", up.folder, "--db", cluster.postgres.url];
    expect(await cluster.dsec(copy)).toMatchObject({ code: 0 });
    rmSync(join(up.folder, "layers"), { recursive: true });

    await cluster.addGateway({ folder: up.folder, flags: ["--port", new URL(up.url).port] });
    const own = await cluster.addEdge({ folder: up.folder });
    expect([own.node, await listed()]).toEqual([0, before]);
    for (const box of boxes) expect(await sumIn(box)).toBe(sum);
    expect(await cluster.clientOf(up, { apiKey: secret }).list()).toEqual([]);
    await expectSnapshotToMove(own, cluster.edges[0]);
  });

  it("are read on when a gateway is killed amid cold reads, while the edge is dead", async () => {
    const [edge] = cluster.edges;
    const { layers, sum } = await importData(24);
    cluster.client = cluster.clientOf(await cluster.addGateway());
    const box = await cluster.createOn(edge, { layers });
    await box.run("head -c 2000000 /data > /dev/null");
    const { pid, mark } = await plant(box);
    const wait = "while pidof sleep >/dev/null; do usleep 20000; done";
    const reader = await box.start(`${wait}; md5sum < /data; true # ${mark}`);
    await edge.kill();
    // So that it dies with reads under way.
    const victim = cluster.gateways.shift();
    onTestFinished(() => victim.kill());
    victim.process.kill("SIGSTOP");
    process.kill(pid, "SIGKILL");
    await sleep(1000);
    expect(pidsWith(mark)).not.toEqual([]);
    await victim.kill();
    await expect.poll(() => pidsWith(mark), { timeout: 15_000 }).toEqual([]);
    await edge.start("layers.onDemand=false");
    expect(await reader.wait()).toMatchObject({ outcome: "exited", stdout: sum });
  });

  it("pass between edges that read on demand and edges that unpack", async () => {
    const [unpacking, lazy] = cluster.edges;
    await expect.poll(() => unpacking.log).toContain("unpacked whole");
    await expectSnapshotToMove(unpacking, lazy);
    await expectSnapshotToMove(lazy, unpacking);
  });
});
