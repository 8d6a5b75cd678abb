import { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, it, onTestFinished, vi } from "vitest";
import { limits } from "../../src/sdk/api/limits.ts";
import {
  base64,
  drop,
  dropAfter,
  end,
  fakeGateway,
  finished,
  output,
  problem,
  reply,
  running,
} from "./fake-gateway.ts";

const lines = (...events) => events.map((it) => `${JSON.stringify(it)}\n`).join("");
const stdout = (offset, data) => ({ type: "stdout", offset, base64: base64(data) });
const made = (response, { json }) => {
  const sandboxes = Array.from({ length: json.count }, (_, i) => ({ id: `${json.key}-${i}` }));
  reply({ sandboxes }, 201)(response);
};

it("sends a command again under one key, whatever broke", async () => {
  const proxyError = (response) => response.writeHead(502).end("<html>");
  const breaks = [drop, problem(503, "unavailable"), proxyError, dropAfter('{"id"')];
  const { box, requests } = await fakeGateway([...breaks, finished(output("hi"))]);
  expect((await box.run("true")).stdout).toBe("hi");
  expect(requests).toHaveLength(5);
  expect(new Set(requests.map((it) => it.json.key))).toEqual(new Set([expect.any(String)]));
  expect(requests[0].headers).toMatchObject({
    authorization: "Bearer secret",
    "x-dsec-heartbeat": "1",
  });
});

it("disposes of a sandbox whose record is gone, which only a removal reports", async () => {
  const gone = problem(404, "not-found");
  const { box } = await fakeGateway([gone, gone, problem(403, "forbidden")]);
  await expect(box[Symbol.asyncDispose]()).resolves.toBeUndefined();
  await expect(box.remove()).rejects.toMatchObject({ code: "not-found" });
  await expect(box[Symbol.asyncDispose]()).rejects.toMatchObject({ code: "forbidden" });
});

it("polls a long command, and rides out a restart", async () => {
  const gateway = await fakeGateway([running, () => gateway.stop(), finished(output("late"))]);
  const result = gateway.box.run("sleep 99", { key: "a/b" });
  await vi.waitUntil(() => gateway.requests.length === 2);
  await sleep(100);
  gateway.restart();
  expect((await result).stdout).toBe("late");
  expect(gateway.requests[2].url).toBe(
    "/v1/sandboxes/box/commands/a%2Fb?waitMs=20000&resume=false",
  );
});

it("fails at once if it has never reached the gateway, and otherwise after retryMs", async () => {
  const never = await fakeGateway([], { retryMs: Infinity });
  await never.stop();
  await expect(never.box.inspect()).rejects.toMatchObject({
    _tag: "DsecError",
    code: "unreachable",
    platformFault: true,
    message: expect.stringContaining("dsec up"),
  });
  const broken = await fakeGateway([drop], { retryMs: 300 });
  await expect(broken.box.inspect()).rejects.toMatchObject({ code: "unreachable" });
  expect(broken.requests.length).toBeGreaterThan(1);
});

it("notices a silent gateway, but waits for one that sends heartbeats", async () => {
  const held = [];
  const { box, requests } = await fakeGateway([(it) => held.push(it), reply({ id: "box" })]);
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
  onTestFinished(() => vi.useRealTimers());
  const info = box.inspect();
  while (held.length === 0) await sleep(5);
  for (let beat = 0; beat < 3; beat++) {
    vi.advanceTimersByTime(20_000);
    await new Promise((resolve) => held[0].writeProcessing(resolve));
    await sleep(50);
  }
  expect(requests).toHaveLength(1);
  vi.advanceTimersByTime(30_000);
  expect(await info).toEqual({ id: "box" });
});

it("honours Retry-After within retryMs, and throws beyond it", async () => {
  const { dsec } = await fakeGateway([
    problem(429, "busy", { "retry-after": "1" }),
    made,
    problem(429, "busy", { "retry-after": "60" }),
  ]);
  const startMs = performance.now();
  await dsec.create({ image: "a" });
  expect(performance.now() - startMs).toBeGreaterThanOrEqual(1000);
  await expect(dsec.create({ image: "a" })).rejects.toMatchObject({
    code: "busy",
    retryAfterMs: 60_000,
  });
});

