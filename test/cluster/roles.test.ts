import { sql as raw } from "kysely";
import { expect, it } from "vitest";
import { openPostgres } from "../../src/runtime/store/postgres.ts";
import { isAlive, plant } from "../live/host.ts";
import { failureOf, importBusybox } from "../live/rig.ts";
import { describeCluster, small } from "./rig.ts";

const slowly = { timeout: 30_000, interval: 200 };
const set = ["cluster.lostAfter=4s", "policy.projects.capped.sandboxes=12"];

describeCluster("two gateways and two edges", { set }, (cluster) => {
  const clients = (options) => cluster.gateways.map((it) => cluster.clientOf(it, options));
  const createOn = (edge, options) => cluster.createOn(edge, options);
  /** It then reads no news from the database, and must get that from the other gateway. */
  const whileBeatHangs = ({ url }, work) => {
    const sql = openPostgres(cluster.postgres.url);
    const hold = (it) => it.selectFrom("gateways").select("id").where("url", "=", url).forUpdate();
    const held = sql.transaction().execute(async (it) => {
      // A loss takes nearly as long as the store lets a transaction idle.
      await raw`set local idle_in_transaction_session_timeout = 0`.execute(it);
      await hold(it).executeTakeFirstOrThrow();
      return work();
    });
    return held.finally(() => sql.destroy());
  };

  it("serve any sandbox through any gateway, and one key once", async () => {
    const both = clients();
    const [made, again] = await Promise.all(
      both.map((it) => it.createMany(8, { ...small, key: "k" })),
    );
    const ids = made.map(({ id }) => id);
    expect(again.map(({ id }) => id)).toEqual(ids);
    expect((await both[1].list()).map(({ id }) => id).sort()).toEqual(ids.toSorted());
    const append = (it) => it.sandbox(ids[0]).run("echo x >> f; cat f", { key: "once" });
    expect((await Promise.all(both.map(append))).map((it) => it.stdout)).toEqual(["x\n", "x\n"]);
    expect(await both[1].removeMany({ all: true })).toHaveLength(8);
  });

  it("carry labels and variables that are named as the members of objects are", async () => {
    const named = { constructor: "a", toJSON: "b", hasOwnProperty: "c" };
    const box = await cluster.client.create({ ...small, labels: named, env: named });
    const [{ labels }] = await clients()[1].list({ labels: named });
    expect(Object.entries(labels)).toEqual(Object.entries(named));
    const { stdout } = await box.run("echo $constructor $toJSON", {
      env: { ...named, toJSON: "d" },
    });
    expect(stdout).toBe("a d\n");
    await box.remove();
  });

  it("start a snapshot of one edge on the other", async () => {
    const box = await createOn(cluster.edges[0]);
    const bytes = Buffer.alloc(3_000_000, "some bytes ");
    await box.files.write("/kept", bytes);
    await box.snapshot("moved");
    const copy = await createOn(cluster.edges[1], { image: "moved" });
    expect(bytes.equals(await copy.files.read("/kept"))).toBe(true);
  });

  it("hold a quota under creates through both at once", async () => {
    const { secret } = await cluster.client.keys.create("capped");
    const both = clients({ apiKey: secret, retryMs: 0 });
    await importBusybox(both[0]);
    const creates = Array.from({ length: 30 }, (_, at) =>
      both[at % 2].create({ ...small, queueMs: 2500 }),
    );
    const { length } = (await Promise.allSettled(creates)).filter(
      (it) => it.status === "fulfilled",
    );
    expect(await both[0].list()).toHaveLength(length);
    expect(length).toBeGreaterThan(8);
    expect(length).toBeLessThanOrEqual(12);
  });

  it("keep sandboxes over an announced restart that outlasts the time for a loss", async () => {
    const [edge] = cluster.edges;
    const box = await createOn(edge, { job: "away" });
    await box.run("echo kept > /f");
    await edge.kill("SIGTERM");
    const [hasty] = clients({ retryMs: 0 });
    const { id } = await cluster.client.create({ ...small, job: "elsewhere" });
    expect(await hasty.removeMany({ job: "elsewhere" })).toEqual([id]);
    expect((await failureOf(hasty.removeMany({ job: "away" }))).code).toBe("unavailable");
    await new Promise((resolve) => setTimeout(resolve, 7000));
    expect((await cluster.client.list()).map(({ id }) => id)).toContain(box.id);
    await edge.start();
    expect((await box.run("cat /f")).stdout).toBe("kept\n");
  });

  it("run commands, and take an edge back, while the database is down", async () => {
    const [edge] = cluster.edges;
    const box = await createOn(edge);
    await cluster.postgres.kill();
    try {
      await edge.kill();
      const refusal = await failureOf(clients({ retryMs: 0 })[0].create(small));
      expect([refusal.code, refusal.message]).toEqual([
        "unavailable",
        expect.stringContaining("database"),
      ]);
      await edge.start();
      expect((await box.run("echo up")).stdout).toBe("up\n");
    } finally {
      await cluster.postgres.start();
    }
  });

  it.each(["SIGKILL", "SIGSTOP"])("lose an edge after %s, and fence it", async (signal) => {
    const edge = cluster.edges[1];
    const box = await createOn(edge, { job: signal });
    const { pid } = await plant(box);
    edge.process.kill(signal);
    const other = clients()[1];
    const refusal = await whileBeatHangs(cluster.gateways[1], () =>
      failureOf(other.sandbox(box.id).run("true")),
    );
    expect(refusal).toMatchObject({ outcome: "lost" });
    const lost = { id: box.id, state: "ended", outcome: "lost", platformFault: true };
    expect(await other.list({ job: signal, ended: true })).toContainEqual(
      expect.objectContaining(lost),
    );
    expect(isAlive(pid)).toBe(true);
    await (signal === "SIGSTOP" ? edge.process.kill("SIGCONT") : edge.start());
    await expect.poll(() => isAlive(pid), slowly).toBe(false);
    expect((await (await createOn(edge)).run("echo anew")).stdout).toBe("anew\n");
    expect(await box.inspect()).toMatchObject(lost);
    const { stdout, stderr } = await cluster.dsec(["trace", "export", "--job", signal]);
    expect(stdout).toContain(`,container,${signal},`);
    expect(stderr).toContain("1 cut short");
  });

  it("join a command through the other gateway when its own is killed", async () => {
    const urls = cluster.gateways.map(({ url }) => url);
    const box = await cluster.clientOf({ url: urls }).create(small);
    for (const gateway of cluster.gateways) {
      const running = box.run("echo x >> f; mkfifo gate; cat gate; rm gate");
      await box.run("until [ -p gate ]; do sleep 0.05; done");
      await gateway.kill();
      await box.run(": > gate");
      expect((await running).exitCode).toBe(0);
      await gateway.start();
    }
    expect((await box.run("cat f")).stdout).toBe("x\nx\n");
  });

  it("wait for no edge that joins and then cannot start", async () => {
    await expect(cluster.addEdge({ set: ["node.drivers=[]"] })).rejects.toThrow("dsec doctor");
    const { nodes } = await cluster.client.nodes.list();
    expect(nodes.map(({ name }) => name).sort()).toEqual(["edge0", "edge1"]);
  });

  it("refuse an edge with a wrong token", async () => {
    await expect(cluster.addEdge({ env: { DSEC_JOIN_TOKEN: "wrong" } })).rejects.toThrow(
      "the join token is wrong",
    );
  });

  it("refuse a create at a gateway that no edge can dial, and say what to mend", async () => {
    const withoutTls = cluster.gateways[0].url.replace("http", "https");
    const shunned = await cluster.addGateway({ flags: ["--advertise", withoutTls] });
    const create = (client) => client.create({ ...small, key: "passed-over" });
    const refusal = await failureOf(create(cluster.clientOf(shunned, { retryMs: 0 })));
    expect(refusal).toMatchObject({
      code: "unavailable",
      message: expect.stringContaining("--advertise"),
    });
    expect((await create(cluster.client)).info.state).toBe("running");
  });
});
