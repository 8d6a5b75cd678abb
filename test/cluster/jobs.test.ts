import { rmSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, it } from "vitest";
import { collect, failureOf } from "../live/rig.ts";
import { describeCluster, small } from "./rig.ts";

const slowly = { timeout: 40_000, interval: 250 };
const set = ["cluster.lostAfter=4s"];
// So whatever has ended is soon read from the archive.
const edgeSet = ["cluster.shipPeriod=500ms", "retention.age=1s"];
const stateOf = async (it) => (await it.inspect()).state;
const nodeOf = (id) => Number(id.split("-")[1]);
const beside = ({ id }) => ({ ...small, network: { allow: [`${id}:80`] } });

function suite(cluster) {
  const clients = () => cluster.gateways.map((it) => cluster.clientOf(it));
  const oneOnEach = async (job, options) => [
    await cluster.createOn(cluster.edges[0], { job, ...options }),
    await cluster.createOn(cluster.edges[1], { job, ...options }),
  ];
  let anchors;

  it("place a sandbox beside one that its rules name, or refuse", async () => {
    anchors = await oneOnEach("anchors", { network: {} });
    const boxes = await cluster.client.createMany(2, beside(anchors[1]));
    expect(boxes.map(({ info }) => info.node)).toEqual(boxes.map(() => anchors[1].info.node));
    const allow = anchors.map(({ id }) => `${id}:80`);
    const tries = [
      boxes[0].setNetwork({ allow }),
      cluster.client.create({ ...small, network: { allow } }),
    ];
    const message = expect.stringContaining("only within a node");
    expect(await Promise.all(tries.map(failureOf))).toMatchObject([
      { field: "network.allow[0]", message },
      { field: "network.allow[1]", message },
    ]);
    await Promise.all(boxes.map((it) => it.remove()));
  });

  it("run a rollout, a verification and a call once, though asked at both", async () => {
    const uuid = "cat /proc/sys/kernel/random/uuid";
    const box = await cluster.client.create({ ...small, job: "once" });
    const askAll = (it) =>
      Promise.all([
        it
          .job("once")
          .startRollout("r", uuid, small)
          .then((rollout) => rollout.wait()),
        it.sandbox(box.id).verify(uuid, { workspace: "/work", key: "v" }),
        it.call({ ...small, job: "once", command: uuid, key: "c" }),
      ]).then((results) => results.map(({ stdout }) => stdout));
    const [first, second] = await Promise.all(clients().map(askAll));
    expect([new Set(first).size, second]).toEqual([3, first]);
    // Their edges have dropped them by now.
    await sleep(3000);
    expect(await askAll(cluster.client)).toEqual(first);
    const entries = await collect(cluster.client.job("once").trajectories());
    expect(entries.filter(({ type }) => type === "result")).toHaveLength(3);
    await cluster.client.job("once").remove();
  });

  it("leave every sandbox as the last order says, when pauses and resumes race", async () => {
    const boxes = await oneOnEach("racing");
    const [one, other] = clients().map((it) => it.job("racing"));
    for (let round = 0; round < 4; round++) {
      await Promise.all([one.pause(), sleep(3 * round).then(() => other.resume())]);
      const state = await stateOf(one);
      await expect.poll(() => Promise.all(boxes.map(stateOf)), slowly).toEqual([state, state]);
    }
    await one.remove();
  });

  it("tell an edge that was away of a pause and a removal, which spares what came later", async () => {
    const [[, paused], [, removed]] = [await oneOnEach("paused"), await oneOnEach("removed")];
    await cluster.edges[1].kill("SIGTERM");
    const other = clients()[1];
    expect(await other.job("paused").pause()).toMatchObject({
      sandboxes: { paused: 1, running: 1 },
      unchanged: [{ sandbox: paused.id, reason: expect.stringContaining("out of reach") }],
    });
    expect((await other.job("removed").remove()).state).toBe("removed");
    const later = await other.create({ ...small, job: "removed" });
    await cluster.edges[1].start();
    await expect
      .poll(() => Promise.all([paused, removed, later].map(stateOf)), slowly)
      .toEqual(["paused", "ended", "running"]);
    await Promise.all(["paused", "removed"].map((it) => other.job(it).remove()));
  });

  it("lapse no lease in an outage of the database, and ship what ended in it", async () => {
    const [kept, ended] = await oneOnEach("leased");
    const lease = await cluster.client.job("leased").lease({ leaseMs: 2500 });
    await cluster.postgres.kill();
    await ended.run("echo meanwhile").then(() => ended.remove());
    await sleep(3500).finally(() => cluster.postgres.start());
    await sleep(4000);
    const typesIn = async (box) => (await collect(box.trajectory())).map(({ type }) => type);
    expect(await typesIn(kept)).toEqual(["created"]);
    expect(await typesIn(ended)).toEqual(["created", "command", "result", "ended"]);
    lease.release();
    await expect.poll(() => stateOf(kept), slowly).toBe("paused");
    await cluster.client.job("leased").remove();
  });

  it("keep a lost node's outcomes and logs, and end its commands and rollouts as lost", async () => {
    const job = cluster.client.job("lost");
    const options = { ...beside(anchors[1]), job: job.name };
    const [done, box] = await cluster.client.createMany(2, options);
    await done.remove();
    await box.run("echo kept", { key: "kept" });
    const running = box.run("sleep 1000");
    const rollout = await job.startRollout("r", "sleep 1000", beside(anchors[1]));
    await sleep(2000);
    cluster.edges[1].process.kill("SIGSTOP");
    try {
      const lost = { outcome: "lost", platformFault: true };
      expect(await Promise.all([running, rollout.wait()])).toMatchObject([lost, lost]);
      const listed = await cluster.client.list({ job: job.name, ended: true });
      expect(listed.map(({ outcome }) => outcome)).toEqual(["stopped", "lost", "lost"]);
      expect((await box.run("echo kept", { key: "kept" })).stdout).toBe("kept\n");
      const entries = await collect(box.trajectory());
      expect(entries.map(({ type }) => type).join(" ")).toBe(
        "created command result command cut result ended",
      );
      expect(await cluster.client.replay(entries, { offline: true })).toMatchObject([
        { compared: 1, differenceCount: 0, skipped: [{ step: 4 }, { step: 5 }] },
      ]);
    } finally {
      cluster.edges[1].process.kill("SIGCONT");
    }
    await (await cluster.createOn(cluster.edges[1])).remove();
  });

  it("see a rollout through on both edges when its gateway dies, with nobody waiting", async () => {
    const script = `
      post() {
        until wget -qO- --header "Authorization: Bearer $DSEC_API_KEY" --post-data "$2" $DSEC_URL/v1/$1
        do sleep 0.2; done
      }
      step() {
        id=$(post sandboxes '{"image":"busybox","memoryMiB":32,"diskMiB":16,"key":"'$1'"}' | cut -d'"' -f6)
        post sandboxes/$id/commands '{"command":"true","key":"k"}' >/dev/null
      }
      step 1; step 2; until [ -e /released ]; do sleep 0.2; done; for key in 1 3 4 5 6; do step $key; done`;
    const [job, doomed] = clients().map((it) => it.job("hosted"));
    await doomed.startRollout("r", script, small);
    await expect.poll(() => cluster.client.list({ job: job.name }), slowly).toHaveLength(3);
    const [{ worker }] = await job.rollouts();
    const dead = cluster.gateways.pop();
    await dead.kill().then(() => rmSync(dead.folder, { recursive: true }));
    await cluster.client.sandbox(worker).files.write("/released", "");
    await expect.poll(() => job.rollouts(), slowly).toMatchObject([{ end: { exitCode: 0 } }]);
    const { sandboxes } = await job.rollout("r").wait();
    expect([sandboxes.length, new Set(sandboxes.map(nodeOf)).size]).toEqual([6, 2]);
    expect(await cluster.client.list({ job: job.name })).toEqual([]);
  });
}

const name = "jobs on two gateways and two edges";
if (process.env.DSEC_SLOW) describeCluster(name, { set, edgeSet }, suite);
else describe.skip(`${name} (needs DSEC_SLOW=1)`, () => it("runs", () => {}));
