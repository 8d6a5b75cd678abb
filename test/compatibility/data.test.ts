/** What a cluster of each released format stored. `freeze.ts` made it, and it never changes. */
import * as Effect from "effect/Effect";
import { sql as raw } from "kysely";
import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { gunzipSync, gzipSync } from "node:zlib";
import pg from "pg";
import { describe, expect, it, onTestFinished } from "vitest";
import { openHome } from "../../src/runtime/edge/home.ts";
import { Journal } from "../../src/runtime/edge/journal.ts";
import { TrajectoryReader } from "../../src/runtime/edge/trajectory-reader.ts";
import { openDatabase } from "../../src/runtime/gateway/open-store.ts";
import { FolderStore } from "../../src/runtime/layers/store/folder.ts";
import { volumeStore } from "../../src/runtime/layers/store/volumes.ts";
import { readMember } from "../../src/runtime/link/shipments.ts";
import { PolicyFollower } from "../../src/runtime/policy/follower.ts";
import { openPostgres } from "../../src/runtime/store/postgres.ts";
import { makePlans } from "../../src/sdk/replay/plan.ts";
import { startPostgres } from "../cluster/postgres.ts";
import { tempFolder } from "../sim/run.ts";
import { slow } from "../tiers.ts";
import { ask, startOn } from "./sample.ts";

const sample = join(import.meta.dirname, "fixtures/format-1");

/** Wording may change, and an admin gets whatever permissions a release adds. */
function lasting(name, value) {
  return name === "text" || (name === "permissions" && this.admin) ? undefined : value;
}

const answers = fs
  .readFileSync(join(sample, "answers.jsonl"), "utf8")
  .trimEnd()
  .split("\n")
  .map((line) => JSON.parse(line, lasting));
const answerTo = (path) => answers.find(({ question }) => question.path === path).answer;
const trajectoryOf = (serial) => answerTo(`/v1/sandboxes/sb-0-1-${serial}/trajectory`);

function unpacked() {
  const folder = tempFolder();
  execFileSync("tar", ["-xzf", join(sample, "data.tar.gz"), "-C", folder]);
  return folder;
}

function edit(file, from, to) {
  fs.writeFileSync(file, fs.readFileSync(file, "latin1").replace(from, to), "latin1");
}

async function expectSameAnswers(folder, ...flags) {
  const gateway = await startOn(folder, ...flags);
  try {
    for (const { question, answer } of answers) {
      expect(await ask(gateway.url, question), question.path).toMatchObject(answer);
    }
  } finally {
    await gateway.kill();
  }
}

describe("a gateway of today", () => {
  it("gives the same answers from a data folder of format 1", () => expectSameAnswers(unpacked()));

  slow("gives them from PostgreSQL too, and refuses a newer format", async () => {
    const postgres = await startPostgres({ settings: ["fsync=off"] });
    onTestFinished(() => postgres.stop());
    const client = new pg.Client(postgres.url);
    await client.connect();
    const dump = gunzipSync(fs.readFileSync(join(sample, "postgres.sql.gz")));
    await client.query(dump.toString()).finally(() => client.end());
    await expectSameAnswers(tempFolder(), "--db", postgres.url);

    const sql = openPostgres(postgres.url);
    await raw`update format set version = 999`.execute(sql).finally(() => sql.destroy());
    await expect(openDatabase(postgres.url)).rejects.toThrow(/has format 999.*upgrade dsec/);
  });
});

describe("an edge of today", () => {
  const homeIn = (folder) =>
    Effect.runPromise(Effect.scoped(openHome({ folder, config: { node: {} }, warn() {} })));

  it("has the same trajectories in a journal of format 1, and goes on with what ran", async () => {
    const journal = await Journal.open(join(unpacked(), "edge/journal.db"));
    onTestFinished(() => journal.close());
    const logOf = async (record) => {
      const page = await new TrajectoryReader(journal, record).page(0, record.end !== null);
      return JSON.parse(JSON.stringify(page));
    };
    expect(await logOf(await journal.find(1))).toMatchObject(trajectoryOf(1));

    const [live, ...others] = await journal.running();
    expect([journal.lastSerial, others]).toEqual([1000, []]);
    expect(live).toMatchObject({
      ...{ id: { node: 0, epoch: 1, serial: 6 }, driver: "oci", pausedBy: "request" },
      ...{ spec: { job: "live", memoryMiB: 64 }, network: { services: { gateway: true } } },
    });
    expect(await journal.commands.unfinished(6)).toMatchObject([{ id: "running", number: 1 }]);
    await journal.commands.finish(6, "running", (await journal.commands.find(1, "cut")).result);
    expect(await logOf(live)).toMatchObject([
      ...trajectoryOf(6).slice(0, 3),
      { type: "result", step: 3, command: "running" },
    ]);
  });

  it("keeps its membership of format 1, and refuses a newer one", async () => {
    const [folder, newer] = [unpacked(), unpacked()];
    const file = join(folder, "edge/membership.json");
    const stored = fs.readFileSync(file, "utf8");
    await homeIn(folder);
    expect(fs.readFileSync(file, "utf8")).toContain(JSON.parse(stored).secret);

    edit(join(newer, "edge/membership.json"), '"format":1', '"format":2');
    await expect(homeIn(newer)).rejects.toThrow("of a newer dsec");
  });

  it.each([
    [1, 2],
    [2, undefined],
  ])("falls back on a last policy of format %i, to version %s", async (format, version) => {
    const folder = unpacked();
    edit(join(folder, "edge/policies/last.json"), '"format":1', `"format":${format}`);
    const live = { policy: {}, setPolicy: (it) => (live.policy = it) };
    const follower = new PolicyFollower({ folder, warn() {} }, "edge", live);
    onTestFinished(() => follower.stop());
    await follower.follow({
      version: 3,
      policy: { placement: "of-a-later-release" },
      module: null,
    });
    expect(live.policy.version).toBe(version);
  });
});

it("plans a replay of a trajectory of format 1", async () => {
  const found = trajectoryOf(1).map((value) => ({ value, place: "" }));
  expect(await makePlans(found, { add() {} }, { secrets: { TOKEN: "t" } })).toMatchObject([
    { sandbox: "sb-0-1-1", secrets: ["TOKEN"], dependence: null },
  ]);
});

it("refuses a volume and a shipment of a newer format", async () => {
  const folder = join(unpacked(), "layers");
  const objects = new FolderStore(folder);
  const [volume] = answerTo("/v1/images").images.find(({ name }) => name === "task").stack;
  edit(join(folder, `v1/volumes/${volume.digest.slice(7)}.vol`), "DSECVOL\n\x01", "DSECVOL\n\x02");
  await expect(volumeStore(objects).open(volume)).rejects.toThrow("it is in format 2");

  const member = gzipSync('{"format":2}\n');
  fs.writeFileSync(join(folder, "v1/trajectories/0/1"), member);
  const extent = { shipment: 1, startByte: 0, bytes: member.length };
  await expect(readMember(objects, 0, extent)).rejects.toThrow("is of a newer dsec");
});
