/** The TypeScript SDK's turn in `npm run bench:python`: the same work as rollouts.py. */
import { readFileSync } from "node:fs";
import { Dsec } from "../../src/sdk/index.ts";

const count = Number(process.argv[2]);
const options = { image: "bench", cpu: 0.1, memoryMiB: 32, diskMiB: 16 };
const actions = ["cd /task", "ls", "cat add.sh", "sed -i 's/-/+/' add.sh", "sh add.sh 1 1"];

const dsec = new Dsec();
let [arrivals, alive] = [0, 0];
let letAllGo = (): void => undefined;
const allAlive = new Promise<void>((resolve) => (letAllGo = resolve));

async function arrive(): Promise<void> {
  if (++arrivals < count) return;
  alive = (await dsec.list()).length;
  letAllGo();
}

async function rollout(): Promise<void> {
  await using box = await dsec.create(options).finally(arrive);
  await allAlive;
  await box.files.write("/task/add.sh", "echo $(($1 - $2))");
  const shell = box.shell();
  for (const action of actions) await shell.run(action, { timeoutMs: 120_000 });
  const test = await box.run('test "$(sh /task/add.sh 2 3)" = 5');
  if (test.exitCode !== 0) throw new Error(`no reward: ${test.outcome}`);
}

const [beganMs, cpuBefore] = [performance.now(), process.cpuUsage()];
const ends = await Promise.allSettled(Array.from({ length: count }, rollout));
const { user, system } = process.cpuUsage(cpuBefore);
console.log(
  JSON.stringify({
    wallS: (performance.now() - beganMs) / 1000,
    cpuS: (user + system) / 1e6,
    alive,
    errors: ends.flatMap((it) => (it.status === "rejected" ? [String(it.reason)] : [])),
    status: readFileSync("/proc/self/status", "utf8"),
  }),
);
