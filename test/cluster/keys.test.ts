/** Keys and the audit log, as two gateways on one store have them. */
import { sql as raw } from "kysely";
import { afterAll, afterEach, beforeAll, describe, expect, it, vi } from "vitest";
import { Revisions } from "../../src/runtime/gateway/cluster/revisions.ts";
import { Keys } from "../../src/runtime/gateway/keys.ts";
import { migrations } from "../../src/runtime/gateway/tables.ts";
import { Audit } from "../../src/runtime/gateway/tenants/audit.ts";
import { migrate } from "../../src/runtime/store/migrate.ts";
import { openPostgres } from "../../src/runtime/store/postgres.ts";
import { openSqlite } from "../../src/runtime/store/sqlite.ts";
import { describeLive } from "../live/machine.ts";
import { failureOf } from "../live/rig.ts";
import { postgresProgram, startPostgres } from "./postgres.ts";

const hourMs = 3_600_000;
const times = (count, make) => Promise.all(Array.from({ length: count }, (_, at) => make(at)));
const refusalOf = async (promise) => {
  const { code, field } = (await failureOf(promise)).problem;
  return field === undefined ? code : `${code} ${field}`;
};

function suite(open) {
  let sql, one, two, admin;
  let queries = 0;
  const counting = {
    transformQuery: ({ node }) => (queries++, node),
    transformResult: async ({ result }) => result,
  };
  const gateway = async () => {
    const revisions = new Revisions(sql);
    const keys = new Keys(sql, revisions, async () => undefined);
    await keys.load();
    return Object.assign(keys, { beat: () => revisions.poll() });
  };
  const delegate = (maker, project, more) =>
    one.create(maker, { project, permissions: ["run", "delegate"], ...more });
  const validOn = (keys, made) => made.map((it) => keys.isValid(it.secret ?? it));
  const rollout = (id) => ({ id: `ro-${id}`, job: "a job. é", name: `r${id}` });
  const later = (spanMs) => vi.useFakeTimers({ toFake: ["Date"], now: Date.now() + spanMs });

  beforeAll(async () => {
    sql = (await open()).withPlugin(counting);
    await migrate(sql, "the store", migrations);
    [one, two] = [await gateway(), await gateway()];
    await one.admitAdmin("first");
    admin = await one.identify("first");
  });
  afterEach(() => void vi.useRealTimers());

  it("hands on no more than the maker has", async () => {
    const lead = await delegate(admin, "a_b", { ttlMs: hourMs });
    const refused = [
      ...["a", "a_bc", "aXb/c", "default"].map((project) => ({ project })),
      ...["images", "monitor", "admin"].map((it) => ({ project: "a_b", permissions: [it] })),
      { project: "a_b", ttlMs: 2 * hourMs },
    ];
    expect(await Promise.all(refused.map((it) => refusalOf(one.create(lead, it))))).toEqual([
      ...Array(4).fill("forbidden project"),
      ...Array(3).fill("forbidden permissions"),
      "forbidden ttlMs",
    ]);
    const agent = await one.create(lead, { project: "a_b/c/d", name: "agent" });
    expect(agent).toMatchObject({
      permissions: ["read", "run"],
      madeBy: lead.id,
      expiresAtMs: lead.expiresAtMs,
    });
    await Promise.all(["aXb/c", "A_B/c", "a_bc"].map((it) => delegate(admin, it)));
    expect((await two.list(lead)).map(({ id }) => id).sort()).toEqual([lead.id, agent.id].sort());

    later(hourMs + 1);
    expect([await one.identify(lead.secret), await two.identify(agent.secret)]).toEqual([
      null,
      null,
    ]);
    await one.forgetOld();
    vi.useRealTimers();
    expect(validOn(one, [lead, agent])).toEqual([false, false]);
  });

  it("revokes all that stem from a key, rollouts' too, on every gateway", async () => {
    const [lead, peer] = [await delegate(admin, "b"), await delegate(admin, "b")];
    const child = await delegate(lead, "b/x");
    const grandchild = await delegate(child, "b/x");
    const worker = await one.createFor(grandchild, rollout(0));
    const watcher = await delegate(admin, "b/x", { permissions: ["monitor"] });
    const attempts = [
      [peer, lead],
      [lead, watcher],
      [lead, lead],
      [grandchild, child],
      [child, lead],
    ];
    for (const [at, [actor, key]] of attempts.entries()) {
      const expected = ["forbidden", "forbidden", "conflict", "conflict", "not-found"][at];
      expect(await refusalOf(one.revoke(actor, key.id, false))).toBe(expected);
    }
    await two.beat();
    const all = [lead, child, grandchild, worker];
    expect(validOn(two, all)).toEqual([true, true, true, true]);
    await one.revoke(peer, child.id, false);
    // Before it has heard.
    expect(await refusalOf(two.create(grandchild, { project: "b/x" }))).toBe("unauthorized");
    expect(await refusalOf(two.createFor(grandchild, rollout(1)))).toBe("unauthorized");
    await two.beat();
    for (const it of [one, two]) expect(validOn(it, all)).toEqual([true, false, false, false]);
  });

  it("leaves no key behind that was made while its maker was revoked", async () => {
    const lead = await delegate(admin, "c");
    const making = times(12, (at) =>
      [one, two][at % 2].create(lead, { project: "c" }).catch(() => null),
    );
    await Promise.all([making, two.revoke(admin, lead.id, false)]);
    expect(await one.list({ ...lead, admin: false })).toEqual([]);
  });

  it("lets a new key take the place of an old one", async () => {
    const [old, fresh] = await times(2, () => delegate(admin, "d", { permissions: ["admin"] }));
    const kept = [await delegate(old, "e"), await one.createFor(old, rollout(2))];
    await one.revoke(fresh, old.id, true);
    expect(validOn(one, [old, ...kept])).toEqual([false, true, true]);
    await one.revoke(admin, fresh.id, false);
    expect(validOn(one, kept)).toEqual([false, false]);
    expect(await one.admitAdmin(old.secret)).toBe(false);
  });

  it("stores a burst of rollouts' keys in a few statements, and no secret", async () => {
    const trainer = await delegate(admin, "f");
    queries = 0;
    const secrets = await times(1200, (at) => one.createFor(trainer, rollout(`f${at}`)));
    expect(queries).toBeLessThan(12);
    expect(await two.identify(secrets[7])).toMatchObject({
      project: "f",
      rollout: rollout("f7"),
      permissions: ["read", "run"],
    });
    const [random] = secrets[7].split(".");
    expect(await two.identify(`${random}.${secrets[8].split(".")[1]}`)).toBeNull();
    const stored = JSON.stringify(await sql.selectFrom("api_keys").selectAll().execute());
    expect([random, trainer.secret].filter((it) => stored.includes(it))).toEqual([]);

    await times(1199, (at) => one.removeAllOf(`ro-f${at}`));
    // The other gateway hears nothing until the rows that told of it have gone.
    later(2 * hourMs);
    await one.forgetOld();
    await two.beat();
    expect(secrets.filter((it) => two.isValid(it))).toEqual([secrets[1199]]);
    expect(
      await sql.selectFrom("api_keys").select("id").where("project", "=", "f").execute(),
    ).toHaveLength(2);
  });

  it("asks the store nothing about a known key, and once about a crowd of wrong ones", async () => {
    await two.identify("wrong");
    queries = 0;
    await two.identify("first");
    expect(queries).toBe(0);
    expect(new Set(await times(2000, (at) => two.identify(`wrong${at}`)))).toEqual(new Set([null]));
    expect(queries).toBe(1);
  });

  it("audits in pages, counts a flood of refusals, and forgets by age", async () => {
    const audit = new Audit(sql, () => undefined);
    const call = (key) => ({
      ...audit.stamp(),
      key,
      project: key.project,
      action: "x",
      detail: null,
    });
    const cutOff = call({ id: "k1", project: "g" });
    await audit.begin(cutOff);
    await times(250, () => audit.refuse("k2", () => call({ id: "k2", project: "g/h" })));
    const viewer = { project: "g", admin: false };
    const first = await audit.list(viewer, { limit: 60 });
    const rest = await audit.list(viewer, { after: first.next });
    expect([first.entries.length, rest.entries.length, rest.next]).toEqual([60, 41, null]);
    expect(rest.entries.at(-1)).toEqual({ ...cutOff, result: "unknown" });

    const clock = vi.spyOn(performance, "now").mockReturnValue(performance.now() + 61_000);
    await audit.keepUp().finally(() => clock.mockRestore());
    const { entries } = await audit.list(viewer, { key: "k2" });
    expect([entries.length, entries[0].detail]).toEqual([101, '{"refusalsNotListed":150}']);
    await audit.forgetOld(cutOff.atMs);
    expect((await audit.list(viewer, {})).entries).toHaveLength(102);
    await audit.forgetOld(Date.now() + 1);
    expect((await audit.list(viewer, {})).entries).toEqual([]);
  });
}

