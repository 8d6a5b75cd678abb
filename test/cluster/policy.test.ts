/** Changing the policy and asking why, with two gateways, two edges and real containers. */
import { cpSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { WaitRows } from "../../src/runtime/gateway/explain/wait-rows.ts";
import { replayRecordings } from "../../src/runtime/recording/replay.ts";
import { openPostgres } from "../../src/runtime/store/postgres.ts";
import { readScenario } from "../../src/sim/scenario/load.ts";
import { failureOf, importBusybox } from "../live/rig.ts";
import { tempFolder } from "../sim/run.ts";
import { describeCluster, small } from "./rig.ts";

const set = ["policy.projects.lab.sandboxes=1", "cluster.lostAfter=4s"];
const edgeSet = ["node.maxSandboxes=2", "node.memory=512MiB", "policy.queueLimit=5"];
const soon = { timeout: 15_000 };

function scenarioWith(files) {
  const folder = tempFolder();
  mkdirSync(join(folder, "lib"));
  for (const [path, text] of Object.entries(files)) writeFileSync(join(folder, path), text);
  return folder;
}

describeCluster("a cluster's policy", { set, edgeSet }, (cluster) => {
  const other = (options) => cluster.clientOf(cluster.gateways[1], options);
  const edgeNamed = (name) => cluster.edges[Number(name.at(-1))];
  const versions = async () => {
    const { gateways, edges } = await other().policy.status();
    const byName = edges.toSorted((a, b) => a.name.localeCompare(b.name));
    return [...gateways, ...byName].map(({ following }) => following?.version);
  };
  const lab = async (project) => {
    const { secret: apiKey } = await cluster.client.keys.create(project);
    const client = other({ apiKey, retryMs: 0 });
    await importBusybox(client);
    return client;
  };
  const change = async (settings) => {
    const { policy } = cluster.client;
    const current = await policy.version((await policy.status()).version);
    const { after } = await policy.apply({ policy: { ...current.policy, ...settings } });
    await expect.poll(versions, soon).toEqual(new Array(4).fill(after.version));
    return after.version;
  };

  it("explains waits and refusals through any gateway, to their own project", async () => {
    await expect.poll(versions, soon).toEqual([1, 1, 1, 1]);
    expect(cluster.edges[0].log).toMatch(/own policy block is not used.*queueLimit/);
    const [team, { client }] = [await lab("lab/team"), cluster];
    const held = await team.create(small);
    const capped = failureOf(team.create({ ...small, key: "capped" }));
    const textOf = (...given) => client.explain(...given).then((it) => it.text.join("\n"), String);
    await expect
      .poll(() => textOf("capped", { project: "lab/team" }), soon)
      .toContain("The quota of lab on sandboxes is 1: 1 in use");
    expect(await textOf("capped")).toMatch(/cannot explain.*for default; name another project/);
    const hasty = await failureOf(team.create({ ...small, queueMs: 0 }));
    expect(hasty.message).toContain("has no quota left");
    expect(await textOf(hasty.createId, { project: "lab/team" })).toMatch(
      /own queueMs[^]*no quota/,
    );

    await client.createMany(3, small);
    const guest = await lab("guest");
    const urgent = other().create({ ...small, priority: 9, key: "urgent" });
    await expect.poll(() => textOf("urgent"), soon).toContain("Of 2 nodes: 2 at node.maxSandboxes");
    const behind = failureOf(guest.create({ ...small, key: "behind" }));
    await expect
      .poll(() => textOf("behind", { project: "guest" }), soon)
      .toContain("1 create of default at priority 9, for its higher priority");
    const own = JSON.stringify([await guest.explain("behind"), await guest.waiting()]);
    expect([own.includes("another project"), own.includes("default")]).toEqual([true, false]);
    expect((await guest.waiting()).map(({ key }) => key)).toEqual(["behind"]);
    expect((await failureOf(guest.explain("urgent"))).code).toBe("not-found");

    // They keep their places through a change, and are timed by the next.
    await change({ queueLimit: 1, placement: "random" });
    await held.remove();
    const { id } = await urgent;
    await change({ queueTimeout: "0s", queueLimit: 100 });
    const { createId, message } = await behind;
    await capped;
    const { stdout } = await cluster.dsec(["explain", createId, "--project", "guest"]);
    expect([message, stdout]).toEqual([
      expect.stringContaining(`dsec explain ${createId}`),
      expect.stringMatching(
        /was refused after .*queueTimeout is 0 ms[^]*policy version 3: no room/,
      ),
    ]);
    await expect
      .poll(async () => (await client.explain(id)).create?.waits, soon)
      .toMatchObject([{ result: "placed" }]);
    for (const [asking, code] of [
      [() => team.explain(createId), "not-found"],
      [() => team.explain(id), "not-found"],
      [() => team.explain(createId, { project: "guest" }), "forbidden"],
      [() => team.policy.apply({ policy: {} }), "forbidden"],
    ]) {
      expect((await failureOf(asking())).code).toBe(code);
    }
    const sql = openPostgres(cluster.postgres.url);
    await new WaitRows(sql).forgetOld({ age: 1e6, sandboxes: 0 }).finally(() => sql.destroy());
    expect((await failureOf(guest.explain(createId))).code).toBe("not-found");
    await client.removeMany({ all: true });
  });

  it("tries a scenario's module on one edge, explains its eviction, and promotes it", async () => {
    const [tried, spared] = [edgeNamed("edge0"), edgeNamed("edge1")];
    await change({ queueTimeout: "1m", placement: "round-robin" });
    const large = { memoryMiB: 400, diskMiB: 128 };
    const pairOn = async (edge) => [
      await cluster.createOn(edge, large),
      await cluster.createOn(edge, large),
    ];
    const [[older, newer], others] = [await pairOn(tried), await pairOn(spared)];
    await older.start("x=$(yes | head -c 3000000); sleep 999; :");
    for (const box of [newer, others[1]])
      await box.start("x=$(yes | head -c 60000000); sleep 999; :");

    const folder = scenarioWith({
      "lib/age.ts": "export const newestFirst = (a, b) => a.ageMs - b.ageMs;",
      "mine.ts": `import { newestFirst } from "./lib/age.ts";
        export const pressure = {
          name: "newest",
          choose: (step, all) => (step === "evict" ? all.sort(newestFirst) : []),
        };`,
      "day.yaml": `cluster: { nodes: 2 }\npolicy: { module: ./mine.ts, overcommit: { name: static, ratio: 9 },
        pressure: { refuseAt: 8%, reclaimAt: 8%, pauseAt: 8%, evictAt: 8% } }`,
    });
    const [file, quick] = [join(folder, "day.yaml"), "policy.protocol.samplePeriod=200ms"];
    const simulated = (await readScenario({ file, set: [quick] })).policy;
    const applied = await cluster.dsec([
      "policy",
      "apply",
      file,
      "--edges",
      "edge0",
      "--set",
      quick,
    ]);
    rmSync(folder, { recursive: true });
    expect(applied).toMatchObject({ code: 0, stderr: "" });
    expect(applied.stdout).toMatch(/edges now:[^]*pressure.evictAt[^]*Waiting for[^]*queueTimeout/);
    expect(await versions()).toEqual([4, 4, 5, 4]);
    const [{ detail }] = await cluster.client.audit({ limit: 1 });
    expect(JSON.parse(detail)).toEqual({ edges: ["edge0"], inForce: 4, onTrial: 5 });

    await expect.poll(async () => (await newer.inspect()).outcome, soon).toBe("evicted");
    const { sandbox, text } = await other().explain(newer.id);
    expect(sandbox.story.causes).toMatchObject([
      { policyVersion: 5, cause: { step: "evict", threshold: 0.08, nodeMiB: 512, rank: 1 } },
    ]);
    expect(text.join()).toContain('"newest" made it number 1 of 2');
    for (const box of [older, ...others]) expect((await box.run("true")).exitCode).toBe(0);

    await cluster.client.removeMany({ all: true });
    await other().policy.promote();
    await expect.poll(versions, soon).toEqual([5, 5, 5, 5]);
    const out = join(tempFolder(), "shown");
    await cluster.dsec(["policy", "show", "--out", out]);
    const shown = (await readScenario({ file: join(out, "policy.yaml") })).policy;
    expect(shown).toEqual({ ...simulated, module: join(out, "mine.ts") });
    await cluster.client.policy.rollback();
    await expect.poll(versions, soon).toEqual([4, 4, 4, 4]);
  });

  it("says why an edge cannot take a version, which leaves it the last even after a restart", async () => {
    const { policy } = cluster.client;
    const edge = edgeNamed("edge1");
    const box = await cluster.createOn(edge, { ttlMs: 0 });
    const text = `if (process.argv.includes("edge")) throw new Error("not here");
      export const queueing = { name: "any", compare: () => 0 };`;
    const module = { entry: "p.js", files: [{ path: "p.js", text }] };
    await policy.apply({ policy: {}, module, edges: [String(edge.node)] });
    const following = async () =>
      (await other().policy.status()).edges.find(({ name }) => name === "edge1").following;
    const stuck = { version: 4, tried: 6, failure: "p.js:1: cannot load this: not here" };
    await expect.poll(following, soon).toMatchObject(stuck);
    await expect(policy.promote()).rejects.toThrow("edge1 could not take version 6");
    await edge.kill("SIGTERM");
    await edge.start();
    await expect.poll(following, soon).toMatchObject(stuck);
    expect((await box.run("true")).exitCode).toBe(0);
    await policy.rollback();
    await expect.poll(following, soon).toMatchObject({ version: 4, tried: 4, failure: null });

    await edge.kill();
    await expect
      .poll(async () => (await other().explain(box.id).catch(String)).sandbox?.loss, soon)
      .toMatchObject({ name: "edge1", node: "gone" });
  });

  it("replays every change exactly, also from a copy of the data folder", async () => {
    for (const [{ folder }, role] of [
      [cluster.gateways[1], "gateway"],
      [cluster.edges[0], "edge"],
    ]) {
      const [dataFolder, warnings] = [tempFolder(), []];
      for (const part of ["recordings", `${role}/policies`]) {
        cpSync(join(folder, part), join(dataFolder, part), { recursive: true });
      }
      rmSync(join(folder, role, "policies"), { recursive: true });
      const result = await replayRecordings({ dataFolder, warn: (it) => warnings.push(it) });
      expect([result.mismatches, result.segments > 5, warnings]).toEqual([0, true, []]);
    }
  });
});
