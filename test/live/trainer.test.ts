/** The example trainer, killed while each of its rollouts is inside a step that must not run twice. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { pathToFileURL } from "node:url";
import { afterAll, beforeAll, expect, it, onTestFinished } from "vitest";
import { forEachAtOnce } from "../../src/sdk/at-once.ts";
import { folderWith, root } from "../cli/bin.ts";
import { networkPrograms } from "../network/rig.ts";
import { isSlow } from "../tiers.ts";
import { startDaemon } from "./daemon.ts";
import { describeLive, makeBusyboxRoot } from "./machine.ts";
import { collect } from "./rig.ts";

const many = isSlow ? 100 : 16;
const few = 6;
const styles = ["local", "hosted"];
const patiently = { timeout: 400_000, interval: 500 };
const slowly = { timeout: 900_000 };

/** In this image, a sandbox's first `sleep` lasts until the test ends it, and later ones no time. */
const gatedSleep = "#!/bin/sh\nif mkfifo /tmp/gate 2>/dev/null; then read line </tmp/gate; fi\n";
const openGate = "until [ -p /tmp/gate ]; do usleep 10000; done; echo >/tmp/gate";

const dropKeysOfCommands = `
  import { RemoteSandbox } from "${pathToFileURL(join(root, "dist/sdk/sandbox.js"))}";
  const { run } = RemoteSandbox.prototype;
  RemoteSandbox.prototype.run = function (command, { key, ...options }) {
    return run.call(this, command, options);
  };`;

const outcomeOf = ({ task, reward, events, transcript }) => ({ task, reward, events, transcript });

