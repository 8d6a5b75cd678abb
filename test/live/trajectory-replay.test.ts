import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import * as Effect from "effect/Effect";
import { expect, it, onTestFinished } from "vitest";
import { Dsec } from "../../src/sdk/effect.ts";
import { bin, folderWith } from "../cli/bin.ts";
import { describeLive } from "./machine.ts";
import { collect, drivers, failureOf, readUntil, useRig } from "./rig.ts";

const typesOf = (entries) => entries.map(({ type }) => type);
const reasonsOf = ({ skipped }) => skipped.map(({ reason }) => reason);

describeLive("a replay", ["crun"], () => {
  const rig = useRig(drivers.crun);
  const living = async () => (await rig.dsec.list({ labels: { "dsec/replays": true } })).length;

  async function record(act, options) {
    const box = await rig.create(options);
    await act(box);
    await box.remove();
    return collect(box.trajectory());
  }

  async function replayKept(entries, options) {
    const [report] = await rig.dsec.replay(entries, { keep: true, ...options });
    const box = rig.dsec.sandbox(report.sandbox);
    onTestFinished(() => box.remove());
    return [report, box];
  }

  async function cli(args, stdin = "") {
    const child = spawn(process.execPath, [bin, "trajectory", ...args], { env: rig.daemon.env });
    child.stdin.end(stdin);
    const [out, err, [code]] = await Promise.all([
      text(child.stdout),
      text(child.stderr),
      once(child, "close"),
    ]);
    return { code, out, err };
  }

  it("does all kinds of steps again, after the sandbox is gone", async () => {
    const act = async (box) => {
      await box.files.write("/tmp/a b", Buffer.from([0, 255]), { mode: 0o640, user: "worker" });
      await box.files.upload(folderWith({ "sub/file": "packed" }), "/folder");
      await box.run("stat -c '%a %U' '/tmp/a b'; od '/tmp/a b'; cat /folder/sub/file; echo $A $S");
      await box.shell("one").run("cd /folder; n=1");
      await box.shell("one").run("pwd; echo $((n + 1)) >&2; (exit 3)");
      const reader = await box.start("until cat /late 2>/dev/null; do sleep 0.02; done");
      await box.run("echo met >/late.new; mv /late.new /late");
      await reader.wait();
      const cat = await box.start(["cat"], { openStdin: true });
      await cat.write("typed");
      await cat.closeStdin();
      await cat.wait();
      const terminal = await box.start("read line; stty size", { pty: { cols: 80, rows: 24 } });
      await terminal.resize({ cols: 99, rows: 33 });
      await terminal.write("\n");
      expect((await terminal.wait()).stdout).toContain("33 99");
      await box.run(["sleep", "60"], { timeoutMs: 50 });
      await failureOf(box.run("true", { cwd: "/absent", key: "bad" }));
      await failureOf(box.fetch(81));
      await box.pause();
      await box.run(["cat"], { stdin: "inline" });
    };
    const secrets = { S: "hush" };
    const entries = await record(act, { env: { A: "plain" }, secrets, job: "old", memoryMiB: 99 });
    const missing = await failureOf(rig.dsec.replay(entries));
    expect(missing.message).toMatch(/^secrets: give S: /);

    const [report, box] = await replayKept(entries, { secrets });
    expect(report).toMatchObject({ differences: [], compared: 9, imageChanged: false });
    expect(reasonsOf(report)[0]).toBe("the command bad was refused");
    expect(await box.inspect()).toMatchObject({ memoryMiB: 99, job: "" });
  });

  it("leaves a running command the time that it had before a signal", async () => {
    const entries = await record(async (box) => {
      const slow = await box.start("sleep 0.3; echo ready; exec sleep 60");
      await readUntil(slow, /ready/);
      await new Promise((resolve) => setTimeout(resolve, 1500));
      await slow.kill("SIGTERM");
      await slow.wait();
    });
    expect(await rig.dsec.replay(entries)).toMatchObject([{ compared: 1, differences: [] }]);
    expect(await living()).toBe(0);
  });

  it("reports what differs and a changed image, and kills a command that does not end", async () => {
    const entries = await record(
      async (box) => {
        await box.run("seq 100; echo $A; test $A = old", { key: "print" });
        await box.run("test $A = old || sleep 600", { key: "hang" });
        await box.run("test $A = old || mkdir /target");
        await box.files.write("/target", "text");
      },
      { env: { A: "old" } },
    );
    const extra = folderWith({ file: "" });
    await rig.dsec.images.import("extra", extra, { at: "/extra" });
    const create = { env: { A: "new" }, layers: ["extra"] };
    const [report] = await rig.dsec.replay(entries, { create, patienceMs: 2000 });
    expect(report).toMatchObject({ imageChanged: true, differenceCount: 4 });
    expect(report.differences).toMatchObject([
      { step: 2, command: "print", field: "exitCode", recorded: "0", replayed: "1" },
      { field: "stdout", recorded: expect.stringMatching(/^\.\.\..*100\nold\n$/s) },
      { command: "hang", field: "outcome", replayed: "still running" },
      { step: 7, command: null, field: "request" },
    ]);
  });

  it("does not wait for a command that its sandbox's end cut short, or that still runs", async () => {
    let live;
    const ended = await record(async (box) => {
      const deaf = await box.start(["sleep", "600"], { key: "long", openStdin: true });
      deaf.write(Buffer.alloc(2 ** 20)).catch(() => {});
      const read = async () => typesOf((live = await collect(box.trajectory())));
      await expect.poll(read, { timeout: 30_000 }).toContain("stdin");
    });
    expect(reasonsOf((await rig.dsec.replay(ended))[0])).toEqual([
      "the command long was cut short (stopped)",
    ]);
    expect(reasonsOf((await rig.dsec.replay(live))[0])).toEqual([
      expect.stringContaining("long has no result"),
    ]);
  });

  it("stops at a step to branch from there, even before content that was not kept", async () => {
    const entries = await record(async (box) => {
      await box.run("echo one >>/log");
      await box.files.write("/log", "replaced");
    });
    entries[3].base64 = null;
    const refusal = await failureOf(rig.dsec.replay(entries));
    expect(refusal.message).toMatch(/^entry 4: .*too large to keep.*up to step 2$/);
    const [report, box] = await replayKept(entries, { untilStep: 2 });
    expect([report.lastStep, await box.files.readText("/log")]).toEqual([2, "one\n"]);
  });

  it("names what a later release added, and goes on", async () => {
    const [created, command, ...rest] = await record((box) => box.run("echo hi"));
    const entries = [
      { ...created, note: "harmless" },
      { ...created, type: "teleport" },
      { ...created, type: "event", event: "novel" },
      { ...command, request: { ...command.request, nice: 5 } },
      ...rest,
    ].map((it, step) => ({ ...it, step }));
    const [report] = await rig.dsec.replay(entries);
    expect(report).toMatchObject({ compared: 1, differences: [] });
    expect(reasonsOf(report).map((it) => it.split(" know ")[1])).toEqual([
      "the type teleport",
      "request.nice",
    ]);
  });

  it("leaves no sandbox when it is aborted", async () => {
    const entries = await record((box) => box.run("sleep ${T:-0}"));
    const stop = new AbortController();
    const options = { create: { env: { T: "600" } }, keep: true, signal: stop.signal };
    const failure = failureOf(rig.dsec.replay(entries, options));
    await expect.poll(living, { timeout: 30_000 }).toBe(1);
    stop.abort(new Error("enough"));
    expect((await failure).message).toBe("enough");
    await expect.poll(living, { timeout: 30_000 }).toBe(0);
  });

  it("takes a stream in Effect", async () => {
    const [{ sandbox }] = await record((box) => box.run("echo hi"));
    const { url, apiKey } = rig.daemon;
    const reports = await Effect.flatMap(Dsec, (it) =>
      it.replay(it.sandbox(sandbox).trajectory()),
    ).pipe(Effect.provide(Dsec.layer({ url, apiKey })), Effect.runPromise);
    expect(reports).toMatchObject([{ original: sandbox, compared: 1, differences: [] }]);
  });

  it("exports a job and replays it from the command line", async () => {
    const job = "exported";
    const first = await record((box) => box.run("echo grüß $A"), { job, env: { A: "old" } });
    const second = await record((box) => box.run("seq 99", { maxOutputBytes: 8 }), { job });
    const { out } = await cli(["export", "--job", job]);
    expect(out).toMatch(/^[ -~\n]+$/);
    const parse = (lines) =>
      lines
        .trim()
        .split("\n")
        .map((it) => JSON.parse(it));
    expect(parse(out)).toEqual([...first, ...second]);
    const events = await cli(["export", second[0].sandbox, "--events"]);
    expect(events.out).toBe(
      second.map((it) => (it.type === "event" ? `${JSON.stringify(it)}\n` : "")).join(""),
    );

    const mixed = parse(out).sort((a, b) => a.step - b.step);
    const both = await cli(
      ["replay", "-", "--json"],
      mixed.map((it) => JSON.stringify(it)).join("\n"),
    );
    expect(both.code, both.err).toBe(0);
    expect(JSON.parse(both.out)).toMatchObject([{ compared: 1 }, { compared: 1 }]);

    const file = join(folderWith({ "job.jsonl": out }), "job.jsonl");
    const changed = await cli(["replay", file, "--sandbox", first[0].sandbox, "--env", "A=new"]);
    expect(changed).toMatchObject({ code: 1, out: expect.stringContaining('"grüß new\\n"') });
    expect((await cli(["replay", first[0].sandbox])).code).toBe(0);
    expect(await cli(["export", "--job", "absent"])).toMatchObject({ code: 2, out: "" });
    expect(await cli(["replay", file, "--until", "1"])).toMatchObject({
      code: 2,
      err: expect.stringMatching(/^--sandbox: name the one of 2/),
    });
  });
});
