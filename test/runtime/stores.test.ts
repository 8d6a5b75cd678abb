/** The gateway's store and the edge's journal, on real SQLite files. */
import { sql as raw } from "kysely";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { loadConfig } from "../../src/config/load.ts";
import { LiveConfig } from "../../src/runtime/config.ts";
import { Journal } from "../../src/runtime/edge/journal.ts";
import { migrations as journalMigrations } from "../../src/runtime/edge/tables.ts";
import { Bindings } from "../../src/runtime/gateway/bindings.ts";
import { migrations } from "../../src/runtime/gateway/tables.ts";
import { migrate } from "../../src/runtime/store/migrate.ts";
import { openSqlite, writeAtOnce } from "../../src/runtime/store/sqlite.ts";
import { tempFolder } from "../sim/run.ts";

const newFile = () => join(tempFolder(), "own.db");

async function openStore() {
  const sql = openSqlite(newFile());
  await migrate(sql, "the store", migrations);
  return sql;
}

const text = (bytes) => Buffer.from(bytes).toString();
const sandbox = (serial) => ({ node: 0, epoch: 1, serial });

it("undoes a failed write at once, and keeps one out of another's transaction", async () => {
  const sql = openSqlite(":memory:");
  await raw`create table notes (text)`.execute(sql);
  const note = (text) => ({ sql: "insert into notes values (?)", parameters: [text] });
  const failing = writeAtOnce(sql, (run) => {
    run(note("undone"));
    throw new Error("broken");
  });
  await expect(failing).rejects.toThrow("broken");
  let writing;
  const other = sql.transaction().execute(async (own) => {
    writing = writeAtOnce(sql, (run) => run(note("kept")));
    await raw`insert into notes values ('the other')`.execute(own);
    throw new Error("rolled back");
  });
  await expect(other).rejects.toThrow("rolled back");
  expect(await writing).toBe(1);
  expect((await raw`select text from notes`.execute(sql)).rows).toEqual([{ text: "kept" }]);
});

describe("migrations", () => {
  // A database that has run one never runs it again, so a change needs a new migration.
  it.each([
    ["store", 1, migrations],
    ["journal", 1, journalMigrations],
  ])("still make the %s of format %i, as it was released", async (name, format, all) => {
    const sql = openSqlite(":memory:");
    await migrate(sql, name, all.slice(0, format));
    const { rows } = await raw`select sql from sqlite_master where sql is not null`.execute(sql);
    const schema = rows.map((it) => `${it.sql};\n`).sort();
    await expect(schema.join("")).toMatchFileSnapshot(`fixtures/${name}-format-${format}.sql`);
  });

  it("run all or none, and a newer format is refused and left as it is", async () => {
    const sql = await openStore();
    const added = (schema) => schema.createTable("added").addColumn("a", "text").execute();
    const version = migrations.length + 1;
    const broken = () => Promise.reject(new Error("broken"));
    await expect(migrate(sql, "it", [...migrations, added, broken])).rejects.toThrow("broken");
    await migrate(sql, "it", [...migrations, added]);
    await expect(migrate(sql, "it", migrations)).rejects.toThrow(
      `it has format ${version}, and this dsec reads up to ${version - 1}`,
    );
    expect(await sql.selectFrom("format").selectAll().execute()).toEqual([{ version }]);
  });
});

it("refuses the configuration of a newer release", () => {
  const load = () => loadConfig(LiveConfig, { value: { version: 2 } });
  expect(load).toThrow("this release reads version 1, not 2");
});

