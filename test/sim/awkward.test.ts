/** Awkward workloads that must end soon, and with the answer that their user would work out. */
import { describe, expect, it } from "vitest";
import { expectWithin, replay, run, runFile, times } from "./run.ts";

const noQueue = "policy.queueTimeout=0s";

describe("the cloud", () => {
  it("takes GPU work once own GPUs are in use", async () => {
    const cluster = { gpus: 8, pools: [{ nodes: 1 }, { nodes: 4, cloud: true }] };
    const result = await replay(times(32, { gpu: 1 }), { cluster }, noQueue);
    expect(result.sandboxes.rejected).toBe(0);
    expect(result.placement.cloudStarts).toBe(25);
  });

  it("takes what fits on no own node, below the threshold too", async () => {
    const cluster = { cpu: 4, pools: [{ nodes: 1 }, { nodes: 2, cloud: true }] };
    const result = await replay(times(3, { cpu: 3 }), { cluster }, noQueue);
    expect(result.placement.cloudStarts).toBe(2);
  });
});

describe("a group", () => {
  it.each([
    { overcommit: "none", cluster: { nodes: 2, cpu: 5 }, group: times(3, { cpu: 3, group: "g" }) },
    { overcommit: "max", cluster: { nodes: 1, cpu: 64 }, group: times(100, { group: "g" }) },
  ])(
    "that fails on empty nodes holds up nobody under $overcommit",
    async ({ overcommit, cluster, group }) => {
      const result = await replay([...group, { arrival: 1 }], { cluster, policy: { overcommit } });
      expect(result.losses.unplaceable).toBe(group.length);
      expect(result.startLatencySeconds.max).toBe(0);
      expect(result.notes.join()).toMatch(/would not fit even an empty cluster/);
    },
  );

  it("belongs to one job", async () => {
    const rows = ["a", "b"].flatMap((job) => times(4, { job, group: "0" }));
    const { sandboxes } = await replay(rows, { cluster: { nodes: 1, cpu: 4 } }, noQueue);
    expect(sandboxes).toMatchObject({ completed: 4, rejected: 4 });
  });
});

describe("failures", () => {
  it("do not restart the queue timeout", async () => {
    const scenario = { cluster: { nodes: 1, cpu: 1, placers: 2 }, failures: { placerEvery: "1m" } };
    const { losses } = await replay(times(2, { duration: 3600 }), scenario);
    expect(losses["queue-timeout"]).toBe(1);
  });

  it("of most nodes hold their quota until the repair, and of a few do not", async () => {
    const rows = [...times(100, { duration: 10_000 }), ...times(50, { arrival: 3600 })];
    const set = ["policy.placement=round-robin", "policy.projects={default: {sandboxes: 100}}"];
    const losing = async (nodes) => {
      const failures = { planned: [{ at: "10m", nodes }], nodeRepair: "4h" };
      return (await replay(rows, { cluster: { nodes: 10 }, failures }, ...set)).sandboxes;
    };
    expect(await losing(6)).toMatchObject({ lost: 60, rejected: 50 });
    expect(await losing(5)).toMatchObject({ lost: 50, rejected: 0 });
  });
});

describe("a trainer", () => {
  it("is preempted at its rate across the gaps in a trace", async () => {
    const rows = Array.from({ length: 400 }, (_, at) => ({
      job: "j",
      arrival: 9000 * at,
      duration: 600,
    }));
    const { trainers } = await replay(rows, { trainers: { preemptEvery: "10m", awayFor: 1 } });
    expectWithin(trainers.preemptions, 400, 0.15);
  });

  it("gives up on a rollout that it can never finish", async () => {
    const trainers = { preemptEvery: "2m", awayFor: 1, onPreempt: "restart" };
    const { sandboxes } = await replay([{ job: "j", duration: 36_000 }], { trainers });
    expect(sandboxes).toMatchObject({ completed: 0, killed: 101 });
  });
});

it("rejects 1% of a job that is 1% too large for its cluster", async () => {
  const job = {
    count: 1,
    size: 10_000,
    inFlight: "1%",
    group: 1,
    cpu: 1,
    memory: 1,
    lifetime: 600,
  };
  const scenario = {
    costs: "ideal",
    cluster: { nodes: 1, cpu: 99 },
    workload: { generator: { jobs: [job] } },
  };
  const { sandboxes } = await run(scenario, "policy.overcommit=none", noQueue);
  expectWithin(sandboxes.rejected, 100, 0.05);
});