describe("keys on SQLite", () => suite(() => openSqlite(":memory:")));

describeLive("keys on PostgreSQL", [postgresProgram], () => {
  let postgres, sql;
  afterAll(() => sql.destroy().finally(() => postgres.stop()));
  suite(async () => {
    postgres = await startPostgres({ settings: ["fsync=off"] });
    return (sql = openPostgres(postgres.url));
  });

  it("limits how long a gateway that freezes amid a change can hold up the others", async () => {
    const show = raw`show idle_in_transaction_session_timeout`;
    const { rows } = await new Revisions(sql).change("keys", (it) => show.execute(it));
    expect(rows).toEqual([{ idle_in_transaction_session_timeout: "10s" }]);
  });

  it("names the first cause when the server hangs up amid a transaction", async () => {
    const idleThen = (next) =>
      sql.transaction().execute(async (it) => {
        const { rows } = await raw`select pg_backend_pid() as pid`.execute(it);
        await raw`set local idle_in_transaction_session_timeout = 1`.execute(it);
        const session = raw`select from pg_stat_activity where pid = ${rows[0].pid}`;
        await expect.poll(async () => (await session.execute(sql)).rows).toEqual([]);
        next();
      });
    await expect(idleThen(() => undefined)).rejects.toThrow("idle-in-transaction timeout");
    await expect(idleThen(() => JSON.parse("{"))).rejects.toThrow(SyntaxError);
    expect((await raw`select 1 as one`.execute(sql)).rows).toEqual([{ one: 1 }]);
  });
});
