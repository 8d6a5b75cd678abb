/** Verifiers, through the SDK, the CLI and a real daemon. */
import Docker from "dockerode";
import * as Effect from "effect/Effect";
import { spawnSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, it, onTestFinished } from "vitest";
import { sandboxOf } from "../../src/sdk/effect-sandbox.ts";
import { Dsec } from "../../src/sdk/index.ts";
import { describeLive } from "./machine.ts";
import { collect, drivers, failureOf, useRig } from "./rig.ts";
import { sh } from "./snapshots/tools.ts";
import { cheatTests, privilegedTest, runningVerifierOf } from "./verifier/cases.ts";
import { verifiersOf, verifierTests } from "./verifier/cases.ts";
import { fix, hidden, importFiles, importTask } from "./verifier/task.ts";

const { crun, qemu } = drivers;

describeLive("a verifier", ["crun", "dockerd", "nft", ...qemu.programs], () => {
  const set = [...crun.set, ...qemu.set, "node.drivers=[oci,docker,qemu]"];
  const rig = useRig({ backend: "oci", set });
  const on = (backend) =>
    Object.assign(Object.create(rig), { create: (options) => rig.create({ backend, ...options }) });
  beforeAll(() => importTask(rig.dsec));

  describe("on crun", () => {
    cheatTests(rig);
    verifierTests(rig, "SIGKILL");
  });
  describe("on Docker", () => {
    cheatTests(on("docker"), ["turns the tests' folder into a symlink"]);
    verifierTests(on("docker"), "SIGTERM");
    it("leaves no image in the Engine", async () => {
      const docker = new Docker({ socketPath: rig.engine.host.replace("unix://", "") });
      const names = (await docker.listImages({ all: true })).flatMap((it) => it.RepoTags);
      expect(names).toEqual([expect.stringMatching(/^dsec-layers:[0-9a-f]{64}$/)]);
    });
  });
  describe("on a microVM", () => privilegedTest(on("microvm")));

  it("stands on the sandbox's own layers, whatever their names mean by now", async () => {
    await importFiles(rig.dsec, "changing", { "opt/version": "1" });
    const box = await rig.create({ layers: ["changing"], user: "worker", cwd: "/home/worker" });
    await sh(box, "echo ' own' > file");
    await importFiles(rig.dsec, "changing", { "opt/version": "2" });
    await importFiles(rig.dsec, "in-home", { test: "" }, { at: "/home/worker/tests" });
    const command = "cat /opt/version file; id -un; touch built; ! touch tests/test 2>/dev/null";
    const verifying = sandboxOf(box).verify(command, { workspace: ".", layers: ["in-home"] });
    expect(await Effect.runPromise(verifying)).toMatchObject({
      exitCode: 0,
      stdout: "1 own\nworker\n",
    });
  });

  it("is joined by a repeat, which a change of the sandbox does not affect", async () => {
    const box = await rig.create({ layers: ["task"] });
    const command = "until [ -e /tmp/go ]; do usleep 20000; done; run-tests";
    const verify = () => box.verify(command, { ...hidden, key: "joined" });
    const first = verify();
    const verifier = await runningVerifierOf(rig, box);
    await sh(box, fix);
    const second = verify();
    await verifier.start("touch /tmp/go");
    const results = [await first, await second, await verify()];
    expect(results).toMatchObject(Array(3).fill({ sandbox: verifier.id, exitCode: 1 }));
  });

  it("pauses with its job, and has a trajectory of its own", async () => {
    const box = await rig.create({ layers: ["task"], job: "graded", secrets: { TOKEN: "unseen" } });
    const command = "until [ -e /tmp/go ]; do usleep 20000; done";
    const verifying = box.verify(command, hidden);
    const verifier = await runningVerifierOf(rig, box);
    const job = rig.dsec.job("graded");
    expect(await job.pause()).toMatchObject({ sandboxes: { running: 0, paused: 2 } });
    await job.resume();
    await verifier.start("touch /tmp/go");
    expect(await verifying).toMatchObject({ exitCode: 0, stalledMs: expect.any(Number) });
    const entries = await collect(verifier.trajectory());
    expect(entries.slice(0, 4)).toMatchObject([
      { type: "created", secrets: [], request: { job: "graded", layers: ["task", "tests"] } },
      { type: "command", request: { command } },
      ...[{ type: "paused" }, { type: "resumed" }],
    ]);
    expect(JSON.stringify(await collect(box.trajectory()))).not.toContain("/tmp/go");
    expect(JSON.stringify(await box.snapshot("no-secrets"))).not.toContain("unseen");
    await rig.dsec.images.remove("no-secrets");
  });

  it("ends at its timeout", async () => {
    const result = await rig.box.verify("sleep 100", { workspace: "/work", timeoutMs: 50 });
    expect(result).toMatchObject({ outcome: "timeout", platformFault: false });
  });

  it("refuses what it cannot do, by name, and leaves no sandbox", async () => {
    const box = await rig.create({ layers: ["task"] });
    const refusal = (options) => failureOf(box.verify("true", { ...hidden, ...options }));
    for (const [options, code, field] of [
      [{ workspace: "/" }, "invalid", "workspace"],
      [{ workspace: [] }, "invalid", "workspace"],
      [{ layers: ["absent"] }, "not-found", "layers[0]"],
      [{ user: "absent" }, "invalid", "user"],
      [{ privileged: true }, "invalid", "privileged"],
      [{ backend: "vm" }, "invalid", "backend"],
    ]) {
      expect(await refusal(options)).toMatchObject({ code, field, platformFault: false });
    }
    expect(await verifiersOf(rig, box)).toEqual([]);
    await box.remove();
    expect(await refusal()).toMatchObject({ code: "ended", outcome: "stopped" });
    const call = await rig.create({ backend: "fncall" });
    expect((await failureOf(call.verify("true", hidden))).message).toMatch(/fncall.*verifications/);
  });

  it("serves a rollout's key, for that rollout's sandboxes alone", async () => {
    const job = rig.dsec.job("hosted");
    onTestFinished(() => job.remove());
    await job.startRollout("own", "sleep 1000", { image: "busybox" });
    const worker = rig.dsec.sandbox((await job.rollouts())[0].worker);
    const apiKey = (await sh(worker, "echo $DSEC_API_KEY")).trim();
    const own = new Dsec({ url: rig.daemon.url, apiKey });
    onTestFinished(() => own.close());
    const box = await own.create({ image: "busybox", layers: ["task"] });
    await sh(box, fix);
    const request = { ...hidden, key: "shared" };
    const { exitCode, sandbox } = await box.verify("run-tests", request);
    expect(exitCode).toBe(0);
    expect(await own.sandbox(sandbox).inspect()).toMatchObject({ job: "hosted", rollout: "own" });
    await rig.box.verify("true", request);
    const theirs = own.sandbox(rig.box.id).verify("true", { ...request, key: "other" });
    expect(await failureOf(theirs)).toMatchObject({ code: "not-found" });
  });

  it("is not for another project's key", async () => {
    const apiKey = (await rig.dsec.keys.create("strangers")).secret;
    const other = new Dsec({ url: rig.daemon.url, apiKey });
    onTestFinished(() => other.close());
    const attempt = other.sandbox(rig.box.id).verify("true", { workspace: "/work" });
    expect(await failureOf(attempt)).toMatchObject({ code: "not-found" });
  });

  it("is run by dsec verify, which passes on its output and exit code", async () => {
    const box = await rig.create({ layers: ["task"] });
    await sh(box, `${fix}; echo 'exit 1' > conftest.sh`);
    const options = ["--workspace", "/work", "--layer", "tests", "--ignore", "conftest.sh"];
    const script = "run-tests; wget -qO /dev/null 198.18.0.1:7420/healthz && exit 7";
    const args = ["verify", box.id, ...options, "--service", "gateway", "--", "sh", "-c", script];
    const settings = { env: rig.daemon.env, encoding: "utf8" };
    expect(spawnSync(process.execPath, ["dist/cli/main.js", ...args], settings)).toMatchObject({
      ...{ status: 7, stdout: "passed\n" },
      stderr: 'dsec: dropped "/work/conftest.sh" (ignored)\n',
    });
  });

  it("leaves no image's name, and after their retention no tars", async () => {
    const images = await rig.dsec.images.list();
    const names = ["busybox", "changing", "in-home", "task", "tests"];
    expect(names).toEqual(expect.arrayContaining(images.map((it) => it.name)));
    const named = new Set(images.flatMap((it) => it.layers.map(({ digest }) => digest.slice(7))));
    const unnamed = () =>
      readdirSync(join(rig.daemon.folder, "layers/v1/sha256")).filter(
        (it) => !named.has(it.slice(0, 64)),
      );
    await rig.box.verify("true", { workspace: "/work", files: { "/work/test": "" } });
    expect(unnamed()).not.toEqual([]);
    await rig.daemon.kill("SIGTERM");
    await rig.daemon.start("retention.layers=200ms", "policy.queueTimeout=200ms");
    await expect.poll(unnamed, { timeout: 60_000 }).toEqual([]);
  });
});
