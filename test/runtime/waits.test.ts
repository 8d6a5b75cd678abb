/** The record of waits, on a real placer and store. */
import { join } from "node:path";
import { describe, expect, it, onTestFinished } from "vitest";
import { createIdOf } from "../../src/runtime/gateway/explain/wait-record.ts";
import { WaitRows } from "../../src/runtime/gateway/explain/wait-rows.ts";
import { Waits } from "../../src/runtime/gateway/explain/waits.ts";
import { migrations } from "../../src/runtime/gateway/tables.ts";
import { migrate } from "../../src/runtime/store/migrate.ts";
import { openSqlite } from "../../src/runtime/store/sqlite.ts";
import { nowMs } from "../../src/runtime/time.ts";
import { oneNode } from "../core/rigs/node.ts";
import { coreOf, sandbox } from "../core/rigs/parts.ts";
import { tempFolder } from "../sim/run.ts";

/** A placer whose only node is full, and whose policy counts the censuses. */
function queueOf(keep) {
  const tally = { filtered: 0 };
  const filter = () => (tally.filtered++, false);
  const core = coreOf({}, { placement: { name: "shut", sampleSize: 1, filter, score: () => 0 } });
  const [placer, ledger, waiting] = [core.placer({ id: 1, seed: 1 }), core.ledger(), new Map()];
  const waits = new Waits({
    ...{ gatewayId: 1, placer: { bare: placer }, ledger: () => ledger },
    ...{ policyVersion: () => 7, waiting, keep },
  });
  const send = (event, atMs = nowMs()) =>
    placer.handle(event, atMs, ({ _tag, request, reason }) => {
      if (_tag === "Reject") waits.settle(request, waiting.get(request), reason);
    });
  send({ ...oneNode().report, validForMs: 1e9 });
  const create = (request) => {
    const order = { key: { project: "default", key: `k${request}` }, spec: sandbox(), count: 1 };
    waiting.set(request, { order, sinceMs: nowMs(), isWanted: () => true });
    send({ _tag: "Create", request, specs: [order.spec] });
  };
  return { waits, waiting, tally, send, create };
}

const queryFor = (key, project = "default") => ({
  ...{ project, rollout: null },
  name: createIdOf({ project: "default", key }),
});

describe("the record of waits", () => {
  it("keeps nothing of a create that was never seen to wait", () => {
    const kept = [];
    const { waits, waiting, create } = queueOf((it) => kept.push(it));
    create(1);
    waits.settle(1, waiting.get(1), [{ node: 0, epoch: 1, serial: 1 }]);
    expect(kept).toEqual([]);
  });

  it("keeps the try that follows a refusal, and not another project's with the same key", () => {
    const kept = [];
    const { waits, waiting, create } = queueOf((it) => kept.push(`${it.project} ${it.result}`));
    create(1);
    const own = waiting.get(1);
    const other = { ...own, order: { ...own.order, key: { project: "other", key: "k1" } } };
    waits.settle(1, own, "queue-full");
    waits.settle(2, other, [{ node: 0, epoch: 1, serial: 1 }]);
    waits.settle(3, own, [{ node: 0, epoch: 1, serial: 2 }]);
    expect(kept).toEqual(["default queue-full", "default placed"]);
  });

  it("takes one census for 32K that wait, and stores their reasons once a batch", async () => {
    const sql = openSqlite(join(tempFolder(), "store.db"));
    onTestFinished(() => sql.destroy());
    await migrate(sql, "store", migrations);
    const rows = new WaitRows(sql);
    const { waits, tally, send, create } = queueOf((it) => rows.add(it));
    const count = 32_768;
    for (let request = 1; request <= count; request++) create(request);
    tally.filtered = 0;
    waits.look();
    expect(tally.filtered).toBe(1);
    expect(waits.find(queryFor("k20000"))).toMatchObject([{ result: "waiting", ahead: 19_999 }]);

    send({ _tag: "Tick" }, nowMs() + 600_000);
    expect(rows.findUnwritten(queryFor("k20000"))).toHaveLength(1);
    await rows.flush();
    const holdup = { cause: "room", policyVersion: 7, nodes: { lacking: { filter: 1 } } };
    expect(await rows.find(queryFor("k20000"))).toMatchObject([
      { result: "queue-timeout", ahead: 19_999, holdups: [holdup, holdup] },
    ]);
    expect(await rows.find(queryFor("k20000", "other"))).toEqual([]);
    const batches = await sql.selectFrom("wait_batches").select("body").execute();
    expect(batches.reduce((sum, it) => sum + it.body.length, 0) / count).toBeLessThan(400);

    const isKept = async (key) => (await rows.find(queryFor(key))).length > 0;
    await rows.forgetOld({ age: 1e6, sandboxes: 5000 });
    expect([await isKept("k20000"), await isKept(`k${count - 4999}`)]).toEqual([false, true]);
    await rows.forgetOld({ age: 0, sandboxes: 5000 });
    expect(await isKept(`k${count}`)).toBe(false);
  });
});
