/** What both the oldest and the newest JavaScript SDK must be able to do. */
import { randomBytes, randomUUID } from "node:crypto";
import { expect, it, onTestFinished } from "vitest";
import { failureOf } from "../live/rig.ts";

const slowly = { timeout: 20_000 };

export function sdkCases(rig, { Sandbox, Template }) {
  const create = async (template = "busybox", options = {}) => {
    const box = await Sandbox.create(template, options);
    onTestFinished(() => box.kill());
    return box;
  };

  it("creates, lists, connects and kills", async () => {
    const metadata = { run: `${randomUUID()} 100% &=é`, image: "busybox" };
    const first = await create("base", { metadata, envs: { A: "1" } });
    const second = await create("busybox", { metadata });
    const pages = Sandbox.list({ query: { metadata }, limit: 1 });
    const listed = [...(await pages.nextItems()), ...(await pages.nextItems())];
    expect(listed.map((it) => it.sandboxId)).toEqual([second.sandboxId, first.sandboxId]);
    expect(listed[1]).toMatchObject({ templateId: "busybox", state: "running" });
    expect([listed[1].metadata, pages.hasNext]).toEqual([metadata, false]);
    const again = await Sandbox.connect(first.sandboxId);
    expect((await again.commands.run("echo $A $FROM_IMAGE $PWD")).stdout).toBe("1 yes /root\n");
    expect(await Sandbox.kill(first.sandboxId)).toBe(true);
    expect([await Sandbox.kill(first.sandboxId), await first.isRunning()]).toEqual([false, false]);
    // A sandbox that is gone must not pass for a file that is.
    expect((await failureOf(first.files.exists("/bin"))).message).toContain("has ended (stopped)");
  });

  it("sets timeouts, pauses and resumes", async () => {
    const box = await create("busybox", { timeoutMs: 600_000 });
    const sleeper = await box.commands.run("sleep 600", { background: true, timeoutMs: 0 });
    await sleeper.disconnect();
    const { endAt } = await box.getInfo();
    await Sandbox.connect(box.sandboxId, { timeoutMs: 5000 });
    expect((await box.getInfo()).endAt).toEqual(endAt);
    expect([await box.betaPause(), await box.betaPause()]).toEqual([true, false]);
    expect([(await box.getInfo()).state, await box.isRunning()]).toEqual(["paused", false]);
    expect((await failureOf(box.commands.run("true"))).message).toMatch(/it is paused|not running/);
    await box.connect();
    expect((await box.commands.run(`kill -0 ${sleeper.pid} && echo lives`)).stdout).toBe("lives\n");
    await box.setTimeout(0);
    const outcome = async () => (await rig.dsec.sandbox(box.sandboxId).inspect()).outcome;
    await expect.poll(outcome, slowly).toBe("expired");
  });

  it("runs commands, with their output, input, user and deadline", async () => {
    const { commands } = await create();
    const failed = await failureOf(commands.run("echo out; echo err >&2; exit 3"));
    expect(failed).toMatchObject({ exitCode: 3, stdout: "out\n", stderr: "err\n" });
    const asWorker = await commands.run("echo $USER $HOME $PWD $B", {
      user: "worker",
      envs: { B: "b" },
    });
    expect(asWorker.stdout).toBe("worker /home/worker /home/worker b\n");
    expect((await commands.run("yes | head -c 5000000")).stdout).toBe("y\n".repeat(2_500_000));
    expect((await failureOf(commands.run("sleep 60", { timeoutMs: 300 }))).name).toBe(
      "TimeoutError",
    );
    const reader = await commands.run("echo $$; read line; echo $line", {
      background: true,
      stdin: true,
    });
    await expect.poll(() => reader.stdout, slowly).toBe(`${reader.pid}\n`);
    const listed = () => commands.list().then((all) => all.map((it) => [it.pid, it.args.at(-1)]));
    await expect.poll(listed, slowly).toEqual([[reader.pid, "echo $$; read line; echo $line"]]);
    const joined = await commands.connect(reader.pid);
    await commands.sendStdin(reader.pid, "typed\n");
    expect((await joined.wait()).stdout).toBe("typed\n");
    const sleeper = await commands.run("sleep 60", { background: true });
    expect([await commands.kill(sleeper.pid), await commands.kill(sleeper.pid)]).toEqual([
      true,
      false,
    ]);
    expect(await failureOf(sleeper.wait())).toMatchObject({
      exitCode: -1,
      error: "signal: killed",
    });
  });

  it("runs a terminal", async () => {
    const { pty } = await create();
    let screen = "";
    const onData = (bytes) => void (screen += Buffer.from(bytes));
    const terminal = await pty.create({ cols: 80, rows: 24, onData });
    await pty.resize(terminal.pid, { cols: 101, rows: 31 });
    await pty.sendInput(terminal.pid, Buffer.from("stty size; exit\n"));
    expect((await terminal.wait()).exitCode).toBe(0);
    expect(screen).toContain("31 101");
  });

  it("reads, writes, lists, moves and watches files", async () => {
    const { files, commands } = await create();
    const [bytes, user] = [randomBytes(3_000_000), "worker"];
    await files.write("/app/é $(x) &?#%.bin", new Blob([bytes]), { user });
    expect(bytes.equals(await files.read("/app/é $(x) &?#%.bin", { format: "bytes" }))).toBe(true);
    expect([await files.makeDir("/app/sub"), await files.makeDir("/app/sub")]).toEqual([
      true,
      false,
    ]);
    const events = [];
    const note = ({ type, name }) => void events.push(`${type} ${name}`);
    const watch = await files.watchDir("/app", note, { recursive: true });
    await files.write([
      { path: "/app/sub/a", data: "a" },
      { path: "b", data: "" },
    ]);
    await files.rename("/app/sub/a", "/app/moved");
    await commands.run("rmdir /app/sub");
    const written = ["create sub/a", "chmod sub/a", "write sub/a"];
    await expect
      .poll(() => events, slowly)
      .toEqual([...written, "rename sub/a", "create moved", "remove sub"]);
    await watch.stop();
    expect(await files.list("/app")).toMatchObject([
      { name: "moved", type: "file", owner: "root", size: 1, permissions: "-rw-r--r--" },
      { path: "/app/é $(x) &?#%.bin", owner: user, group: user, size: 3_000_000 },
    ]);
    await files.remove("/app");
    expect([await files.exists("/app"), await files.read("/root/b")]).toEqual([false, ""]);
    expect((await failureOf(files.read("/app"))).name).toMatch(/NotFoundError$/);
  });

  it("builds a template", async () => {
    const alias = `built-${randomUUID()}`;
    const recipe = Template().fromImage("busybox").runCmd(`echo ${alias} > mark`);
    await Template.build(recipe, { alias, cpuCount: 1, memoryMB: 128 });
    const box = await create(alias);
    expect((await box.commands.run("id -un; cat ~/mark")).stdout).toBe(`user\n${alias}\n`);
    expect(await box.getInfo()).toMatchObject({ templateId: alias, memoryMB: 128 });
  });
}
