import { randomBytes } from "node:crypto";
import { Duplex } from "node:stream";
import { describe, expect, it, vi } from "vitest";
import { openSession } from "../../src/runtime/agent/open.ts";
import { AgentGone } from "../../src/runtime/agent/session.ts";
import { words } from "../../src/runtime/agent/wire.ts";
import { describeAgent, launchOf, MiB } from "./harness.ts";

for (const stdio of [false, true]) {
  describeAgent(`a new session ${stdio ? "on stdio" : "on a socket"}`, { stdio }, (box) => {
    it("finds the results and the running commands of the last", async () => {
      const ended = await box.start("echo kept");
      await box.session.collect(ended);
      const running = await box.start("cat", { stdin: "open" });
      await box.session.write(running, 0, Buffer.from("a"), false);
      const old = box.session;
      const lost = expect(old.collect(running)).rejects.toThrow(AgentGone);
      if (stdio) old.close();
      const { greeting } = await box.reconnect();
      await Promise.all([lost, old.closed]);
      expect(greeting).toEqual({ highestNumber: running, held: [ended, running] });
      await box.session.write(running, 0, Buffer.from("ab"), true);
      expect((await box.finish(ended)).out).toBe("kept\n");
      expect((await box.finish(running)).out).toBe("ab");
    });

    it("ends a hold of the clock, which timeouts and durations have not counted", async () => {
      // Both are sent at once, so the hold begins long before the timeout.
      const started = box.start("sleep 1.2; echo woke; cat", { stdin: "open", timeoutMs: 1000 });
      const [number] = await Promise.all([started, box.session.holdClock()]);
      expect(String(await box.follow(number, "woke"))).toBe("woke\n");
      expect((await box.session.read(number, { stdout: 5, stderr: 0 }, 0)).end).toBeNull();
      const stopped = await box.run("sleep 0.05");
      expect(stopped).toMatchObject({ cause: "exited", durationMs: 0 });
      if (stdio) box.session.close();
      await box.reconnect();
      expect((await box.finish(number)).cause).toBe("timeout");
    });

    it("is not confused by replies that the last left unread", async () => {
      const number = await box.start("head -c 3000000 /dev/urandom");
      const { stdout } = await box.session.collect(number);
      const reads = Array.from({ length: 20 }, () => box.session.peek(number));
      box.session.close();
      await Promise.allSettled(reads);
      await box.reconnect();
      expect(Buffer.compare((await box.finish(number)).stdout.tail, stdout.tail)).toBe(0);
    });
  });
}

describeAgent("a stream left mid-frame", { stdio: true }, (box) => {
  /** Opens a session of which only so many bytes, after the greeting, reach the agent. */
  async function tear(keep, act) {
    box.session.close();
    const stream = box.attach();
    const session = await openSession({ stream, isReused: true });
    const write = stream.write.bind(stream);
    await new Promise((resolve) => {
      stream.write = (bytes) => write(bytes.subarray(0, keep), resolve);
      act(session).catch(() => {});
    });
    session.close();
    await box.reconnect();
  }

  it.each([1, 3, 4, 30, 65_540, 65_548, 65_550, 100_000, -9, -8, -1])(
    "never runs a request cut at byte %i",
    async (keep) => {
      const launch = launchOf("touch /tmp/torn", { stdin: Buffer.alloc(150_000) });
      await tear(keep, (session) => session.start(box.lastNumber + 1, launch));
      expect(box.session.greeting).toEqual({ highestNumber: box.lastNumber, held: [] });
      expect((await box.run("ls /tmp")).out).toBe("");
    },
  );

  it("recovers from any bytes at all", async () => {
    for (let round = 0; round < 20; round++) {
      box.session.close();
      box.child.stdin.write(randomBytes(1 + round ** 4));
      await box.reconnect();
    }
    expect((await box.run("echo fine")).out).toBe("fine\n");
  });
});

describe("a lying agent", () => {
  const reply = (id, body, status = 0) => Buffer.concat([words(body.length, id, status), body]);
  const page = ({ cause = 1, head = 4, total = 4, offset = 0, length = 4, sent = length }) =>
    Buffer.concat([
      words(cause, 0, 0, 0, 0, head, total, 0, offset, 0, length, 0, 0, 0, 0, 0),
      Buffer.alloc(sent),
      words(0, 0),
    ]);

  function openFake(answer, greeting = words(5, 0)) {
    const stream = new Duplex({
      read() {},
      write(frame, _, done) {
        const isHello = frame[0] === 3;
        if (isHello) this.push(Buffer.concat([frame.subarray(4, 12), reply(0, greeting)]));
        else this.push(answer(frame.readUInt32LE(4), frame.length > 24 && frame.readUInt32LE(24)));
        done();
      },
    });
    return openSession({ stream, isReused: false });
  }

  it("is believed while it tells the truth", async () => {
    const session = await openFake((id) => reply(id, page({})));
    expect((await session.collect(1)).stdout.totalBytes).toBe(4);
  });

  it.each(
    Object.entries({
      "answers what was not asked": (id) => reply(id + 1, page({})),
      "announces a huge reply": (id) => words(2 ** 31, id, 0),
      "refuses for no known reason": (id) => reply(id, Buffer.alloc(0), 99),
      "cuts a page short": (id) => reply(id, page({}).subarray(0, 20)),
      "claims bytes that it does not send": (id) => reply(id, page({ sent: 2 })),
      "sends more than the total": (id) => reply(id, page({ total: 2 })),
      "names no known cause": (id) => reply(id, page({ cause: 9 })),
      "gives a result without an end": (id) => reply(id, page({ cause: 0 })),
      "skips the head": (id) => reply(id, page({ offset: 2, total: 6 })),
      "keeps a huge head": (id) => reply(id, page({ head: 2 ** 31 })),
      "makes no progress": (id) => reply(id, page({ length: 0 })),
      "drips single bytes": (id, offset) =>
        reply(id, page({ head: MiB, total: MiB, offset, length: 1 })),
      "never stops": (id, offset) => reply(id, page({ total: 2 ** 31, offset, length: MiB / 2 })),
      "hangs up": () => null,
    }),
  )("loses its session when it %s", async (_, answer) => {
    const session = await openFake(answer);
    await expect(session.collect(1)).rejects.toThrow(AgentGone);
    await session.closed;
    await expect(session.ping()).rejects.toThrow(AgentGone);
  });

  it("gets no session with a bad greeting", async () => {
    await expect(openFake(null, words(99, 0))).rejects.toThrow("speaks protocol 99");
    await expect(openFake(null, words(4, 0))).rejects.toThrow("speaks protocol 4");
    await expect(openFake(null, words(5, 3, 4))).rejects.toThrow("a command that never started");
    await expect(openFake(null, Buffer.alloc(2))).rejects.toThrow(AgentGone);
  });

  it("gets no session by silence or by noise", async () => {
    const open = (read) =>
      openSession({ stream: new Duplex({ read, write() {} }), isReused: true });
    const noise = function () {
      this.push(Buffer.alloc(MiB));
    };
    await expect(open(noise)).rejects.toThrow(AgentGone);
    vi.useFakeTimers();
    const silent = open(() => {});
    vi.advanceTimersByTime(30_000);
    vi.useRealTimers();
    await expect(silent).rejects.toThrow("no greeting in 30 s");
  });
});