it("resumes output by offset, within a character, and reports a gap", async () => {
  const euro = Buffer.from("€");
  const last = lines(stdout(2, euro.subarray(1)), stdout(10, euro.subarray(0, 1)), {
    type: "end",
    end,
  });
  const { box, requests } = await fakeGateway([
    dropAfter(`${lines(stdout(0, [97, euro[0]]), { type: "heartbeat" })}{"type":"std`),
    (response) => response.end(),
    (response) => response.end(last),
  ]);
  const chunks = await Readable.from(box.command("c").output()).toArray();
  expect(chunks.map((it) => [it.text, it.skippedBytes])).toEqual([
    ["a", 0],
    ["€", 0],
    ["", 6],
    ["\ufffd", 0],
  ]);
  expect(requests[2].url).toContain("output?stdout=2&stderr=0");
});

it("sends a large stdin in pieces, and repeats a piece at its offset", async () => {
  let finish;
  const stdin = Buffer.alloc(limits.inlineStdinBytes + 5, "abcdefg");
  const received = Buffer.alloc(stdin.length);
  let writes = 0;
  const serve = (response, { url, body }) => {
    const query = new URL(url, "http://x").searchParams;
    if (!query.has("offset")) return void (finish = () => finished()(response));
    if (++writes === 3) return drop(response);
    body.copy(received, Number(query.get("offset")));
    response.end();
    if (query.has("close")) finish();
  };
  const { box, requests } = await fakeGateway([running, serve]);
  await box.run("cat", { stdin });
  expect(requests[0].json).toEqual({ command: "cat", openStdin: true, key: expect.any(String) });
  expect(received.equals(stdin)).toBe(true);
});

it("resumes the read of a file only if it is unchanged", async () => {
  const whole = (content) => (response) => response.end(content);
  const { box } = await fakeGateway([
    dropAfter("abc"),
    whole("abcdef"),
    dropAfter("abc"),
    whole("xbcdef"),
  ]);
  expect(await text(box.files.readStream("f"))).toBe("abcdef");
  await expect(text(box.files.readStream("f"))).rejects.toMatchObject({ code: "conflict" });
});

it("does not blame the platform for a file that always breaks off", async () => {
  const { box } = await fakeGateway([dropAfter("abc")]);
  const own = { code: "conflict", platformFault: false };
  await expect(box.files.read("f")).rejects.toMatchObject(own);
  await expect(text(box.files.readStream("f"))).rejects.toMatchObject(own);
});

it.each([
  ["a new key", ({ dsec }) => dsec.keys.create("p")],
  ["a streamed file", ({ box }) => box.files.write("f", Readable.from(["a"]))],
  ["a POST to a port", ({ box }) => box.fetch(80, "/", { method: "POST", body: "a" })],
  ["a write at an unknown offset", ({ box }) => box.command("c").write("a")],
])("does not repeat %s", async (_, act) => {
  const gateway = await fakeGateway([drop, reply({})]);
  await expect(act(gateway)).rejects.toMatchObject({ code: "unreachable" });
  expect(gateway.requests).toHaveLength(1);
});

it("takes a removal whose answer was lost as done", async () => {
  const { dsec } = await fakeGateway([drop, problem(404, "not-found")]);
  await dsec.images.remove("a");
  await expect(dsec.images.remove("a")).rejects.toMatchObject({ code: "not-found" });
});

it("kills on abort, even if the kill overtakes the start", async () => {
  const controller = new AbortController();
  const { box, requests } = await fakeGateway([
    () => controller.abort("enough"),
    problem(404, "not-found"),
    reply({}),
  ]);
  await expect(box.run("sleep 99", { key: "c", signal: controller.signal })).rejects.toBe("enough");
  expect(requests.slice(1).map((it) => it.url)).toEqual(
    Array(2).fill("/v1/sandboxes/box/commands/c/kill"),
  );
});

it("removes what createMany made if a part fails", async () => {
  const serve = (response, request) => {
    if (request.method === "DELETE") return reply({})(response);
    return request.json.count === 50
      ? problem(422, "unsupported")(response)
      : made(response, request);
  };
  const { dsec, requests } = await fakeGateway([serve]);
  await expect(dsec.createMany(250, { image: "a" })).rejects.toMatchObject({ code: "unsupported" });
  expect(new Set(requests.filter((it) => it.method === "DELETE").map((it) => it.url)).size).toBe(
    200,
  );
});

it("removes what an aborted create goes on to make", async () => {
  const controller = new AbortController();
  let answer;
  const hold = (...args) => {
    answer = () => made(...args);
    controller.abort("enough");
  };
  const { dsec, requests } = await fakeGateway([hold, reply({})]);
  await expect(dsec.create({ image: "a", key: "k", signal: controller.signal })).rejects.toBe(
    "enough",
  );
  answer();
  await dsec[Symbol.asyncDispose]();
  expect(requests[1]).toMatchObject({ method: "DELETE", url: "/v1/sandboxes/k-0" });
});
