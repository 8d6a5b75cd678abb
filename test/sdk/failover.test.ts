import { expect, it, onTestFinished } from "vitest";
import { Dsec } from "../../src/sdk/index.ts";
import { drop, dropAfter, fakeGateway, finished, problem, reply } from "./fake-gateway.ts";

function clientOf(options) {
  const dsec = new Dsec({ apiKey: "secret", retryMs: 0, ...options });
  onTestFinished(() => dsec.close());
  return dsec;
}

it.each([
  ["breaks the connection", drop],
  ["is unavailable", problem(503, "unavailable", { "retry-after": "60" })],
  ["is not there", null],
])("turns at once from a gateway that %s, and stays away", async (_, answer) => {
  const [bad, good] = [await fakeGateway([answer]), await fakeGateway([finished()])];
  if (answer === null) await bad.stop();
  // Each starts at either.
  const clients = Array.from({ length: 20 }, () => clientOf({ url: `${bad.url}, ${good.url}` }));
  for (const dsec of clients) await dsec.sandbox("box").run("true", { key: "k" });
  const tries = bad.requests.length;
  expect(tries > 0).toBe(answer !== null);
  for (const dsec of clients) await dsec.sandbox("box").run("true");
  expect([bad.requests.length, good.requests.length]).toEqual([tries, 40]);
});

it("sends no other request to a silent gateway because one is refused at a sound one", async () => {
  const refuseAway = (response, { url }) =>
    (url.includes("away") ? problem(503, "unavailable") : finished())(response);
  const [sound, silent] = [await fakeGateway([refuseAway]), await fakeGateway([drop, () => {}])];
  const dsec = clientOf({ url: [sound.url, silent.url] });
  // Whichever it began at, that has it at the sound one, and the other silent.
  while (silent.requests.length === 0)
    await dsec
      .sandbox("away")
      .inspect()
      .catch(() => {});
  await dsec.sandbox("box").run("true");
  dsec
    .sandbox("away")
    .inspect()
    .catch(() => {});
  await expect.poll(() => silent.requests).toHaveLength(2);
  await dsec.sandbox("box").run("true");
  expect(silent.requests).toHaveLength(2);
});

it("tries another connection to one address, which may lead to another gateway", async () => {
  let first;
  const { box } = await fakeGateway([
    (it) => ((first ??= it.socket) === it.socket ? problem(503, "unavailable") : finished())(it),
  ]);
  expect((await box.run("true")).exitCode).toBe(0);
});

it("gives up once no gateway has ever answered", async () => {
  const gone = [await fakeGateway([]), await fakeGateway([])];
  await Promise.all(gone.map((it) => it.stop()));
  const dsec = clientOf({ url: gone.map(({ url }) => url), retryMs: 600_000 });
  await expect(dsec.list()).rejects.toThrow("cannot reach the gateway");
});

async function twoClusters(first, second) {
  const [east, west] = [await fakeGateway(first), await fakeGateway(second)];
  return {
    east,
    west,
    dsec: clientOf({ clusters: { east: { url: east.url }, west: { url: west.url } } }),
  };
}

it("spills a create from a cluster that is away, but not a call that may have run there", async () => {
  const made = reply({ sandboxes: [{ id: "sb-0-1-1", node: 0, labels: { sandbox: "sb-0-1-1" } }] });
  const { dsec, west } = await twoClusters([drop], [made]);
  const { info } = await dsec.create({ image: "a" });
  expect(info).toMatchObject({ id: "sb-0-1-1@west", labels: { sandbox: "sb-0-1-1" } });
  await expect(dsec.call({ image: "a", command: "b" })).rejects.toMatchObject({
    code: "unreachable",
  });
  expect(west.requests).toHaveLength(1);
});

it("keeps a call from the next cluster once its answer has begun, or a gateway may hold it", async () => {
  const [cut, busy] = [dropAfter("{"), problem(429, "busy")];
  const west = await fakeGateway([finished()]);
  for (const script of [[cut], [drop, busy]]) {
    const clusters = { east: { url: (await fakeGateway(script)).url }, west: { url: west.url } };
    const calling = clientOf({ clusters, retryMs: 100 }).call({ image: "a", command: "b" });
    await expect(calling).rejects.toMatchObject({ platformFault: true });
  }
  expect(west.requests).toEqual([]);
});

it("starts nothing under a key that a cluster which is away may know", async () => {
  const { dsec, east } = await twoClusters([problem(404, "not-found")], [drop]);
  await expect(dsec.create({ image: "a", key: "k" })).rejects.toMatchObject({
    code: "unreachable",
  });
  expect(east.requests.map(({ method }) => method)).toEqual(["GET"]);
});

it.each([
  ["url", { url: "http://a", clusters: { a: { url: "http://a" } } }],
  ["clusters", { clusters: [{ url: "http://a" }] }],
  ["clusters", { clusters: {} }],
  ["clusters.a.url", { clusters: { a: {} } }],
  ["ca", { url: "https://a", ca: "/a/path.pem" }],
])("refuses a bad %s", (field, options) => {
  expect(() => new Dsec(options)).toThrow(expect.objectContaining({ code: "invalid", field }));
});
