/** A real journal ships to a real store and folder. Only the way between them is the test's. */
import { readdirSync, readFileSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { gunzipSync } from "node:zlib";
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from "vitest";
import { makeRandom, uniform } from "../../src/core/support/random.ts";
import { Journal } from "../../src/runtime/edge/journal.ts";
import { shippedOf } from "../../src/runtime/edge/shipping/backlog.ts";
import { Shipper } from "../../src/runtime/edge/shipping/shipper.ts";
import { TrajectoryReader } from "../../src/runtime/edge/trajectory-reader.ts";
import { fingerprintOf } from "../../src/runtime/fingerprint.ts";
import { Archive } from "../../src/runtime/gateway/cluster/archive.ts";
import { archivedLine } from "../../src/runtime/gateway/cluster/archived-line.ts";
import { asLost, Roster } from "../../src/runtime/gateway/cluster/roster.ts";
import { migrations } from "../../src/runtime/gateway/tables.ts";
import { FolderStore } from "../../src/runtime/layers/store/folder.ts";
import { migrate } from "../../src/runtime/store/migrate.ts";
import { openPostgres } from "../../src/runtime/store/postgres.ts";
import { openSqlite } from "../../src/runtime/store/sqlite.ts";
import { makePlans } from "../../src/sdk/replay/plan.ts";
import { describeLive } from "../live/machine.ts";
import { failureOf } from "../live/rig.ts";
import { tempFolder } from "../sim/run.ts";
import { postgresProgram, startPostgres } from "./postgres.ts";

const hourMs = 3_600_000;
const spec = {
  ...{ backend: "container", cpuMilli: 1000, memoryMiB: 32, diskMiB: 16, project: "p", job: "j" },
  ...{
    priority: 0,
    qos: "latency-sensitive",
    image: "busybox",
    layers: [],
    ttlMs: 0,
    idleTtlMs: 0,
  },
};
const setup = { root: { layers: [] }, pids: 9, env: {}, cwd: "/", user: "0", labels: {} };
const exited = {
  outcome: "exited",
  exitCode: 0,
  signal: null,
  platformFault: false,
  durationMs: 1,
};
const kept = (text) => ({ head: Buffer.from(text), tail: Buffer.of(), totalBytes: text.length });
const typesOf = (entries) => entries.map(({ type }) => type).join(" ");

async function readAll(readPage) {
  const entries = [];
  for (let page; page?.length !== 0 && entries.at(-1)?.type !== "ended";) {
    entries.push(...(page = await readPage(entries.length)));
  }
  return JSON.parse(JSON.stringify(entries));
}

/** One edge. `fault` is asked before and after each step of a shipment whether that is to fail. */
async function edgeOn(sql) {
  const folder = tempFolder();
  const journal = await Journal.open(join(folder, "journal.db"));
  const store = new FolderStore(join(folder, "store"));
  const roster = new Roster(sql);
  const { node, epoch } = await roster.join({ identity: journal.edgeName, secret: "" });
  const archive = new Archive(sql, roster, { isOwn: () => false }, store);
  const attempt = async (name, step) => {
    if (edge.fault(name)) throw new Error("it is down");
    const answer = await step();
    if (edge.fault(name)) throw new Error("its answer was lost");
    return answer;
  };
  const { shipments } = archive;
  const ask = (name, request) =>
    attempt(name, () =>
      name === "beginShipment"
        ? shipments.begin(node, request.epoch)
        : shipments[name === "ship" ? "take" : name](node, request),
    );
  const parts = {
    ...{ journal, isOpen: () => false, periodMs: 10, warn: (it) => edge.warnings.push(it) },
    objects: { put: (...args) => attempt("put", () => store.put(...args)) },
    uplinks: { standing: { node, epoch }, linkInTurn: () => ({ ask }) },
  };
  let [serials, commands] = [0, 0];
  const edge = {
    ...{ node, journal, archive, fault: () => false, warnings: [], shipper: new Shipper(parts) },
    objectFolder: join(folder, "store/v1/trajectories", `${node}`),
    async create() {
      const record = {
        ...{ id: { node, epoch, serial: ++serials }, spec, setup, driver: "oci", end: null },
        ...{ createdAtMs: Date.now(), readyAtMs: Date.now(), outputBytes: 0, pausedAtMs: null },
        ...{ stalledMs: 0, launchedAtMs: 0, network: null },
      };
      await journal.save(record);
      await archive.add({}, [shippedOf(record).info], { requestedAtMs: record.createdAtMs - 9 });
      return record;
    },
    async begin({ id: { serial } }, id) {
      const request = { command: `echo ${id}` };
      const header = { id, number: ++commands, fingerprint: fingerprintOf(request), summary: "" };
      const steps = () => [{ body: { type: "command", command: id, request } }];
      await journal.commands.begin(
        serial,
        "p",
        { ...header, startedAtMs: 0, stalledBeforeMs: 0 },
        steps,
      );
    },
    async run(box, id) {
      await edge.begin(box, id);
      const result = { end: exited, stdout: kept(id), stderr: kept("") };
      await journal.commands.finish(box.id.serial, id, result);
    },
    end: (box, atMs = Date.now()) =>
      journal.save(Object.assign(box, { end: { outcome: "stopped", reason: "asked", atMs } })),
    /** A new run of the edge, which ships until it is done or, after `waitMs`, crashes. */
    async ship(waitMs = 20_000) {
      edge.shipper = new Shipper(parts);
      await edge.shipper.start();
      await edge.shipper.stop(waitMs);
      await edge.shipper.loops;
    },
    async shipDuring(work) {
      edge.shipper = new Shipper(parts);
      await edge.shipper.start();
      await work().finally(() => edge.shipper.stop(0));
      await edge.shipper.loops;
    },
    /** Through another gateway, of which this one has not heard yet. */
    async lose() {
      const other = new Roster(sql);
      await other.refresh().then(() => other.change(node, asLost));
    },
    hearOfLoss: () => edge.lose().then(() => roster.refresh()),
    ask: (name, box, more) =>
      archivedLine(archive).ask(name, { project: "p", sandbox: box.id, ...more }),
    archivedLog: (box) => readAll((fromStep) => edge.ask("readTrajectory", box, { fromStep })),
    ownLog: (box) => readAll((step) => new TrajectoryReader(journal, box).page(step, !!box.end)),
  };
  onTestFinished(() => journal.close());
  return edge;
}

function describeArchive(open, rounds) {
  let sql;
  beforeAll(async () => migrate((sql = await open()), "the store", migrations));
  afterAll(() => sql.destroy());

  it("has each log without gaps or repeats, whatever fails and whenever the edge crashes", async () => {
    const edge = await edgeOn(sql);
    const random = makeRandom(7, 0);
    const chance = (percent) => 100 * uniform(random) < percent;
    const boxes = [await edge.create(), await edge.create(), await edge.create()];
    for (let round = 0; round < rounds; round++) {
      for (const box of boxes) if (!box.end && chance(70)) await edge.run(box, `c${round}`);
      if (round % 8 === 7)
        await edge.end(boxes.at(-1)).then(async () => boxes.push(await edge.create()));
      let hasCrashed = false;
      edge.fault = () => {
        if (chance(4)) hasCrashed = edge.shipper.isAbandoned = true;
        return hasCrashed || chance(15);
      };
      await edge.ship();
    }
    edge.fault = () => false;
    await edge.ship();
    await edge.hearOfLoss();
    for (const box of boxes) {
      const [own, archived] = [await edge.ownLog(box), await edge.archivedLog(box)];
      expect(archived.slice(0, own.length)).toEqual(own);
      expect(typesOf(archived.slice(own.length))).toBe(box.end ? "" : "cut ended");
    }
    for (const { command } of (await edge.ownLog(boxes[0])).filter((it) => it.type === "result")) {
      expect((await edge.ask("wait", boxes[0], { command })).stdout.base64).toBe(btoa(command));
    }
  });

  it("ships the rows of what an edge ran before it had a cluster", async () => {
    const edge = await edgeOn(sql);
    const [live, ended, fresh] = [await edge.create(), await edge.create(), await edge.create()];
    await sql.deleteFrom("sandboxes").where("node", "=", edge.node).execute();
    edge.journal.lastSerial = ended.id.serial;
    await edge.end(ended).then(edge.ship).then(edge.hearOfLoss);
    const infos = await Promise.all([live, ended].map((it) => edge.ask("inspect", it)));
    expect(infos.map(({ outcome }) => outcome)).toEqual(["lost", "stopped"]);
    // No client has heard of the third, so a create that is sent again may start anew.
    const lacks = (...boxes) => edge.archive.lacksLost(boxes.map(({ id }) => id));
    expect([await lacks(live, ended), await lacks(ended, fresh)]).toEqual([false, true]);
  });

  it("gives an outcome to what a power cut has taken from the journal, and to nothing else", async () => {
    const edge = await edgeOn(sql);
    const [live, ended, undone] = [await edge.create(), await edge.create(), await edge.create()];
    await edge.end(ended);
    await edge.journal.sql.deleteFrom("sandboxes").where("serial", "=", undone.id.serial).execute();
    edge.journal.lastSerial = undone.id.serial;
    await expect(edge.ask("inspect", undone)).rejects.toThrow("on its way");
    await edge.ship();
    const infos = await Promise.all([ended, undone].map((it) => edge.ask("inspect", it)));
    expect(infos.map(({ outcome }) => outcome)).toEqual(["stopped", "lost"]);
    expect(typesOf(await edge.archivedLog(undone))).toBe("cut ended");
    await expect(edge.ask("inspect", live)).rejects.toThrow("on its way");
  });

  it("keeps what a trace needs of a lost node's sandboxes, for a listing that asks", async () => {
    const edge = await edgeOn(sql);
    const [ended, lost] = [await edge.create(), await edge.create()];
    ended.setup = { ...setup, origin: { requestedAtMs: 5, group: "g" } };
    ended.use = { spans: [[100, 50, 700, true]], untilMs: 100, counterMs: 50 };
    ended.stalledMs = 20;
    await edge
      .end(ended, ended.readyAtMs + 120)
      .then(edge.ship)
      .then(edge.hearOfLoss);
    const all = { project: "p", selector: { job: null, labels: [] }, afterSerial: 0, limit: 9 };
    const pasts = async (pastSinceMs) =>
      (await edge.archive.list(edge.node, { ...all, pastSinceMs }, "all")).map(({ past }) => past);
    const ofLost = { requestedAtMs: lost.createdAtMs - 9 };
    expect(await pasts(5)).toEqual([
      { requestedAtMs: 5, group: "g", durationMs: 100, use: [[0, 500, 7, true]] },
      ofLost,
    ]);
    expect([await pasts(6), await pasts(undefined)]).toEqual([[ofLost], [undefined, undefined]]);
  });

  it("closes a lost node's logs, and answers for their commands", async () => {
    const edge = await edgeOn(sql);
    const [idle, box] = [await edge.create(), await edge.create()];
    await edge.begin(box, "server");
    // So many that the idle one is named only in some shipments' contents.
    await edge.shipDuring(async () => {
      for (let at = 0; edge.shipper.shipments < 19; at++) {
        const before = edge.shipper.shipments;
        await edge.run(box, `c${at}`);
        while (edge.shipper.shipments === before) await sleep(10);
      }
    });
    await edge.run(box, "unshipped");
    const unshipped = await edge.create();
    await edge.hearOfLoss();

    const logs = await Promise.all([idle, box, unshipped].map(edge.archivedLog));
    expect([logs[0], logs[1].slice(-3), logs[2]].map(typesOf)).toEqual([
      ...["created cut ended", "cut result ended", "cut ended"],
    ]);
    const found = logs.flat().map((value) => ({ value, place: "" }));
    expect((await makePlans(found, { add() {} }, {})).map((it) => it.dependence)).toEqual([
      ...[null, null, expect.stringContaining("no beginning")],
    ]);

    const run = (command, text = `echo ${command}`) =>
      edge.ask("run", box, { command, request: { command: text, key: command } });
    const lost = { end: { outcome: "lost", platformFault: true } };
    expect(await run("c0")).toMatchObject({ end: exited, stdout: { base64: btoa("c0") } });
    expect((await failureOf(run("c0", "other"))).problem.code).toBe("conflict");
    expect(await run("server")).toMatchObject(lost);
    expect(await edge.ask("wait", box, { command: "unshipped" })).toMatchObject(lost);
    expect((await failureOf(run("new"))).problem).toMatchObject({ code: "ended", outcome: "lost" });
    expect((await edge.ask("listCommands", box))[0]).toMatchObject({ id: "server", ...lost });
    const from = { stdout: 1, stderr: 0 };
    expect(await edge.ask("readOutput", box, { command: "c0", from })).toMatchObject({
      ...{ stdout: { offset: 1, bytes: Buffer.from("0") }, end: exited },
    });
    await expect(edge.ask("readTrajectory", idle, { fromStep: 3 })).rejects.toThrow(
      "cut at step 1",
    );
    for (const stranger of [{ project: "q" }, { rollout: "ro-1" }]) {
      const reading = edge.ask("readTrajectory", box, { fromStep: 0, ...stranger });
      await expect(reading).rejects.toThrow("there is no sandbox");
    }
  });

  it("names a store that has gone back, and lets its edges keep their later epochs", async () => {
    const identity = { identity: "restored", secret: "" };
    const [before, after] = [new Roster(sql), new Roster(sql)];
    const { node } = await before.join(identity);
    await sql.updateTable("edges").set({ version: 0 }).where("node", "=", node).execute();
    await expect(before.change(node, asLost)).rejects.toThrow("has lost writes");
    const { epoch, lostAtMs } = await after.join({ ...identity, epoch: 3 });
    expect([epoch, Object.keys(lostAtMs)]).toEqual([3, ["1", "2"]]);
  });

  it("takes nothing for an ended epoch, even through a gateway that has not heard of that", async () => {
    const edge = await edgeOn(sql);
    const box = await edge.create();
    await edge.end(box);
    await edge.lose();
    const shipment = { epoch: 1, sandboxes: [shippedOf(box)], contents: null };
    await expect(edge.archive.shipments.take(edge.node, shipment)).rejects.toThrow("has ended");
    expect((await edge.ask("inspect", box)).outcome).toBe("lost");
  });

  it("gets outcomes while the object store is down, and logs are kept for it within a bound", async () => {
    const edge = await edgeOn(sql);
    const boxes = [await edge.create(), await edge.create(), await edge.create()];
    await edge.ship();
    for (const [at, box] of boxes.entries())
      await edge.run(box, "c").then(() => edge.end(box, at + 1));
    edge.fault = (name) => name === "put";
    await edge.shipDuring(async () => {
      await expect.poll(() => edge.ask("inspect", boxes[2])).toMatchObject({ outcome: "stopped" });
      await expect.poll(() => edge.shipper.lagMs).toBeGreaterThan(0);
    });
    const forget = (sandboxes) =>
      edge.journal.forgetOld({ age: 1, sandboxes, output: 1 }, Date.now());
    expect([await forget(2), await edge.journal.findSerials([1, 2, 3])]).toEqual([0, [1, 2, 3]]);
    expect([await forget(1), await edge.journal.findSerials([1, 2, 3])]).toEqual([1, [2, 3]]);

    edge.fault = () => false;
    await edge.ship();
    expect([await forget(2), await edge.journal.findSerials([1, 2, 3])]).toEqual([0, []]);
    const [cut, whole] = await Promise.all(boxes.map(edge.archivedLog));
    expect([cut, whole].map(typesOf)).toEqual([
      "created cut ended",
      "created command result ended",
    ]);
    expect([cut.at(-1).outcome, edge.shipper.lagMs]).toEqual(["stopped", 0]);
  });

  it("ships a long life's log anew at its end, and names an object that is damaged", async () => {
    const edge = await edgeOn(sql);
    const box = await edge.create();
    await edge.run(box, "c").then(edge.ship);
    await edge.end(box, Date.now() + 25 * hourMs).then(edge.ship);
    const [first, last] = readdirSync(edge.objectFolder).map((it) => join(edge.objectFolder, it));
    expect(gunzipSync(readFileSync(first)).toString()).toContain('"command":"echo c"');
    truncateSync(first);
    expect(await edge.archivedLog(box)).toEqual(await edge.ownLog(box));
    truncateSync(last);
    await expect(edge.archivedLog(box)).rejects.toThrow(`${last} is damaged`);
    expect((await edge.ask("wait", box, { command: "c" })).end.outcome).toBe("lost");
  });

  it("removes rows and then objects when they are old, and marks a log that loses its start", async () => {
    const edge = await edgeOn(sql);
    const [early, late, lost] = [await edge.create(), await edge.create(), await edge.create()];
    await edge.end(early).then(edge.ship);
    await edge.end(late, Date.now() + 10 * hourMs).then(edge.ship);
    await edge.hearOfLoss();
    const [, second] = readdirSync(edge.objectFolder).map(Number);
    const sweepAt = async (atMs) => {
      await edge.archive.shipments.forgetOld(hourMs, atMs);
      const serials = await edge.archive.findSerials(
        edge.node,
        [early, late, lost].map((it) => it.id.serial),
      );
      return [serials.sort(), readdirSync(edge.objectFolder).length];
    };
    expect(await sweepAt(Date.now())).toEqual([[1, 2, 3], 2]);
    expect(await sweepAt(second + 2 * hourMs)).toEqual([[2], 1]);
    expect(await edge.archivedLog(late)).toMatchObject([
      { type: "cut", step: 0 },
      { type: "ended" },
    ]);
    expect(await sweepAt(Date.now() + 12 * hourMs)).toEqual([[], 0]);
  });
}

describe("the archive on SQLite", () => {
  describeArchive(() => openSqlite(":memory:"), 24);
});

describeLive("the archive on PostgreSQL", [postgresProgram], () => {
  let postgres;
  afterAll(() => postgres?.stop());
  describeArchive(async () => {
    postgres = await startPostgres({ settings: ["fsync=off"] });
    return openPostgres(postgres.url);
  }, 8);
});