describe("bindings", () => {
  it("let one of two racing binds win, in one batch or later", async () => {
    const bindings = new Bindings(await openStore());
    const key = { project: "p", key: "k", fingerprint: "f" };
    const race = (version, ...serials) =>
      Promise.all(serials.map((it) => bindings.bind(key, version, [sandbox(it)])));
    const row = (version, serial) => ({ version, sandboxes: [sandbox(serial)] });
    expect(await race(0, 1, 2)).toEqual([row(1, 1), row(1, 1)]);
    expect(await race(1, 3, 4)).toEqual([row(2, 3), row(2, 3)]);
    expect(await race(0, 5)).toEqual([row(2, 3)]);
  });

  it("last as long as the archive's rows, and are not looked at before those can have gone", async () => {
    const sql = await openStore();
    const [bindings, dayMs, asked] = [new Bindings(sql), 86_400_000, []];
    for (const days of [2, 8, 9]) {
      await bindings.bind({ project: "p", key: `${days}`, fingerprint: "f" }, 0, [sandbox(days)]);
      const aged = { created_at_ms: Date.now() - days * dayMs };
      await sql.updateTable("bindings").set(aged).where("key", "=", `${days}`).execute();
    }
    const findSerials = async (_, serials) => (asked.push(...serials), [8]);
    const edges = { hasArchive: () => true, findSerials };
    const retention = { age: dayMs, sandboxes: 1, archive: 7 * dayMs };
    for (let round = 0; round < 2; round++) await bindings.forgetOld(retention, 0, edges);
    const kept = await sql.selectFrom("bindings").select("key").orderBy("key").execute();
    expect([asked.join(), kept.map(({ key }) => key).join()]).toEqual(["9,8", "2,8"]);
  });
});

describe("the journal's bounds", () => {
  async function journalOfThree() {
    const journal = await Journal.open(newFile());
    const running = {
      ...{ id: sandbox(2), spec: { project: "p" }, setup: {}, driver: "oci", end: null },
      ...{ createdAtMs: 1, readyAtMs: 2, outputBytes: 0, pausedAtMs: null, network: null },
      ...{ stalledMs: 0, launchedAtMs: 1 },
    };
    const stopped = { outcome: "stopped", reason: "removed", atMs: 2e9 };
    const ended = { ...running, id: sandbox(1), end: stopped, outputBytes: 4 };
    for (const record of [running, ended]) await journal.save(record);
    const header = { id: "cut", number: 1, fingerprint: "f", summary: "", shell: null };
    const times = { startedAtMs: 2, stalledBeforeMs: 0 };
    await journal.commands.begin(1, "p", { ...header, ...times }, () => []);
    await journal.commands.finish(1, "cut", {
      end: { outcome: "exited", exitCode: 3 },
      stdout: { head: Buffer.from("01"), tail: Buffer.from("89"), totalBytes: 10 },
      stderr: { head: Buffer.of(), tail: Buffer.of(), totalBytes: 0 },
    });
    for (const serial of [3, 4]) {
      const end = { ...ended.end, atMs: ended.end.atMs + 1000 * serial };
      await journal.save({ ...ended, id: sandbox(serial), end, outputBytes: 2 ** 20 });
    }
    return [journal, ended.end.atMs];
  }

  it.each([
    [{}, [1, 2, 3, 4]],
    [{ age: 1500 }, [2, 4]],
    [{ sandboxes: 2 }, [2, 3, 4]],
    [{ output: 1 }, [2, 4]],
  ])("drop the oldest that have ended under %o, and never one that runs", async (bound, kept) => {
    const [journal, firstEndMs] = await journalOfThree();
    await journal.forgetOld({ age: 1e9, sandboxes: 9, output: 9, ...bound }, firstEndMs + 5000);
    const found = await Promise.all([1, 2, 3, 4].map((it) => journal.find(it)));
    expect(found.flatMap((it) => it?.id.serial ?? [])).toEqual(kept);
    expect((await journal.commands.find(1, "cut")) !== null).toBe(kept.includes(1));
  });

  it("drop old output but keep its result and its size", async () => {
    const [{ commands }] = await journalOfThree();
    expect([await commands.trim(1, 4), await commands.trim(1, 3)]).toEqual([4, 0]);
    const { result } = await commands.find(1, "cut");
    expect([result.end.exitCode, text(result.stdout.head), result.stdout.totalBytes]).toEqual([
      3,
      "",
      10,
    ]);
  });
});

it("names a full disk as the cause of a failed transaction, and goes on", async () => {
  const store = openSqlite(newFile());
  await store.schema.createTable("notes").addColumn("text", "text").execute();
  await raw`pragma max_page_count = 4`.execute(store);
  const note = (text) =>
    store.transaction().execute((it) => it.insertInto("notes").values({ text }).execute());
  await expect(note("x".repeat(100_000))).rejects.toMatchObject({ code: "SQLITE_FULL" });
  await note("short");
  expect(await store.selectFrom("notes").selectAll().execute()).toEqual([{ text: "short" }]);
});
