/** A real gateway with 160 links, behind each of which is an edge's own summing of 2,375 records. */
import * as Effect from "effect/Effect";
import { expect, it, onTestFinished, vi } from "vitest";
import { topLines } from "../../src/cli/top-text.ts";
import { loadConfig } from "../../src/config/load.ts";
import { LiveConfig } from "../../src/runtime/config.ts";
import { EdgeMeter } from "../../src/runtime/edge/monitor/meter.ts";
import { summaryRequests } from "../../src/runtime/edge/monitor/summary.ts";
import { Uplinks } from "../../src/runtime/edge/uplinks.ts";
import { startGateway } from "../../src/runtime/gateway/gateway.ts";
import { overviewOf } from "../../src/runtime/gateway/monitor/overview.ts";
import { localTransports } from "../../src/runtime/link/link.ts";
import { ignore } from "../../src/runtime/promises.ts";
import { tempFolder } from "../sim/run.ts";

const [nodeCount, perNode] = [160, 2375];

function recordOf(project, job) {
  const spec = { project, job, cpuMilli: 1000, memoryMiB: 512 };
  return { id: { node: 0, epoch: 1, serial: 1 }, spec, end: null, pausedAtMs: null };
}

/** Half are of one job, and each of the others has a job of its own. */
function sandboxesOn(node) {
  function* values() {
    for (let at = 0; at < perNode; at++) {
      const record = at % 2 ? recordOf("many", `${node}-${at}`) : recordOf("large", "train");
      yield { record, usage: { cpu: 0.5, memoryMiB: 64 } };
    }
  }
  return { values };
}

it("sums 380,000 sandboxes in a few rows, once for all who look, and waits for no edge that hangs", async () => {
  const rowsSent = [];
  async function join(gateway, node) {
    const [near, far] = localTransports();
    const identity = { identity: `id${node}`, secret: "s", name: `edge${node}`, hasServed: false };
    const uplinks = new Uplinks(identity, ignore);
    gateway.attach(near);
    await uplinks.join(far, null);
    const own = summaryRequests({
      sandboxes: sandboxesOn(node),
      meter: new EdgeMeter(ignore, () => 1),
    });
    const summarise = async (request) => {
      if (node === nodeCount) return new Promise(ignore);
      const rows = await own.summarise(request);
      rowsSent.push(rows.length);
      return rows;
    };
    uplinks.serve({ handlers: { summarise }, hear: ignore, send: ignore }, uplinks.standing);
  }
  async function look(gateway) {
    for (let node = 0; node <= nodeCount; node++) await join(gateway, node);
    const { surveys } = gateway.services.monitor;
    await Promise.all([surveys.recent(), surveys.recent()]);
    return surveys.recent();
  }
  const starting = startGateway({
    ...{ folder: tempFolder(), host: "127.0.0.1", port: 0, adminKey: "key", warn: ignore },
    config: loadConfig(LiveConfig).value,
  });
  const survey = await Effect.runPromise(
    Effect.scoped(Effect.flatMap(starting, (it) => Effect.promise(() => look(it)))),
  );
  expect([rowsSent.length, Math.max(...rowsSent)]).toEqual([nodeCount, 251]);

  const whole = overviewOf(survey, null);
  expect(whole.totals.running).toBe(380_000);
  expect(whole.notices).toEqual([expect.stringContaining("No answer from 1 node")]);
  expect(whole.jobs[0]).toMatchObject({ job: "train", running: 190_080, used: { cpu: 95_040 } });
  expect(JSON.stringify(whole).length).toBeLessThan(100_000);
  expect(topLines(whole, { rows: 40, columns: 80, hasColours: false })).toHaveLength(40);

  const part = overviewOf(survey, "many");
  expect(part.totals.requested).toEqual({ cpu: 189_920, memoryMiB: 189_920 * 512 });
  expect(JSON.stringify(part)).not.toMatch(/train|edge\d|1 node/);
});

it("forgets outcomes after an hour", () => {
  vi.useFakeTimers({ toFake: ["performance"] });
  onTestFinished(() => vi.useRealTimers());
  const meter = new EdgeMeter(ignore, () => 1);
  const end = (outcome) => meter.noteEnd({ ...recordOf("p", "j"), end: { outcome, reason: "" } });
  end("evicted");
  vi.advanceTimersByTime(40 * 60_000);
  end("expired");
  const recent = () => meter.recentOutcomes().map(({ sandboxes }) => sandboxes);
  expect(recent()).toEqual([{ evicted: 1 }, { expired: 1 }]);
  vi.advanceTimersByTime(21 * 60_000);
  expect(recent()).toEqual([{ expired: 1 }]);
});