it("is not fooled by a burst that uses all it asked for", async () => {
  const { slowdown } = await replay(times(200, { cpu: 4, duration: 600 }), {
    policy: { queueTimeout: "1d" },
  });
  expect(slowdown.max).toBe(1);
});

it("offers little that a node then refuses", async () => {
  const { placement } = await runFile("mixed", "cluster.placers=1", "failures={}");
  expect(placement.refusals).toBeLessThan(0.2 * placement.offers);
});

it("takes means from the first request", async () => {
  const { meanConcurrent } = await replay(times(10, { arrival: 2_592_000 }));
  expect(meanConcurrent).toBeCloseTo(10, 6);
});

it("says when a quota covers no sandbox", async () => {
  const { notes } = await replay(
    [{ project: "Eval/x" }],
    {},
    "policy.projects={eval: {cpu: 1}, Eval: {cpu: 1}}",
  );
  expect(notes).toContain("No sandbox was in these policy.projects: eval.");
});

it("agrees between phases and calls on curves that phases has to merge", async () => {
  const curveOf = (row) =>
    Array.from({ length: 300 }, (_, at) => {
      const memory = 200 + at + ((at * 37 + row * 11) % 9) + ((at + row * 31) % 97 < 3 ? 400 : 0);
      return { at, cpu: at % 3 === 0 ? 1 : 0, memory, idle: at % 3 !== 0 };
    });
  const rows = Array.from({ length: 180 }, (_, row) => ({
    job: "j",
    arrival: row / 3,
    duration: 300,
    use: curveOf(row),
  }));
  const scenario = {
    cluster: { nodes: 1, cpu: 30 },
    policy: { overcommit: { name: "static", ratio: 10 } },
  };
  const [phases, calls] = await Promise.all(
    ["phases", "calls"].map((it) => replay(rows, scenario, `detail=${it}`)),
  );
  expect(calls.events).toBeGreaterThan(3 * phases.events);
  expect(calls.slowdown.mean).toBeGreaterThan(1.3);
  expectWithin(phases.resources.peakMemoryUsedGiB, calls.resources.peakMemoryUsedGiB, 0.05);
  expectWithin(phases.jobCompletionSeconds.max, calls.jobCompletionSeconds.max, 0.05);
});

it.each([
  ["workload.generator.jobs=[{count: 1e9, size: 1e7}]", /jobs.0: .* more than/],
  ["workload.generator.jobs=[{count: 1, size: 1e7, inFlight: 1}]", /open at once/],
  ["cluster={nodes: 20000, placers: 1000}", /nodes times placers/],
  ["cluster.pools=[{nodes: 2, cloud: true}]", /not a cloud node/],
  ["costs.storeDelay=1s", /within policy.protocol.replyTimeout/],
  ["policy.protocol.leaseTerm=10ms", /every lease would end/],
])("refuses %s at once", async (setting, message) => {
  await expect(run({}, setting)).rejects.toThrow(message);
});

it("kills none of a new job that starts small and then grows, under the default policy", async () => {
  const rows = times(100, { cpu: 0.1, memory: 4096, job: "a", use: "0 0.1 100|30 0.1 4000" });
  const value = { cluster: { nodes: 1, memory: "64GiB" }, policy: { queueTimeout: "1d" } };
  expect((await replay(rows, value)).sandboxes.completed).toBe(100);
});

it("lets no small requests overtake a large one that the node would cover in full", async () => {
  const small = { duration: 300, cpu: 0.1, memory: 4096, job: "light", use: "0 0.01 800" };
  const rows = Array.from({ length: 600 }, (_, at) => ({ ...small, arrival: 4 * at }));
  rows.push({ ...small, arrival: 1200, duration: 30, memory: 81_920, job: "big" });
  const value = { cluster: { nodes: 1, memory: "128GiB" }, costs: "default", policy: {} };
  expect((await replay(rows, value)).sandboxes.completed).toBe(601);
});
