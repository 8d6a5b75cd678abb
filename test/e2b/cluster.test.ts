import { Sandbox, Template } from "e2b";
import { beforeAll, expect, it } from "vitest";
import { openPostgres } from "../../src/runtime/store/postgres.ts";
import { apiKey } from "../cluster/member.ts";
import { describeCluster } from "../cluster/rig.ts";
import { failureOf } from "../live/rig.ts";
import { heldRecipe, statusOf } from "./build-cases.ts";
import { pointAt } from "./rig.ts";

const slowly = { timeout: 30_000 };
const size = { cpuCount: 1, memoryMB: 128 };
const set = ["cluster.lostAfter=4s", "e2b.buildDisk=256MiB"];

describeCluster("the E2B API of two gateways", { edges: 1, set }, (cluster) => {
  // The first controls, and the second serves commands and files.
  const second = () => ({ apiUrl: cluster.gateways[1].url });
  beforeAll(() => {
    pointAt(cluster.gateways[0].url, apiKey);
    process.env.E2B_SANDBOX_URL = cluster.gateways[1].url;
  });

  it("merges builds that came to different gateways", async () => {
    const { recipe, release } = heldRecipe(cluster.client);
    const builds = await Promise.all([
      Template.buildInBackground(recipe(), "here", size),
      Template.buildInBackground(recipe(), "there", { ...size, ...second() }),
    ]);
    await release();
    for (const build of builds) await expect.poll(() => statusOf(build), slowly).toBe("ready");
    const [here, there] = await Promise.all(["here", "there"].map((it) => Sandbox.create(it)));
    expect(await here.files.read("id")).toBe(await there.files.read("id"));
    expect(await Template.getTags("there")).toMatchObject([{ buildId: builds[1].buildId }]);
  });

  it("carries a command through a restart of its edge", async () => {
    const { commands } = await Sandbox.create("busybox");
    const command = await commands.run("echo before; head -1", { background: true, stdin: true });
    await cluster.edges[0].kill("SIGTERM");
    const [[listed]] = await Promise.all([commands.list(), cluster.edges[0].start()]);
    expect(listed).toMatchObject({ pid: command.pid, args: ["-l", "-c", "echo before; head -1"] });
    await commands.sendStdin(command.pid, "after\n");
    expect((await command.wait()).stdout).toBe("before\nafter\n");
  });

  it("fails a build whose gateway has died, and lets the next one start afresh", async () => {
    const { recipe, sandboxes, release } = heldRecipe(cluster.client);
    const orphan = await Template.buildInBackground(recipe(), "orphan", { ...size, ...second() });
    await expect.poll(async () => (await sandboxes())[0]?.state, slowly).toBe("running");
    await cluster.gateways[1].kill();
    const [left] = await sandboxes();
    expect(left.expiresAtMs).toBeLessThan(Date.now() + 120_000);
    await cluster.client.sandbox(left.id).remove();
    // In place of the wait.
    const sql = openPostgres(cluster.postgres.url);
    await sql
      .updateTable("e2b_builds")
      .set({ changed_at_ms: Date.now() - 60_000 })
      .execute();
    await sql.destroy();
    const again = await Template.buildInBackground(recipe(), "orphan", size);
    await release();
    await expect.poll(() => statusOf(again), slowly).toBe("ready");
    const { status, reason } = await Template.getBuildStatus(orphan);
    expect([status, reason.message]).toEqual(["error", expect.stringContaining("has stopped")]);
  });

  it("tells of a lost node as the platform's fault, and not as an exit code", async () => {
    const box = await Sandbox.create("busybox", { sandboxUrl: cluster.gateways[0].url });
    const command = await box.commands.run("sleep 600", { background: true, timeoutMs: 0 });
    await cluster.edges[0].kill();
    const error = await failureOf(command.wait());
    expect(error.exitCode).toBeUndefined();
    expect(error.message).toMatch(/the platform failed the command .*\(lost\)/);
    for (const later of [
      () => box.commands.run("true"),
      () => box.files.read("/a"),
      () => box.files.list("/"),
    ]) {
      const { name, message } = await failureOf(later());
      expect(`${name} ${message}`).toMatch(/^SandboxError .*the platform failed .*\(lost/);
    }
  });
});
