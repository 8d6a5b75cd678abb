import { randomBytes } from "node:crypto";
import { describe, expect, it, vi } from "vitest";
import { InputError } from "../../src/core/errors.ts";
import { bytesOf, describeAgent, launchOf, MiB } from "./harness.ts";

const exec = (...argv) => ({ kind: "exec", argv });
const nothing = new Uint8Array();
const start = { stdout: 0, stderr: 0 };
const numbers = (count) => Array.from({ length: count }, (_, i) => `${i + 1}\n`).join("");

describeAgent("the agent's commands", {}, (box) => {
  describe("launch", () => {
    it("gives both streams and the exit code", async () => {
      const result = await box.run("echo out; echo err >&2; exit 3");
      expect(result).toMatchObject({ out: "out\n", err: "err\n", cause: "exited", exitCode: 3 });
      const merged = await box.run("echo a; echo b >&2; echo c", { mergesStderr: true });
      expect(merged).toMatchObject({ out: "a\nb\nc\n", err: "" });
    });

    it("passes arguments and variables as they are, and adds only HOME", async () => {
      const odd = "$(id) 'é'\n";
      expect((await box.run(exec("printf", "%s|", odd, ""))).out).toBe(`${odd}||`);
      const env = { PATH: "/nowhere:/bin", A: odd };
      const { out } = await box.run(exec("env"), { env, user: "worker" });
      expect(out).toBe(`PATH=/nowhere:/bin\nA=${odd}\nHOME=/home/worker\n`);
      const large = Array(4).fill("x".repeat(120 * 1024));
      expect((await box.run(exec("echo", ...large))).stdout.totalBytes).toBe(4 * 120 * 1024 + 4);
      await expect(box.start(exec("echo", "a\0b"))).rejects.toThrow(InputError);
    });

    it("fails as a shell does, and runs a script without #!", async () => {
      await box.run("echo 'echo script $1' > /tmp/script");
      expect(await box.run(exec("/tmp/script"))).toMatchObject({ exitCode: 126 });
      await box.run("chmod +x /tmp/script");
      expect((await box.run(exec("script", "a"), { env: { PATH: "/tmp" } })).out).toBe(
        "script a\n",
      );
      const missing = await box.run(exec("nope"));
      expect(missing).toMatchObject({ exitCode: 127, err: "nope: command not found\n" });
      expect((await box.run("echo ${BASH_VERSION:+bash}")).out).toBe("bash\n");
    });

    it.each([
      ["worker", "1000 1000 50"],
      ["1000", "1000 1000 50"],
      ["worker:staff", "1000 50"],
      ["4321", "4321 0"],
      ["4321:77", "4321 77"],
    ])("runs as %s", async (user, ids) => {
      const { out } = await box.run("echo $(id -u) $(id -G) > /dev/stdout", { user });
      expect(out).toBe(`${ids}\n`);
    });

    it("refuses an unknown user or folder, and then holds nothing", async () => {
      for (const user of ["nobody", "worker:nogroup", "4294967295", "-1"]) {
        await expect(box.start("true", { user })).rejects.toMatchObject({ code: "no-such-user" });
      }
      const refusal = { code: "bad-cwd", errno: 2 };
      await expect(box.start("true", { cwd: "/a/b" })).rejects.toMatchObject(refusal);
      await expect(box.session.collect(box.lastNumber)).rejects.toMatchObject({
        code: "no-such-command",
      });
      const made = await box.run("pwd; stat -c %U .", {
        cwd: "/a/b",
        makesCwd: true,
        user: "1000",
      });
      expect(made.out).toBe("/a/b\nworker\n");
    });

    it("runs a number once", async () => {
      const launch = launchOf("echo x >> /tmp/once");
      const number = (box.lastNumber += 2);
      await Promise.all([box.session.start(number, launch), box.session.start(number, launch)]);
      await box.session.collect(number);
      await box.session.start(number, launch);
      await box.finish(number);
      await box.session.acknowledge(number);
      for (const old of [number, number - 1]) {
        await expect(box.session.start(old, launch)).rejects.toMatchObject({ code: "already-ran" });
      }
      expect((await box.run("cat /tmp/once")).out).toBe("x\n");
    });

    it("gives the result that was asked for with the start, and none after a refusal", async () => {
      const [refused, number] = [++box.lastNumber, ++box.lastNumber];
      const starting = box.session.start(refused, launchOf("true", { cwd: "/none" }), true);
      await expect(starting).rejects.toMatchObject({ code: "bad-cwd" });
      await box.session.start(number, launchOf("echo early"), true);
      expect((await box.finish(number)).out).toBe("early\n");
    });

    it("bounds the commands and the memory that it holds", async () => {
      const refusal = { code: "too-many-commands" };
      const held = [];
      while (held.length < 256) held.push(await box.start(exec("true")));
      await expect(box.start("true")).rejects.toMatchObject(refusal);
      for (const number of held.splice(0)) await box.finish(number);
      const large = { maxOutputBytes: 64 * MiB, stdin: "open" };
      while (held.length < 4) held.push(await box.start("cat", large));
      await expect(box.start("cat", large)).rejects.toMatchObject(refusal);
      for (const number of held) await box.session.acknowledge(number);
      expect((await box.run("true", large)).exitCode).toBe(0);
    });
  });

  describe("stdin", () => {
    it("is at EOF unless given, and carries 8 MiB exactly", async () => {
      expect(await box.run("cat")).toMatchObject({ out: "", exitCode: 0 });
      const stdin = randomBytes(8 * MiB);
      const { stdout } = await box.run("cat", { stdin, maxOutputBytes: 8 * MiB });
      expect(bytesOf(stdout).equals(stdin)).toBe(true);
      expect((await box.run("true", { stdin })).exitCode).toBe(0);
    });

    it("skips repeated bytes, and refuses holes", async () => {
      const number = await box.start("cat", { stdin: "open" });
      const write = (offset, text, closes = false) =>
        box.session.write(number, offset, Buffer.from(text), closes);
      await Promise.all([write(0, "abc"), write(1, "bcde"), write(null, "f")]);
      await expect(write(7, "h")).rejects.toMatchObject({ code: "bad-write" });
      await write(6, "g", true);
      await write(6, "g", true);
      await expect(write(7, "h")).rejects.toMatchObject({ code: "bad-write" });
      expect((await box.finish(number)).out).toBe("abcdefg");
      const closed = await box.start("true");
      await expect(box.session.write(closed, 0, nothing, true)).rejects.toMatchObject({
        code: "bad-write",
      });
      await box.finish(closed);
    });

    it("holds a write until the command takes it or ends", async () => {
      const number = await box.start("sleep 100", { stdin: "open" });
      const taken = vi.fn();
      const written = box.session.write(number, 0, Buffer.alloc(MiB), false).then(taken);
      await box.run("true");
      expect(taken).not.toHaveBeenCalled();
      await box.session.signal(number, 9);
      await written;
      await box.finish(number);
    });
  });

  describe("output", () => {
    const text = numbers(500_000);

    it.each([0, 1, 7, 100_000, 3 * MiB, text.length - 1, text.length])(
      "keeps the head and the tail within %i bytes",
      async (maxOutputBytes) => {
        const { stdout } = await box.run("seq 500000", { maxOutputBytes });
        const half = Math.floor(maxOutputBytes / 2);
        expect(stdout.totalBytes).toBe(text.length);
        expect(Buffer.from(stdout.head).toString() === text.slice(0, half)).toBe(true);
        const tail = text.slice(text.length - (maxOutputBytes - half));
        expect(Buffer.from(stdout.tail).toString() === tail).toBe(true);
      },
    );

    it("is read from any offset, past what was dropped", async () => {
      const number = await box.start("seq 500000", { maxOutputBytes: 40_000 });
      await box.session.collect(number);
      const head = await box.session.read(number, { stdout: 2, stderr: 0 }, 0);
      expect(Buffer.from(head.stdout.bytes).toString()).toBe(text.slice(2, 20_000));
      expect(head.end).toBeNull();
      const tail = await box.session.read(number, { stdout: 20_000, stderr: 0 }, 0);
      expect(tail).toMatchObject({
        stdout: { offset: text.length - 20_000 },
        end: { exitCode: 0 },
      });
      await box.finish(number);
    });

    it("loses nothing for a slow reader when lossless", async () => {
      const number = await box.start("seq 500000", { maxOutputBytes: 10, isLossless: true });
      await box.run("sleep 0.3");
      expect((await box.session.peek(number)).stdout.totalBytes).toBeLessThan(MiB);
      expect((await box.follow(number)).toString() === text).toBe(true);
      expect((await box.finish(number)).out).toBe("1\n2\n30000\n");
    });

    it("can be peeked at and waited for while the command runs", async () => {
      const quiet = await box.start("sleep 100");
      const page = await box.session.read(quiet, start, 20);
      expect(page).toMatchObject({ stdout: { offset: 0, bytes: { length: 0 } }, end: null });
      const loud = await box.start("yes", { maxOutputBytes: 4 * MiB });
      await vi.waitFor(async () => {
        const { stdout } = await box.session.peek(loud);
        expect(stdout.totalBytes).toBeGreaterThan(20 * MiB);
        expect(stdout.head.length).toBe(2 * MiB);
        expect(stdout.tail.length).toBeGreaterThan(0);
      }, 20_000);
      for (const number of [quiet, loud]) {
        await box.session.signal(number, 9);
        await box.finish(number);
      }
    });

    it("ends with the leader, and lets a service go on writing", async () => {
      const service = "until [ -e /tmp/go ]; do sleep 0.02; done; seq 99999 && touch /tmp/alive";
      expect((await box.run(`(${service}) & echo started`)).out).toBe("started\n");
      const wait = "touch /tmp/go; until [ -e /tmp/alive ]; do sleep 0.02; done";
      expect((await box.run(wait, { timeoutMs: 20_000 })).cause).toBe("exited");
    });
  });

  describe("a terminal", () => {
    const pty = { cols: 80, rows: 24 };

    it("is the user's controlling terminal, and follows a resize", async () => {
      const script = `trap 'stty size; exit' WINCH; stat -c %U $(tty) > /dev/tty; stty size
        while :; do sleep 0.02; done`;
      const number = await box.start(script, { pty, user: "worker", stdin: "open" });
      await box.follow(number, "24 80");
      await box.session.resize(number, 100, 30);
      expect((await box.finish(number)).out).toBe("worker\r\n24 80\r\n30 100\r\n");
    });

    it("gives all the output, takes Ctrl-C, and ends input with EOF", async () => {
      const { out } = await box.run("seq 20000", { pty, stdin: "open" });
      expect(out === numbers(20_000).replaceAll("\n", "\r\n")).toBe(true);
      const sleeper = await box.start(exec("sleep", "100"), { pty, stdin: "open" });
      await box.session.write(sleeper, 0, Buffer.from("\x03"), false);
      expect(await box.finish(sleeper)).toMatchObject({ cause: "signalled", exitCode: 130 });
      const counted = await box.run("wc -c", { pty, stdin: Buffer.from("abc") });
      expect(counted).toMatchObject({ out: "abc3\r\n", exitCode: 0 });
    });

    it("serves an interactive shell, and only a terminal can be resized", async () => {
      const shell = { kind: "shell", text: null };
      const result = await box.feed(shell, [Buffer.from("echo $((6*7)); exit 5\n")], { pty });
      expect(result).toMatchObject({ out: expect.stringContaining("42\r\n"), exitCode: 5 });
      const plain = await box.start("true");
      await expect(box.session.resize(plain, 1, 1)).rejects.toMatchObject({ code: "no-terminal" });
      await box.finish(plain);
    });
  });
});

describeAgent("the agent in a bare image", { bash: false }, (box) => {
  it("falls back to sh, and not to a bash that comes later", async () => {
    await box.run("ln -s busybox /bin/bash; rm /bin/sh /etc/passwd /etc/group");
    expect((await box.run("echo $0")).out).toBe("sh\n");
  });
});

describeAgent("the agent in an image without a shell", { bash: false, sh: false }, (box) => {
  it("says so", async () => {
    const result = await box.run("true");
    expect(result).toMatchObject({ exitCode: 127, err: expect.stringContaining("neither bash") });
  });
});
