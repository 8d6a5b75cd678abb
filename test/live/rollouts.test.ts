import { expect, it, onTestFinished } from "vitest";
import { Dsec } from "../../src/sdk/index.ts";
import { describeLive } from "./machine.ts";
import { collect, drivers, failureOf, useRig } from "./rig.ts";

const patiently = { timeout: 30_000, interval: 50 };
const untilReleased = "until [ -e /released ]; do sleep 0.1; done";

describeLive("a hosted rollout", ["crun", "nft"], () => {
  const rig = useRig(drivers.crun);
  const image = "busybox";

  function jobNamed(name) {
    const job = rig.dsec.job(name);
    onTestFinished(() => job.remove());
    return job;
  }

  /** A worker that waits, and a client with its key, through which the test acts for it. */
  async function startWaiting(job, name) {
    const rollout = await job.startRollout(name, `${untilReleased}; echo done`, { image });
    const { worker: id } = (await job.rollouts()).find((it) => it.name === name);
    const worker = rig.dsec.sandbox(id);
    const apiKey = (await worker.run("echo $DSEC_API_KEY")).stdout.trim();
    const own = new Dsec({ url: rig.daemon.url, apiKey });
    onTestFinished(() => own.close());
    return { rollout, worker, own, apiKey, release: () => worker.files.write("/released", "") };
  }

  it("makes its sandboxes from within its worker, and leaves a result and trajectories", async () => {
    const job = jobNamed("hosted");
    const script = `
      post() { wget -qO- --header "Authorization: Bearer $DSEC_API_KEY" --post-data "$2" $DSEC_URL/v1/$1; }
      id=$(post sandboxes '{"image":"busybox"}' | cut -d'"' -f6)
      post sandboxes/$id/commands '{"command":"echo inside"}' >/dev/null
      echo $DSEC_JOB $DSEC_ROLLOUT $(cat) $id`;
    const start = () => job.startRollout("first", script, { image, stdin: "task" });
    const [rollout] = await Promise.all([start(), start()]);
    const result = await rollout.wait();
    expect(result).toMatchObject({
      exitCode: 0,
      stdout: `hosted first task ${result.sandboxes[0]}\n`,
    });
    expect(await rig.dsec.list({ job: "hosted" })).toEqual([]);

    expect((await (await start()).wait()).stdout).toBe(result.stdout);
    expect(await failureOf(job.startRollout("first", "true", { image }))).toMatchObject({
      code: "conflict",
    });
    const entries = await collect(job.trajectories());
    const commands = entries.filter(({ type }) => type === "command");
    expect(commands.map((it) => it.sandbox)).toEqual([result.id, ...result.sandboxes]);
    expect(JSON.stringify(entries)).not.toContain("dsec_");
  });

  it("has a key that reaches its own sandboxes and nothing else, on any route, until it ends", async () => {
    const job = jobNamed("scoped");
    const [one, two] = [await startWaiting(job, "one"), await startWaiting(job, "two")];
    const [own, theirs] = await Promise.all(
      [one, two].map((it) => it.own.create({ image, key: "same" })),
    );
    const trainers = await rig.create({ job: "scoped", key: "same" });
    expect(new Set([own.id, theirs.id, trainers.id]).size).toBe(3);
    expect(own.info).toMatchObject({ job: "scoped", rollout: "one", network: null });
    expect((await one.own.list({ ended: true })).map(({ id }) => id)).toEqual([own.id]);

    const { paths } = await (await fetch(`${rig.daemon.url}/openapi.json`)).json();
    const bodies = {
      run: { command: "true" },
      resize: { cols: 1, rows: 1 },
      snapshot: { name: "taken" },
      verify: { command: "true", workspace: ["/work"] },
      send: { actions: [{ type: "click" }] },
      setNetwork: {},
      setTtl: { ttlMs: 1 },
      change: { action: "remove", path: "/x" },
    };
    const digest = (await rig.dsec.images.inspect(image)).layers[0].digest;
    const values = {
      command: "rollout",
      name: image,
      digest,
      port: 80,
      path: "x",
      job: "scoped",
      rollout: "one",
    };
    const open = [
      "/v1/sandboxes",
      "/v1/calls",
      "/healthz",
      "/v1/keys/self",
      "/v1/explanations",
      "/v1/history",
    ];
    for (const [template, methods] of Object.entries(paths).filter(([it]) => !open.includes(it))) {
      for (const [method, { operationId = "" }] of Object.entries(methods)) {
        for (const id of [theirs.id, trainers.id, one.worker.id]) {
          const path = template.replace(/\{(\w+)\}/g, (_, name) =>
            encodeURIComponent({ ...values, id }[name]),
          );
          const { status } = await fetch(
            rig.daemon.url + path + (/^files\.(?!change)/.test(operationId) ? "?path=/x" : ""),
            {
              method: method.toUpperCase(),
              headers: { authorization: `Bearer ${one.apiKey}` },
              body: JSON.stringify(bodies[operationId.split(".")[1]]),
            },
          );
          const isHidden =
            /^\/v1\/(sandboxes|creates|explanations)/.test(template) ||
            operationId === "images.remove";
          expect(status, `${method} ${path}`).toBe(isHidden ? 404 : 403);
        }
      }
    }
    expect(await failureOf(one.own.create({ image, job: "another" }))).toMatchObject({
      code: "forbidden",
    });
    await Promise.all([theirs.remove(), trainers.remove()]);
    expect(await one.own.removeMany({ all: true })).toEqual([own.id]);
    const headers = { authorization: `Bearer ${one.apiKey}` };
    const history = await (await fetch(`${rig.daemon.url}/v1/history`, { headers })).json();
    expect(history.sandboxes).toHaveLength(1);
    expect(await rig.dsec.keys.list()).toHaveLength(1);

    await two.release();
    expect(await two.rollout.wait()).toMatchObject({ stdout: "done\n", sandboxes: [theirs.id] });
    expect((await theirs.inspect().catch((error) => error)).code).toBe("unauthorized");
    expect((await rig.dsec.sandbox(theirs.id).inspect()).outcome).toBe("stopped");
  });

  it("can snapshot and fork, but replaces no image and starts from no other rollout's", async () => {
    const job = jobNamed("forking");
    const [one, two] = [await startWaiting(job, "one"), await startWaiting(job, "two")];
    const box = await one.own.create({ image });
    await box.run("echo marked >/mark");
    const [fork] = await box.fork(1);
    const { name } = await box.snapshot(image);
    const boxes = [fork, await one.own.create({ image }), await rig.create({ image: name })];
    boxes.push(await two.own.create({ image }), await rig.create());
    const marks = await Promise.all(boxes.map(async (it) => (await it.run("cat /mark")).exitCode));
    expect(marks).toEqual([0, 0, 0, 1, 1]);
    expect(await failureOf(two.own.create({ image: name }))).toMatchObject({ code: "not-found" });
    expect((await rig.dsec.images.list()).map((it) => it.name)).toEqual([image, name]);
  });

  it("stays paused while a trainer waits for it, and goes on after kill -9 and a resume", async () => {
    const job = jobNamed("preempted");
    const { rollout, worker, own, release } = await startWaiting(job, "one");
    const box = await own.create({ image });
    const waiting = rollout.wait();
    expect((await job.pause()).sandboxes).toEqual({ running: 0, paused: 2 });
    await rig.daemon.kill();
    await rig.daemon.start();
    expect(await job.rollouts()).toMatchObject([
      { name: "one", state: "running", worker: worker.id },
    ]);
    expect(await job.inspect()).toMatchObject({ state: "paused", sandboxes: { paused: 2 } });
    await job.resume();
    expect((await box.run("echo still")).stdout).toBe("still\n");
    await release();
    expect(await waiting).toMatchObject({ stdout: "done\n", stalledMs: expect.any(Number) });
  });

  it("is paused if it starts only after its trainer's lease has lapsed", async () => {
    const job = jobNamed("orphaned");
    (await job.lease({ leaseMs: 100 })).release();
    await expect.poll(() => job.inspect(), patiently).toMatchObject({ state: "lapsed" });
    await job.startRollout("late", "sleep 1000", { image });
    await expect.poll(() => job.inspect(), patiently).toMatchObject({ sandboxes: { paused: 1 } });
  });

  it("ends as stopped when it is cancelled or its job is removed", async () => {
    const job = jobNamed("cancelled");
    const [one, two] = [await startWaiting(job, "one"), await startWaiting(job, "two")];
    await one.own.create({ image });
    await one.rollout.cancel();
    expect((await rig.dsec.list({ job: job.name })).map(({ id }) => id)).toEqual([two.worker.id]);
    await job.remove();
    expect((await job.rollouts()).map(({ end }) => end.outcome)).toEqual(["stopped", "stopped"]);
  });

  it("leaves nothing, and frees its name, when it cannot start", async () => {
    const job = jobNamed("refused");
    for (const [options, field] of [
      [{ image: "absent" }, "image"],
      [{ image, user: "nobody-here" }, "user"],
      [{ image, job: "other" }, "job"],
    ]) {
      expect(await failureOf(job.startRollout("one", "true", options))).toMatchObject({ field });
    }
    expect([await job.rollouts(), await rig.dsec.list({ job: job.name })]).toEqual([[], []]);
    expect((await (await job.startRollout("one", "exit 3", { image })).wait()).exitCode).toBe(3);
    expect(rig.daemon.log).not.toMatch(/warning/i);
  });

  it("runs each once when the daemon is killed amid their starts", async () => {
    const job = jobNamed("crashing");
    const names = Array.from({ length: 12 }, (_, at) => `r${at}`);
    const results = Promise.all(
      names.map(async (name) =>
        (await job.startRollout(name, "echo $DSEC_ROLLOUT", { image })).wait(),
      ),
    );
    const countStarted = async () =>
      (await job.rollouts()).filter((it) => it.worker !== null).length;
    await expect.poll(countStarted, { ...patiently, interval: 5 }).toBeGreaterThan(0);
    await rig.daemon.kill();
    await rig.daemon.start();
    expect((await results).map(({ stdout }) => stdout.trim())).toEqual(names);
    const entries = await collect(job.trajectories());
    expect(entries.filter(({ type }) => type === "result")).toHaveLength(names.length);
    expect(await rig.dsec.list({ job: job.name })).toEqual([]);
  });
});
