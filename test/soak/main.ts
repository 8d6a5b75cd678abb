/** `npm run soak -- [--faults N] [--seed N] [--kinds A,B] [--lost-after SECONDS] [--out FOLDER]`, as root. */
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { makeRandom, uniform } from "../../dist/core/support/random.js";
import { checkHistory } from "./check.ts";
import { Faults } from "./faults.ts";
import { History } from "./history.ts";
import { small, Workload } from "./workload.ts";
import { quota, World } from "./world.ts";

const { values: flags } = parseArgs({
  options: {
    faults: { type: "string", default: "100" },
    seed: { type: "string", default: "1" },
    kinds: { type: "string", default: Faults.kinds.join() },
    "lost-after": { type: "string", default: "20" },
    out: { type: "string", default: "build/soak" },
  },
});
const kinds = flags.kinds.split(",");
const lostAfterMs = 1000 * Number(flags["lost-after"]);
if (!kinds.every((it) => Faults.kinds.includes(it))) {
  throw new Error(`--kinds: expected some of ${Faults.kinds.join()}`);
}

function randomOf(stream) {
  const random = makeRandom(Number(flags.seed), stream + 1);
  return () => uniform(random);
}

/** Shuffled anew for each round, so that every kind comes about equally often. */
function* shuffled(random) {
  for (;;) {
    const left = [...kinds];
    while (left.length > 0) yield left.splice(Math.floor(random() * left.length), 1)[0];
  }
}

async function noteEnds(world, history) {
  await history.record("refill", {}, async () => ({
    count: (await world.tenant.createMany(quota, { ...small, job: "refill" })).length,
  }));
  for (const client of [world.admin, world.tenant]) {
    await client.removeMany({ all: true });
    for (const { id, project, outcome, reason, endedAtMs } of await client.list({
      job: "soak",
      ended: true,
    })) {
      await history.record("final", { id, project, outcome, reason, endedAtMs }, async () => {
        const entries = [];
        for await (const entry of client.sandbox(id).trajectory()) entries.push(entry);
        const idsOf = (type) => entries.filter((it) => it.type === type).map((it) => it.command);
        return {
          commands: idsOf("command"),
          refused: idsOf("refused"),
          isCut: entries.some(({ type }) => type === "cut"),
          lastEntry: entries.at(-1).type,
        };
      });
    }
  }
  for (const edge of world.edges) {
    history.note("leftovers", {
      node: edge.node,
      left: world.boxesOn(edge),
    });
  }
}

function summaryOf(entries) {
  const of = (type) => entries.filter((it) => it.type === type);
  const tally = (type, field) =>
    of(type).reduce((counts, it) => ({ ...counts, [it[field]]: (counts[it[field]] ?? 0) + 1 }), {});
  return {
    seed: Number(flags.seed),
    faults: tally("fault", "kind"),
    outcomes: tally("final", "outcome"),
    requests: Object.fromEntries(["create", "step", "call"].map((it) => [it, of(it).length])),
    secondsToLoss: of("loss").map(({ fromMs, atMs }) => Math.round((atMs - fromMs) / 100) / 10),
    violations: checkHistory(entries, { lostAfterMs, quota }),
  };
}

mkdirSync(flags.out, { recursive: true });
const history = new History(join(flags.out, "history.jsonl"));
const world = new World(lostAfterMs);
let isInterrupted = false;
for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => (isInterrupted = true));
try {
  await world.start();
  const workload = new Workload(world, history, randomOf);
  const random = randomOf(-1);
  const [faults, order] = [new Faults({ world, history, workload, random }), shuffled(random)];
  try {
    for (let number = 1; number <= Number(flags.faults) && !isInterrupted; number++) {
      const kind = order.next().value;
      console.error(`${new Date().toISOString()} fault ${number}: ${kind}`);
      await faults.inject(kind);
    }
  } finally {
    await workload.stop();
  }
  await noteEnds(world, history);
  const summary = summaryOf(history.entries);
  console.log(JSON.stringify(summary, null, 2));
  process.exitCode = summary.violations.length === 0 ? 0 : 1;
} finally {
  for (const [name, log] of world.logs()) writeFileSync(join(flags.out, `${name}.log`), log);
  await world.stop();
}