describeLive("the example trainer", ["crun", ...networkPrograms], () => {
  let daemon, dsec, undisturbed;

  function launch(job, style, count, { image = ["--image", "gated"], preload = [] } = {}) {
    const flags = ["--job", job, "--style", style, "--rollouts", `${count}`, "--lease-ms", "3000"];
    const args = [...preload, join(root, "examples/trainer/trainer.js"), ...flags, ...image];
    const child = spawn(process.execPath, args, { env: daemon.env });
    const ended = Promise.all([text(child.stdout), text(child.stderr), once(child, "close")]);
    return {
      async kill(signal = "SIGKILL") {
        child.kill(signal);
        return (await ended)[2];
      },
      /** So that a wait fails at once, and with the cause. */
      died: ended.then(([, err]) => new Error(`the trainer ended early:\n${err}`)),
      async results() {
        const [out, err, [code]] = await ended;
        expect(code, err).toBe(0);
        return out
          .trim()
          .split("\n")
          .map((it) => JSON.parse(it));
      },
    };
  }

  function start(job, ...rest) {
    const trainer = launch(job, ...rest);
    onTestFinished(() => trainer.kill().then(() => dsec.job(job).remove()));
    return trainer;
  }

  /** Gives their sandboxes, once all of them are seen inside their second step. */
  async function untilMidway(trainer, job, count) {
    const midway = new Set();
    const look = async () => {
      for (const { id, image, state } of await dsec.list({ job })) {
        if (image !== "gated" || state === "starting" || midway.has(id)) continue;
        const [, second] = await dsec.sandbox(id).commands();
        if (second?.end !== null) break;
        midway.add(id);
      }
      return midway.size;
    };
    const failure = await Promise.race([expect.poll(look, patiently).toBe(count), trainer.died]);
    if (failure instanceof Error) throw failure;
    return [...midway].map((id) => dsec.sandbox(id));
  }

  const untilJob = (job, state, sandboxes) =>
    expect.poll(() => dsec.job(job).inspect(), patiently).toMatchObject({ state, sandboxes });

  const openGates = (boxes) =>
    forEachAtOnce(boxes, 8, (box) => box.start(openGate, { key: "gate" }));

  async function restart(job, style, boxes, options) {
    const trainer = start(job, style, boxes.length, options);
    await untilJob(job, "running", { paused: 0 });
    await openGates(boxes);
    return trainer.results();
  }

  async function expectEachStepOnce(results, boxes) {
    expect(results.map(outcomeOf)).toEqual(undisturbed.slice(0, boxes.length));
    expect(results.map((it) => it.sandbox).sort()).toEqual(boxes.map((it) => it.id).sort());
    for (const { sandbox, transcript } of results) {
      const entries = await collect(dsec.sandbox(sandbox).trajectory());
      const ofType = (type) => entries.filter((it) => it.type === type && it.command !== "gate");
      const actions = ofType("command").map((it) => it.request.command);
      expect(actions.filter((it) => it.includes(">>"))).toEqual(transcript.map((it) => it.action));
      expect(ofType("write-file")).toHaveLength(1);
      // The pause came between the second step's start and its end.
      const [begun, ended] = [ofType("command")[1].step, ofType("result")[1].step];
      expect(ofType("paused").some(({ step }) => begun < step && step < ended)).toBe(true);
    }
  }

  beforeAll(async () => {
    daemon = await startDaemon({ set: ["node.ociRuntime=crun"] });
    dsec = daemon.client;
    const folder = join(daemon.folder, "gated");
    mkdirSync(folder);
    makeBusyboxRoot(folder);
    rmSync(join(folder, "bin/sleep"));
    writeFileSync(join(folder, "bin/sleep"), gatedSleep, { mode: 0o755 });
    await dsec.images.import("gated", folder);
    undisturbed = (await launch("calm", "local", many, { image: [] }).results()).map(outcomeOf);
  }, slowly.timeout);

  afterAll(() => daemon?.stop(), slowly.timeout);

  it("rewards a solved task, and penalises an event", () => {
    expect(undisturbed).toHaveLength(many);
    expect(undisturbed[0].transcript.at(-1).observation).toBe("0\n1\n24\n25\n");
    expect(undisturbed.slice(0, few).map((it) => it.reward)).toEqual([1, 1, 1, 0, 1, 0.75]);
    expect(undisturbed[5].events).toEqual(["output-flood"]);
  });

  /** Gives what then starts it again, and checks the results. */
  async function killMidway(style, count) {
    const job = `${style}-${count}`;
    const trainer = start(job, style, count);
    const boxes = await untilMidway(trainer, job, count);
    expect(await trainer.kill()).toEqual([null, "SIGKILL"]);
    return async () => {
      await untilJob(job, "lapsed", { running: 0, paused: style === "hosted" ? 2 * count : count });
      await expectEachStepOnce(await restart(job, style, boxes), boxes);
      expect(await dsec.list({ job })).toEqual([]);
    };
  }

  it.each(styles)(
    `gets the same results after SIGKILL amid ${many} %s rollouts`,
    slowly,
    async (style) => {
      const goOn = await killMidway(style, many);
      await goOn();
    },
  );

  it("gets them in both styles if the daemon is killed too", slowly, async () => {
    const killed = await Promise.all(styles.map((style) => killMidway(style, few)));
    await daemon.kill();
    await daemon.start();
    await Promise.all(killed.map((goOn) => goOn()));
  });

  it("gets other results if its commands have no keys", slowly, async () => {
    const script = join(folderWith({ "keyless.mjs": dropKeysOfCommands }), "keyless.mjs");
    const options = { preload: ["--import", script] };
    const trainer = start("keyless", "local", 2, options);
    await untilMidway(trainer, "keyless", 2);
    await trainer.kill();
    const [first, second] = await start("keyless", "local", 2, options).results();
    expect(first.transcript[0].observation).toBe("0\n1\n24\n1\n");
    expect(outcomeOf(first)).not.toEqual(undisturbed[0]);
    expect(outcomeOf(second)).not.toEqual(undisturbed[1]);
  });

  it("pauses its job on SIGTERM, and goes on later", slowly, async () => {
    const trainer = start("polite", "local", 2);
    const boxes = await untilMidway(trainer, "polite", 2);
    expect(await trainer.kill("SIGTERM")).toEqual([143, null]);
    expect((await dsec.job("polite").inspect()).sandboxes).toEqual({ running: 0, paused: 2 });
    await expectEachStepOnce(await restart("polite", "local", boxes), boxes);
  });

  it.each(styles)("runs a %s episode again if it lost its sandbox", slowly, async (style) => {
    const job = `robbed-${style}`;
    const trainer = start(job, style, 1);
    await (await untilMidway(trainer, job, 1))[0].remove();
    await openGates(await untilMidway(trainer, job, 1));
    expect(await trainer.results()).toMatchObject([{ ...undisturbed[0], attempt: 2 }]);
  });
});
