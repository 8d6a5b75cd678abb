import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { ownLabels } from "../../src/runtime/gateway/e2b/descriptions.ts";
import { describeLive } from "../live/machine.ts";
import { HarborRig } from "./harbor-rig.ts";

const examples = "examples/harbor";
const tasks = ["fix-spans", "sum-orders"];

/** Harbor exits with 0 even if every trial has failed. */
async function trialsOf(job, side) {
  const trials = await job.trials;
  for (const { task, environment, exception } of trials) {
    expect(exception, `${task} on ${side.name}`).toBeNull();
    expect(environment).toBe(side.name);
  }
  return trials;
}

function suite() {
  const rig = new HarborRig();
  const onDocker = {};
  let e2b;

  async function rewardsOn(side, agent) {
    const trials = await trialsOf(rig.startJob(side, "-p", examples, "-a", agent), side);
    expect(trials.map((it) => it.task).sort()).toEqual(tasks);
    const rewards = Object.fromEntries(trials.map((it) => [it.task, it.rewards]));
    console.log(`${agent} on ${side.name}: ${JSON.stringify(rewards)}`);
    return rewards;
  }

  beforeAll(async () => {
    await rig.start();
    const docker = await rig.startDocker();
    for (const agent of ["oracle", "nop"]) onDocker[agent] = await rewardsOn(docker, agent);
    e2b = await rig.startDsec();
  }, 1_800_000);
  afterAll(() => rig.stop());

  it("gives the oracle the same rewards as Docker, which are full", async () => {
    const rewards = await rewardsOn(e2b, "oracle");
    expect(rewards).toEqual(onDocker.oracle);
    for (const task of tasks) expect(rewards[task].reward).toBe(1);
    expect(await e2b.dsec("ls")).toEqual([]);
  });

  // After the oracle, so that anything it had left in a template would show.
  it("gives an idle agent the same rewards as Docker, which are lower", async () => {
    const rewards = await rewardsOn(e2b, "nop");
    expect(rewards).toEqual(onDocker.nop);
    for (const task of tasks) {
      expect(rewards[task].reward).toBeLessThan(onDocker.oracle[task].reward);
    }
  });

  it("builds once for two Harbors that each run four attempts at once", async () => {
    const [task, fresh] = ["sum-orders", await rig.startDsec()];
    const args = ["-p", `${examples}/${task}`, "-a", "oracle", "-k", "4", "-n", "4"];
    // Held until both are under way, or the later one might find the template finished.
    fresh.daemon.process.kill("SIGSTOP");
    const jobs = [rig.startJob(fresh, ...args), rig.startJob(fresh, ...args)];
    const ended = Promise.all(jobs.map((job) => trialsOf(job, fresh)));
    const haveBegun = () => jobs.every((job) => job.hasBegun());
    await Promise.race([ended, expect.poll(haveBegun, { timeout: 120_000 }).toBe(true)]).finally(
      () => fresh.daemon.process.kill("SIGCONT"),
    );

    const trials = (await ended).flat();
    expect(trials.map((it) => it.rewards)).toEqual(Array(8).fill(onDocker.oracle[task]));
    const asked = trials.flatMap((it) => /build started: .* build=(\S+)/.exec(it.log)?.[1] ?? []);
    expect(new Set(asked).size).toBe(2);
    const sandboxes = await fresh.dsec("ls", "--ended");
    const carriedOut = sandboxes.flatMap((it) => it.labels[ownLabels.build] ?? []);
    expect(carriedOut).toEqual([expect.toBeOneOf(asked)]);
    expect(await fresh.dsec("ls")).toEqual([]);
  });
}

const name = "Harbor through E2B's API";
const programs = ["crun", "dockerd", "docker", "micromamba", "ip", "nsenter", "unshare"];
if (process.env.DSEC_SLOW) describeLive(name, programs, suite);
else describe.skip(`${name} (needs DSEC_SLOW=1)`, () => it("runs", () => {}));
