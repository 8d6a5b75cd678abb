import { expect, it, vi } from "vitest";
import { describeAgent } from "./harness.ts";

describeAgent("a command's tree", { probe: true }, (box) => {
  const scattered = "setsid sleep 100 & (ulimit -x 77 && setsid sleep 100 &); echo up; sleep 100";

  it("ends at the timeout with its output so far, and spares other trees", async () => {
    const neighbour = await box.run("tail -f /dev/null &");
    const result = await box.run(scattered, { timeoutMs: 500, user: "worker" });
    expect(result).toMatchObject({ cause: "timeout", out: "up\n", err: "", exitCode: 137 });
    expect(result.durationMs).toBeGreaterThanOrEqual(500);
    expect(await box.processes()).toEqual(["tail"]);
    await box.session.signal(neighbour.number, 9);
    expect(await box.processes()).toEqual([]);
  });

  it("is gone when a kill is answered", async () => {
    const number = await box.start(scattered);
    await box.follow(number, "up");
    await box.session.signal(number, 9);
    expect(await box.processes()).toEqual([]);
    expect(await box.finish(number)).toMatchObject({ cause: "signalled", signal: 9 });
  });

  it("can be killed before its start is answered", async () => {
    const started = box.start("sleep 100");
    await box.session.signal(box.lastNumber, 9);
    expect(await box.finish(await started)).toMatchObject({ signal: 9 });
    await expect(box.session.signal(box.lastNumber + 1, 9)).rejects.toMatchObject({
      code: "no-such-command",
    });
  });

  it.each(["hop", "bomb"])("does not outrun a kill by forking: %s", async (job) => {
    const number = await box.start(`probe ${job} & probe ${job} & echo up; wait`);
    await box.follow(number, "up");
    await new Promise((resolve) => setTimeout(resolve, 200));
    await box.session.ping();
    await box.session.signal(number, 9);
    expect(await box.processes()).toEqual([]);
    await box.finish(number);
  });

  it("gets other signals too, in every session", async () => {
    const number = await box.start(
      "trap 'echo term; exit 7' TERM; setsid sh -c 'echo up; exec sleep 100' & wait",
    );
    await box.follow(number, "up");
    await box.session.signal(number, 15);
    expect(await box.finish(number)).toMatchObject({ out: "up\nterm\n", exitCode: 7 });
    await vi.waitFor(async () => expect(await box.processes()).toEqual([]), 10_000);
  });
});

describeAgent("a sandbox out of memory", { probe: true, memoryMiB: 32 }, (box) => {
  it("is told apart from a plain 137, once for each kill", async () => {
    const bystander = await box.start("read; exit 137", { stdin: "open" });
    expect(await box.run("exec probe eat")).toMatchObject({ cause: "oom", signal: 9 });
    expect(await box.run("probe eat; exit $?")).toMatchObject({ cause: "oom", signal: 0 });
    await box.session.write(bystander, 0, new Uint8Array(), true);
    expect(await box.finish(bystander)).toMatchObject({ cause: "exited", exitCode: 137 });
    expect(await box.run("probe eat; true")).toMatchObject({ cause: "exited", exitCode: 0 });
    expect(await box.run("exit 137")).toMatchObject({ cause: "exited", exitCode: 137 });
    expect(await box.run("kill -9 $$")).toMatchObject({ cause: "signalled", exitCode: 137 });
  });
});

describeAgent("a node out of memory", { probe: true, memoryMiB: 256, nodeMiB: 32 }, (box) => {
  it("is not blamed on a sandbox within its limit", async () => {
    expect(await box.run("exec probe eat")).toMatchObject({ cause: "node-oom" });
  });
});

describeAgent("the counters of cgroup v2", { fakesMemory: true }, (box) => {
  it("tell the sandbox's own limit from the node's, and doubt means its own", async () => {
    const causeAfter = async (oom, kills, end = "kill -9 $$") => {
      const events = `low 0\nhigh 0\nmax 9\noom ${oom}\noom_kill ${kills}\noom_group_kill 0`;
      return (await box.run(`echo '${events}' > /memory.events; ${end}`)).cause;
    };
    expect(await causeAfter(1, 0)).toBe("signalled");
    expect(await causeAfter(2, 1)).toBe("oom");
    expect(await causeAfter(2, 2)).toBe("node-oom");
    expect(await causeAfter(3, 2, "true")).toBe("exited");
    expect(await causeAfter(3, 3)).toBe("oom");
  });
});
