/** Each way to violate an invariant of the core that generated scenarios reach too seldom to test. */
import { expect, it } from "vitest";
import { checkLoaded } from "../../src/lab/kit/check-scenario.ts";
import { readScenario } from "../../src/sim/scenario/load.ts";
import { believing, hearing, ordering, wrapped } from "./cores.ts";
import { named } from "./rig.ts";

const job = "workload.generator.jobs.0";
const value = {
  cluster: { nodes: 1, cpu: 16, memory: "16GiB" },
  workload: {
    generator: {
      period: "1s",
      jobs: [{ count: 1, size: 3, inFlight: 1, lifetime: "1m", cpu: 1, memory: "1GiB" }],
    },
  },
};

const reporting = (change) =>
  ordering("node", (it) => [it._tag === "Report" ? { ...it, ...change(it) } : it]);

/** Binds the second sandbox to the request of the first as well. */
const bindsTwice = wrapped("placer", (real) => {
  let first;
  return (event, nowMs, emit) =>
    real.handle(event, nowMs, (command) => {
      if (command._tag !== "Bind") return emit(command);
      first ??= command;
      emit(command);
      if (command !== first) emit({ ...command, request: first.request });
    });
});

const takesAllForOneUser = hearing("node", (it) =>
  it._tag === "Offer" ? { ...it, spec: { ...it.spec, user: "one" } } : it,
);
const mixesUsers = (core) => reporting(() => ({ owner: null }))(takesAllForOneUser(core));

const neverSleeps = (core) => ({
  ...core,
  placer: (options) => {
    const real = core.placer(options);
    let lastMs = 0;
    return {
      handle: (event, nowMs, emit) => real.handle(event, (lastMs = nowMs), emit),
      wakeAtMs: () => lastMs,
      checkpoint: () => real.checkpoint(),
    };
  },
});

it.each([
  [
    "node-limits",
    /MiB of disk, and its limit/,
    believing(() => ({ diskMiB: 1e9 })),
    ["cluster.disk=64GiB", `${job}.disk=30GiB`, `${job}.images.bases=0`],
  ],
  [
    "node-limits",
    /2 GPUs, and its limit is 1/,
    believing(() => ({ gpuMilli: 8000 })),
    ["cluster.gpus=1", `${job}.gpus=1`],
  ],
  [
    "node-limits",
    /cores, and its limit is 16/,
    believing(() => ({ cpuMilli: 64_000 })),
    ["policy.overcommit=none", `${job}.cpu=8`],
  ],
  [
    "node-limits",
    /lacks the label zone=a\|b/,
    believing(() => ({ labels: { zone: "b" } })),
    [`${job}.nodeLabels={ zone: "a|b" }`],
  ],
  [
    "node-limits",
    /has no microvm backend/,
    believing(({ backends }) => ({ backends: { microvm: backends.container } })),
    ["cluster.backends=[container]", `${job}.backend=microvm`],
  ],
  [
    "node-limits",
    /is shared by/,
    mixesUsers,
    [
      "policy.userIsolation=true",
      "workload.generator.period=1m",
      `${job}.count=6`,
      `${job}.projects=[a, b, c]`,
    ],
  ],
  [
    "starts-once",
    /without a commit/,
    ordering("node", (it) => (it._tag === "Verdict" ? [] : [it])),
    [],
  ],
  ["starts-once", /for a request that has had one/, bindsTwice, []],
  ["no-leaks", /0 sandboxes, but has/, reporting(() => ({ sandboxes: 0 })), []],
  [
    "no-leaks",
    /1 MiB of disk as taken/,
    reporting((it) => ({ diskRequestedMiB: it.diskRequestedMiB + 1 })),
    [],
  ],
  ["everything-ends", /no time passes/, neverSleeps, []],
])("reports %s: %s", async (invariant, message, wrapCore, set) => {
  const scenario = await readScenario({ value, set: [...named, ...set] });
  const skip = ["deterministic", "restorable"];
  expect((await checkLoaded(scenario, { skip })).violation).toBeUndefined();
  const { violation } = await checkLoaded(scenario, { skip, wrapCore });
  expect(violation).toMatchObject({ invariant, message: expect.stringMatching(message) });
});
