import * as Effect from "effect/Effect";
import * as Fiber from "effect/Fiber";
import * as Stream from "effect/Stream";
import { expect, it, vi } from "vitest";
import { Dsec } from "../../src/sdk/effect.ts";
import { describeLive } from "../live/machine.ts";
import { isRunning, useDaemon } from "./live.ts";

describeLive("the Effect client", ["runc", "nft"], () => {
  const live = useDaemon();
  const image = "busybox";

  /** `body` is a generator that gets the service, and the suite's sandbox. */
  function run(body) {
    const { url, apiKey } = live.daemon;
    return Effect.flatMap(Dsec, (dsec) =>
      Effect.gen(() => body(dsec, dsec.sandbox(live.box.id))),
    ).pipe(Effect.scoped, Effect.provide(Dsec.layer({ url, apiKey })), Effect.runPromise);
  }
  const started = (line) =>
    Effect.promise(() => vi.waitUntil(() => isRunning(live.box, line), 10_000));

  it("has every member of the Promise client", () =>
    run(function* (dsec, box) {
      const plain = live.daemon.client;
      const membersOf = (it) =>
        [...Object.keys(it), ...Object.getOwnPropertyNames(Object.getPrototypeOf(it))]
          .filter((name) => !(name in {}) && !["close", "info", "isFolder", "poll"].includes(name))
          .sort();
      const pairs = [
        [dsec, plain],
        [dsec.nodes, plain.nodes],
        [dsec.images, plain.images],
        [dsec.keys, plain.keys],
        [dsec.projects, plain.projects],
        [dsec.joinTokens, plain.joinTokens],
        [dsec.policy, plain.policy],
        [box, live.box],
        [box.files, live.box.files],
        [box.screen, live.box.screen],
        [box.shell("a"), live.box.shell("a")],
        [box.command("a"), live.box.command("a")],
        [dsec.job("a"), plain.job("a")],
      ];
      for (const [face, original] of pairs) expect(membersOf(face)).toEqual(membersOf(original));
      const ofRollout = membersOf(plain.job("a").rollout("a")).filter((it) => it !== "start");
      expect(membersOf(dsec.job("a").rollout("a"))).toEqual(ofRollout);
      expect((yield* box.inspect()).state).toBe("running");
    }));

  it("removes sandboxes at the end of their scope", async () => {
    await run(function* (dsec) {
      const one = yield* dsec.create({ image, job: "scoped" });
      yield* dsec.createMany(2, { image, job: "scoped" });
      expect((yield* one.run(["echo", one.info.job])).stdout).toBe("scoped\n");
      expect(yield* dsec.list({ job: "scoped" })).toHaveLength(3);
    });
    expect(await live.daemon.client.list({ job: "scoped" })).toEqual([]);
  });

  it("leaves nothing of an interrupted create", async () => {
    await run(function* (dsec) {
      const fiber = yield* Effect.fork(dsec.createMany(3, { image, job: "cut" }));
      yield* Effect.sleep(1);
      yield* Fiber.interrupt(fiber);
    });
    const all = await live.daemon.client.list({ job: "cut", ended: true });
    expect(all.map((it) => it.state)).toEqual(["ended", "ended", "ended"]);
  });

  it("fails with a tagged error", () =>
    run(function* (dsec) {
      const error = yield* dsec
        .create({ image, memory: 1 })
        .pipe(Effect.catchTag("DsecError", Effect.succeed));
      expect(error).toMatchObject({ code: "invalid", field: "memory", platformFault: false });
    }));

  it("kills a command before its interruption ends, or its scope", async () => {
    await run(function* (_, box) {
      const fiber = yield* Effect.fork(box.run(["sleep", "91"]));
      yield* started("sleep 91");
      yield* Fiber.interrupt(fiber);
      expect((yield* box.commands()).filter((it) => it.end === null)).toEqual([]);
      yield* box.start(["sleep", "92"]);
      yield* started("sleep 92");
    });
    expect(await isRunning(live.box, "sleep 92")).toBe(false);
  });

  it("streams output, and can leave a quiet stream", () =>
    run(function* (_, box) {
      const command = yield* box.start("cat", { openStdin: true, lossless: true });
      const texts = command.output().pipe(Stream.map((it) => it.text));
      yield* command.write("é");
      expect(yield* texts.pipe(Stream.interruptAfter(1000), Stream.mkString)).toBe("é");
      yield* command.write("b");
      yield* command.closeStdin();
      expect(yield* Stream.mkString(texts)).toBe("éb");
      expect((yield* command.wait()).exitCode).toBe(0);
    }));

  it("writes a Stream to a file, and keeps the file if the Stream fails", () =>
    run(function* (_, { files }) {
      yield* files.write("/tmp/f", Stream.make("a", Buffer.from("b")));
      const failing = Stream.concat(Stream.make("c"), Stream.fail("mine"));
      expect(yield* Effect.flip(files.write("/tmp/f", failing))).toBe("mine");
      expect(yield* files.readStream("/tmp/f").pipe(Stream.decodeText(), Stream.mkString)).toBe(
        "ab",
      );
    }));

  it("hosts a rollout, verifies, and streams a job's trajectories", () =>
    run(function* (dsec) {
      const job = dsec.job("hosting");
      const rollout = yield* job.startRollout("one", "cat", { image, stdin: "task" });
      expect((yield* rollout.wait()).stdout).toBe("task");
      const box = yield* dsec.create({ image, job: job.name });
      yield* box.run("echo 42 >/answer; seq 99", { maxOutputBytes: 8 });
      expect(yield* box.events()).toMatchObject([{ event: "output-flood" }]);
      expect((yield* job.pause()).sandboxes).toEqual({ running: 0, paused: 1 });
      expect((yield* box.verify("cat /answer", { workspace: "/answer" })).stdout).toBe("42\n");
      const results = job.trajectories().pipe(Stream.filter((it) => it.type === "result"));
      expect(yield* Stream.runCount(results)).toBe(3);
      expect((yield* job.remove()).state).toBe("removed");
    }));

  it("leaves its sandboxes and commands to the trainer that takes its lease", async () => {
    const { client } = live.daemon;
    const training = run(function* (dsec) {
      const { lost } = yield* dsec.job("taken").lease({ leaseMs: 400 });
      const box = yield* dsec.create({ image, job: "taken" });
      yield* box.start("sleep 93");
      yield* Effect.fork(Effect.promise(() => client.job("taken").lease()));
      return yield* Effect.flip(Effect.raceFirst(box.run("sleep 94"), lost));
    });
    expect(await training).toMatchObject({ code: "conflict", field: "holder" });
    const [{ id }] = await client.list({ job: "taken" });
    expect((await client.sandbox(id).commands()).map((it) => it.end)).toEqual([null, null]);
    await client.job("taken").remove();
  });

  it("calls a function", () =>
    run(function* (dsec) {
      const result = yield* dsec.call({ image, argv: ["cat"], stdin: "x" });
      expect(result).toMatchObject({ stdout: "x", exitCode: 0 });
    }));
});
