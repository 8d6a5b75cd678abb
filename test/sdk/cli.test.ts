import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { chmodSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { buffer, text } from "node:stream/consumers";
import { expect, it, onTestFinished, vi } from "vitest";
import { gatewayUrlInside } from "../../src/runtime/network/addresses.ts";
import { bin, folderWith, root } from "../cli/bin.ts";
import { describeLive } from "../live/machine.ts";
import { fakeGateway } from "./fake-gateway.ts";
import { isRunning, useDaemon } from "./live.ts";

async function finish(child, stdin) {
  child.stdin.on("error", () => {});
  if (stdin !== undefined) child.stdin.end(stdin);
  const [bytes, err, [code, signal]] = await Promise.all([
    buffer(child.stdout),
    text(child.stderr),
    once(child, "close"),
  ]);
  return { code: code ?? signal, bytes, out: bytes.toString(), err };
}

it("exits 125 without a gateway, and loads no package on the way", async () => {
  const { url, stop } = await fakeGateway([]);
  await stop();
  const hook = `export function resolve(name, context, next) {
    if (!/^(\\.|node:|file:)/.test(name)) throw new Error("loads " + name);
    return next(name, context);
  }`;
  const folder = folderWith({
    "hook.mjs": hook,
    "register.mjs": `(await import("node:module")).register("./hook.mjs", import.meta.url);`,
  });
  const args = ["--import", join(folder, "register.mjs"), bin, "exec", "box", "--", "true"];
  const result = await finish(spawn(process.execPath, args, { env: { DSEC_URL: url } }));
  expect(result).toMatchObject({ code: 125, out: "", err: expect.stringContaining("dsec up") });
});

describeLive("the CLI", ["runc", "python3", "nft"], () => {
  const live = useDaemon();
  const launch = (args, cwd = root) => spawn(bin, args, { cwd, env: live.daemon.env });
  const dsec = (...args) => finish(launch(args));
  const exec = (...args) => dsec("exec", live.box.id, ...args);
  async function succeed(...args) {
    const { code, out, err } = await dsec(...args);
    expect(code, err).toBe(0);
    return out.trim();
  }
  const json = async (...args) => JSON.parse(await succeed(...args, "--json"));

  it("imports, lists and removes an image", async () => {
    expect(await succeed("image", "import", "a/b:1", live.root, "--env", "A=1")).toBe("a/b:1");
    expect(await succeed("image", "ls")).toMatch(/^a\/b:1 +1 +[\d.]+ MiB/m);
    expect(await live.daemon.client.images.inspect("a/b:1")).toMatchObject({ env: { A: "1" } });
    expect(await dsec("image", "rm", "absent", "a/b:1")).toMatchObject({ code: 2, out: "a/b:1\n" });
  });

  it("stacks a workspace, and snapshots and forks without its answer", async () => {
    const task = folderWith({ question: "?", answer: "42" });
    await succeed("image", "import", "task", task, "--at", "/task", "--cwd", "/task");
    const flags = ["--image", "busybox", "--layer", "task", "--memory", "64", "--label", "a=b"];
    const id = await succeed("create", ...flags);
    await succeed("exec", id, "--", "touch", "step");
    expect(await succeed("snapshot", id, "step:1", "--exclude", "answer")).toBe("step:1");
    expect(await succeed("image", "check", "step:1")).toBe("step:1 is whole");
    const forks = await json("fork", id, "--count", "2", "--exclude", "/task/answer");
    expect(forks).toMatchObject(Array(2).fill({ memoryMiB: 64, labels: { a: "b" } }));
    const copies = [await succeed("create", "--image", "step:1"), ...forks.map((it) => it.id)];
    for (const copy of copies)
      expect(await succeed("exec", copy, "--", "ls")).toBe("question\nstep");
    expect(await succeed("image", "ls")).not.toContain("fork");
    for (const [args, cause] of [
      [["snapshot", id, "x", "--exclude", "anwser"], "--exclude"],
      [["create", "--image", "busybox", "--layer", "absent"], "--layer"],
      [["screenshot", id, "-"], "no screen"],
      [["input", id, "move=1"], "move=X,Y"],
      [["image", "import", "disk", task, "--disk"], "is not a file"],
    ]) {
      expect(await dsec(...args)).toMatchObject({ code: 2, err: expect.stringContaining(cause) });
    }
    await succeed("rm", id, ...copies);
  });

  it("creates, lists, inspects and removes sandboxes", async () => {
    const flags = "--image busybox --count 3 --cpu 500m --memory 0.125G --ttl 1h --job j".split(
      " ",
    );
    const ids = (await succeed("create", ...flags, "--label", "note=\x1b[2J\n")).split("\n");
    expect(await json("inspect", ids[0])).toMatchObject({
      state: "running",
      cpu: 0.5,
      memoryMiB: 128,
      ttlMs: 3_600_000,
      outcome: null,
    });
    const table = await succeed("ls", "--job", "j");
    expect(table.split("\n")).toHaveLength(4);
    expect(table).toContain("note=\\u001b[2J\\n");
    expect(await succeed("rm", ids[0])).toBe(ids[0]);
    expect((await json("rm", "--label", "note")).removed.sort()).toEqual(ids.slice(1).sort());
    expect(await succeed("ls", "-q")).toBe(live.box.id);
    expect(await succeed("inspect", ids[0])).toMatch(/^outcome +stopped$/m);
    expect(await dsec("exec", ids[0], "--", "true")).toMatchObject({ code: 1, out: "" });
  });

  it("lists, pauses, resumes and removes a job with a rollout", async () => {
    const { client } = live.daemon;
    await client.job("run").startRollout("episode", "sleep 1000", { image: "busybox" });
    expect(await succeed("job", "pause", "run")).toBe("0 running, 1 paused");
    expect(await succeed("job", "ls")).toMatch(/^run +paused +0 +1 +no lease$/m);
    expect(await json("job", "resume", "run")).toMatchObject({ sandboxes: { running: 1 } });
    const { id } = await client.create({ image: "busybox", backend: "fncall", job: "run" });
    const err = expect.stringContaining(`${id} did not pause: `);
    expect(await dsec("job", "pause", "run")).toMatchObject({ code: 1, err });
    await succeed("job", "rm", "run");
    expect(await succeed("job", "rollouts", "run")).toMatch(/^episode +stopped +sb-/m);
    expect(await client.list({ job: "run" })).toEqual([]);
  });

  it("creates with guards and secrets, and changes the network", async () => {
    const { client } = live.daemon;
    const flags = "--image busybox --network --qos best-effort --protect /bin --secret A=hush";
    const made = await json("create", ...flags.split(" "));
    const box = client.sandbox(made.id);
    onTestFinished(() => box.remove());
    expect([made.network, made.qos, made.protect]).toEqual([{}, "best-effort", ["/bin"]]);
    expect((await box.run("touch /bin/new || echo $A")).stdout).toBe("hush\n");
    const health = async () => (await box.run(`wget -q -O- ${gatewayUrlInside}/healthz`)).exitCode;
    const open = ["network", box.id, "--service", "gateway", "--key", "open"];
    await succeed(...open);
    expect(await health()).toBe(0);
    await succeed("network", box.id);
    await succeed(...open);
    expect(await health()).toBe(1);
    const rules = ["--service", "gateway=false", "--allow", `${box.id}:80`];
    const { id, network } = await json("create", "--image", "busybox", ...rules);
    expect(network).toEqual({ services: { gateway: false }, allow: [`${box.id}:80`] });
    await client.sandbox(id).remove();
  });

  it.each([
    ["create --image busybox --qos fast", /^--qos.*best-effort/],
    ["create --image busybox --service absent", /no service "absent", only gateway/],
    ["create --image busybox --allow a..b", /"a..b": expected a domain/],
    ["create --image busybox --protect /absent", /^--protect: /],
    ["network absent --service gateway=no", /true or false/],
    ["job pause absent", /no job "absent"/],
    ["create --image busybox --memory 1MiB", /^--memory: /],
    ["create --image absent", /absent/],
    ["exec absent -- true", /absent/],
    ["exec absent", /ARGV/],
    ["rm", /--all/],
    ["cp a b", /ID:PATH/],
    ["image import a ./absent", /absent/],
  ])("refuses dsec %s", async (line, message) => {
    const err = expect.stringMatching(message);
    expect(await dsec(...line.split(" "))).toMatchObject({ code: 2, out: "", err });
  });

  it("passes on arguments, both streams and the exit code", async () => {
    const script = 'printf "[%s]" "$@"; echo oops >&2; exit 3';
    const result = await exec("--", "sh", "-c", script, "sh", "--help", "", "a b", "--");
    expect(result).toMatchObject({ code: 3, out: "[--help][][a b][--]", err: "oops\n" });
  });

  it("pipes more bytes than are kept, exactly", async () => {
    const input = randomBytes(5 * 2 ** 20);
    const { code, bytes, err } = await finish(
      launch(["exec", live.box.id, "-i", "--", "cat"]),
      input,
    );
    expect([code, err, bytes.equals(input)]).toEqual([0, "", true]);
  });

  it("ends with the command while stdin is still open, or unread", async () => {
    expect(await exec("-i", "--", "echo", "a")).toMatchObject({ code: 0, out: "a\n" });
    const unread = await finish(
      launch(["exec", live.box.id, "-i", "--", "head", "-c1"]),
      "b".repeat(2 ** 22),
    );
    expect(unread).toMatchObject({ code: 0, out: "b", err: "" });
  });

  it("says when a command timed out or ran out of memory", async () => {
    const slow = await exec("--timeout", "1s", "--command", "echo a; sleep 99");
    expect(slow).toMatchObject({
      code: 124,
      out: "a\n",
      err: expect.stringContaining("timed out"),
    });
    const greedy = await exec("--", "dd", "if=/dev/zero", "of=/dev/null", "bs=200M", "count=1");
    expect(greedy).toMatchObject({ code: 137, err: expect.stringContaining("out of memory") });
  });

  it("runs a key once, and keeps a shell's state", async () => {
    const turn = ["--shell", "s", "--key", "k", "--command", "cd /tmp; export N=x$N; echo $N"];
    expect([(await exec(...turn)).out, (await exec(...turn)).out]).toEqual(["x\n", "x\n"]);
    const result = await json("exec", live.box.id, "--shell", "s", "--command", "echo $N $PWD");
    expect(result).toMatchObject({ stdout: "x /tmp\n", outcome: "exited", platformFault: false });
  });

  it("kills the command on Ctrl-C, and when its reader leaves", async () => {
    const child = launch(["exec", live.box.id, "--command", "echo a; exec sleep 98"]);
    await once(child.stdout, "data");
    child.kill("SIGINT");
    expect((await once(child, "exit"))[1]).toBe("SIGINT");
    expect(await isRunning(live.box, "sleep 98")).toBe(false);

    const piped = launch(["exec", live.box.id, "--", "yes", "more"]);
    await once(piped.stdout, "data");
    piped.stdout.destroy();
    expect((await once(piped, "exit"))[0]).toBe(141);
    expect(await isRunning(live.box, "yes more")).toBe(false);
  });

  it("detaches, kills and reattaches by offset", async () => {
    const { id } = live.box;
    const command = await succeed("exec", id, "--detach", "--command", "echo abc; exec sleep 97");
    await vi.waitUntil(() => isRunning(live.box, "sleep 97"), 10_000);
    expect(await succeed("logs", id)).toMatch(new RegExp(`${command} .* running +echo abc`));
    await succeed("kill", id, command, "--signal", "term");
    expect(await dsec("logs", id, command, "--stdout-offset", "2")).toMatchObject({
      code: 143,
      out: "c\n",
    });
  });

  it("copies files and folders as cp would", async () => {
    const at = (path) => `${live.box.id}:${path}`;
    const local = folderWith({ "src/run.sh": "echo hi", "src/sub/a": "a", "out/src/sub/old": "" });
    chmodSync(join(local, "src/run.sh"), 0o755);
    await succeed("cp", join(local, "src"), at("/copy"));
    await succeed("cp", join(local, "src"), at("/copy"));
    await succeed("cp", join(local, "src/run.sh"), at("/copy/sub"));
    const { stdout } = await live.box.run("cd /copy; find . -type f | sort; sub/run.sh");
    expect(stdout).toBe("./run.sh\n./src/run.sh\n./src/sub/a\n./sub/a\n./sub/run.sh\nhi\n");

    await succeed("cp", at("/copy/src"), join(local, "out"));
    expect(readdirSync(join(local, "out/src"), { recursive: true }).sort()).toEqual([
      "run.sh",
      "sub",
      "sub/a",
      "sub/old",
    ]);
    await succeed("cp", at("/copy/sub"), join(local, "new"));
    expect(readFileSync(join(local, "new/a"), "utf8")).toBe("a");
    await succeed("cp", at("/copy/run.sh"), local);
    expect(statSync(join(local, "run.sh")).mode & 0o100).toBe(0o100);
    expect((await dsec("cp", at("/absent"), join(local, "run.sh"))).code).toBe(2);
    expect(readFileSync(join(local, "run.sh"), "utf8")).toBe("echo hi");
    expect(readdirSync(local).sort()).toEqual(["new", "out", "run.sh", "src"]);
  });

  it("copies from stdin and to stdout", async () => {
    const [input, remote] = [randomBytes(3 * 2 ** 20), `${live.box.id}:/tmp/a b`];
    const copy = async (bytes) =>
      (await finish(launch(["cp", "-", remote, "--key", "a"]), bytes)).code;
    expect([await copy(input), await copy("other")]).toEqual([0, 2]);
    expect((await dsec("cp", remote, "-")).bytes.equals(input)).toBe(true);
  });

  it("sends HTTP to a port", async () => {
    const { box } = live;
    await box.run("mkdir /www; echo page >/www/a; httpd -p 8080 -h /www");
    expect(await succeed("http", box.id, "8080", "/a", "--include")).toMatch(
      /^HTTP 200 .*\n\npage$/s,
    );
    expect((await dsec("http", box.id, "8080", "/absent")).code).toBe(22);
    expect(await dsec("http", box.id, "8081")).toMatchObject({
      code: 1,
      err: expect.stringContaining("8081"),
    });
  });

  it("calls a function with files and stdin", async () => {
    const file = join(folderWith({ a: "file " }), "a");
    const flags = [
      "--image",
      "busybox",
      "--language",
      "sh",
      "--cwd",
      "/tmp",
      "--file",
      `b=${file}`,
    ];
    const result = await finish(
      launch(["call", ...flags, "-i", "--code", "cat b -; exit 4"]),
      "in",
    );
    expect(result).toMatchObject({ code: 4, out: "file in", err: "" });
  });

  it("makes, lists and revokes a key", async () => {
    const { id, secret } = await json("key", "create", "team/a");
    const env = { ...live.daemon.env, DSEC_API_KEY: secret };
    const list = () => finish(spawn(bin, ["ls", "--json"], { env }));
    expect((await list()).out).toBe("[]\n");
    expect(await succeed("key", "ls")).toMatch(new RegExp(`${id} +team/a +no`));
    await succeed("key", "rm", id);
    expect((await list()).code).toBe(2);
  });

  it("opens a terminal, follows its size, and restores it", async () => {
    const args = [join(root, "test/sdk/terminal.py"), bin, "shell", live.box.id];
    const { out, err } = await finish(spawn("python3", args, { env: live.daemon.env }));
    expect(err).toBe("");
    expect(JSON.parse(out)).toEqual({ code: 7, wasRaw: true, isRestored: true });
  });
});
