/** What only newer SDKs can ask for, and what happens when things go wrong. */
import { Sandbox } from "e2b";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, it, onTestFinished } from "vitest";
import { collect, failureOf } from "../live/rig.ts";
import { controlOf, envdOf } from "./rig.ts";

const slowly = { timeout: 20_000 };

export async function create(template = "busybox", options = {}) {
  const box = await Sandbox.create(template, options);
  onTestFinished(() => box.kill());
  return box;
}

export function featureCases(rig) {
  const connect = async (id) =>
    (await controlOf(rig.daemon.url, rig.daemon.apiKey)("POST", `/sandboxes/${id}/connect`, {}))
      .body;

  it("snapshots and forks a sandbox's files", async () => {
    const box = await create("busybox", { metadata: { run: "forked" } });
    await box.files.write("kept", "text");
    const { snapshotId } = await box.createSnapshot({ name: "step:1" });
    const listed = await Sandbox.listSnapshots({ sandboxId: box.sandboxId }).nextItems();
    expect(listed.map((it) => it.snapshotId)).toEqual([snapshotId]);
    const forks = await box.fork({ count: 2 });
    for (const copy of [await create(snapshotId), ...forks]) {
      expect((await copy.commands.run("cat kept")).stdout).toBe("text");
    }
    expect((await forks[1].getInfo()).metadata).toEqual({ run: "forked" });
    await Promise.all(forks.map((it) => it.kill()));
    expect(await Sandbox.deleteSnapshot(snapshotId)).toBe(true);
    expect((await rig.dsec.images.list()).filter((it) => /^(step|fork)/.test(it.name))).toEqual([]);
  });

  it("pauses at its timeout, and resumes at the next use if it was asked to", async () => {
    const box = await create("busybox", { lifecycle: { onTimeout: "pause", autoResume: true } });
    await box.setTimeout(0);
    await expect.poll(async () => (await box.getInfo()).state, slowly).toBe("paused");
    expect((await box.commands.run("echo awake")).stdout).toBe("awake\n");
    const { state, endAt } = await box.getInfo();
    expect([state, endAt > Date.now() + 200_000]).toEqual(["running", true]);
  });

  it("hides a pause that the platform has chosen", async () => {
    const box = await create("busybox", { metadata: { "dsec.job": "preempted" } });
    await rig.dsec.job("preempted").pause();
    expect((await rig.dsec.sandbox(box.sandboxId).inspect()).state).toBe("paused");
    expect([await box.isRunning(), (await box.commands.run("echo on")).stdout]).toEqual([
      true,
      "on\n",
    ]);
  });

  it("leaves a paused native sandbox its TTL", async () => {
    await using native = await rig.dsec.create({ image: "busybox", ttlMs: 86_400_000 });
    await native.pause();
    await Sandbox.connect(native.id);
    expect((await native.inspect()).expiresAtMs).toBeGreaterThan(Date.now() + 86_000_000);
  });

  it("tells a watcher what it can of a flood, and then that it has ended", async () => {
    const { sandboxId, commands } = await create();
    const envd = envdOf(rig.daemon.url, await connect(sandboxId));
    await commands.run("mkdir /tmp/flood");
    const { body } = await envd("/filesystem.Filesystem/CreateWatcher", { path: "/tmp/flood" });
    await commands.run("cd /tmp/flood; for i in $(seq 30000); do echo >> a; echo >> b; done");
    const read = async () => (await envd("/filesystem.Filesystem/GetWatcherEvents", body)).body;
    let [answer, told] = [await read(), 0];
    for (; answer.events?.length > 0; answer = await read()) told += answer.events.length;
    expect([told > 16_000, answer.message]).toEqual([true, expect.stringContaining("went unread")]);
  });

  it("serves signed URLs, and no others", async () => {
    const box = await create();
    const body = new FormData();
    body.append("file", "signed");
    await fetch(await box.uploadUrl("note", { user: "worker" }), { method: "POST", body });
    const url = await box.downloadUrl("/home/worker/note", { useSignatureExpiration: 60 });
    expect(await (await fetch(url)).text()).toBe("signed");
    const changed = [url.replace("note", "other"), url.replace(/expiration=\d/, "expiration=9")];
    const expired = await box.downloadUrl("/home/worker/note", { useSignatureExpiration: -9 });
    for (const wrong of [...changed, expired]) expect((await fetch(wrong)).status).toBe(401);
    expect((await fetch(url, { method: "POST", body })).status).toBe(401);
  });

  it("keeps a file's metadata until it is replaced", async () => {
    const { files } = await create();
    await files.write("/noted", "text", { metadata: { author: "model" }, gzip: true });
    expect(await files.getInfo("/noted")).toMatchObject({ size: 4, metadata: { author: "model" } });
    await files.write("/noted", "other");
    expect((await files.getInfo("/noted")).metadata).toBeUndefined();
  });

  it("uses sh in an image without bash", async () => {
    await rig.importBusybox("no-bash", { bash: false });
    expect((await (await create("no-bash")).commands.run("echo ran")).stdout).toBe("ran\n");
  });

  it("lets a command run on at full speed once its client has left", async () => {
    const box = await create();
    const text = "read go; yes | head -c 20000000; touch /through";
    const command = await box.commands.run(text, { background: true, stdin: true });
    await command.disconnect();
    await box.commands.sendStdin(command.pid, "\n");
    await expect.poll(() => box.files.exists("/through"), slowly).toBe(true);
  });

  it("gives no exit code to a command whose sandbox has ended", async () => {
    const box = await create();
    const command = await box.commands.run("sleep 60", { background: true });
    await rig.dsec.sandbox(box.sandboxId).remove();
    const error = await failureOf(command.wait());
    expect([error.exitCode, error.message]).toEqual([
      undefined,
      expect.stringContaining("stopped"),
    ]);
  });

  it("keeps timeouts, pauses, tokens and commands through a crash of the daemon", async () => {
    const [paused, box] = [await create(), await create("busybox", { timeoutMs: 4000 })];
    await Promise.all([box.setTimeout(600_000), paused.pause()]);
    const command = await box.commands.run("head -1", { background: true, stdin: true });
    await command.disconnect();
    const { endAt } = await box.getInfo();
    await rig.daemon.kill();
    await Promise.all([rig.daemon.start(), sleep(4000)]);
    expect([(await box.getInfo()).endAt, await paused.isRunning()]).toEqual([endAt, false]);
    const joined = await box.commands.connect(command.pid);
    await box.commands.sendStdin(command.pid, "again\n");
    expect((await joined.wait()).stdout).toBe("again\n");
  });

  it("leaves a trajectory that can be replayed", async () => {
    const box = await create();
    await box.files.write("/app/a", "text", { user: "worker" });
    await box.files.rename("/app/a", "/app/new/b");
    await box.commands.run("stat -c '%U %n' /app /app/*/*");
    const reports = await rig.dsec.replay(
      await collect(rig.dsec.sandbox(box.sandboxId).trajectory()),
    );
    expect(reports).toMatchObject([{ compared: 1, differences: [], skipped: [] }]);
  });
}
