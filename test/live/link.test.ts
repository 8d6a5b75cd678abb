/** Gateway and edge share a process, so this shows that they share nothing else. */
import { Sandbox } from "e2b";
import * as Effect from "effect/Effect";
import * as Schema from "effect/Schema";
import { deserialize, serialize } from "node:v8";
import { expect, it } from "vitest";
import { loadConfig } from "../../src/config/load.ts";
import { LiveConfig } from "../../src/runtime/config.ts";
import { Link, localTransports } from "../../src/runtime/link/link.ts";
import { gatewayCalls } from "../../src/runtime/link/membership.ts";
import { edgeCalls, ToEdge, ToGateway } from "../../src/runtime/link/messages.ts";
import { deferred } from "../../src/runtime/promises.ts";
import { startDaemon } from "../../src/runtime/up.ts";
import { History } from "../../src/sdk/api/history.ts";
import { Dsec } from "../../src/sdk/index.ts";
import { tempFolder } from "../sim/run.ts";
import { describeLive } from "./machine.ts";
import { collect, failureOf, importBusybox } from "./rig.ts";

const calls = { ...edgeCalls, ...gatewayCalls };
// These need an edge apart, or one with a Docker Engine.
const elsewhere = [
  "announceRestart",
  "resign",
  "beginShipment",
  "ship",
  "takeStock",
  "findEngineImage",
];

/** Copies every frame, and holds it against its schema. */
function strictTransports(seen, faults) {
  const asked = [new Map(), new Map()];
  const schemaOf = (body, side) => {
    if (body.kind === "notice") return side === 0 ? ToEdge : ToGateway;
    if (body.kind === "reply") return asked[1 - side].get(body.id).reply;
    seen.add(body.name);
    return asked[side].set(body.id, calls[body.name]).get(body.id).request;
  };
  return localTransports().map((end, side) => ({
    listen: end.listen,
    send(frame) {
      const copy = deserialize(serialize(frame));
      const { body } = copy;
      if (body.kind !== "failure") {
        const checked = Schema.validateEither(schemaOf(body, side))(
          body.notice ?? body.request ?? body.reply,
          { onExcessProperty: "error" },
        );
        if (checked._tag === "Left") faults.push(checked.left.message);
      }
      end.send(copy);
    },
  }));
}

/** Only E2B's API makes these calls. */
async function useAsE2b(url, id) {
  const box = await Sandbox.connect(id, {
    apiUrl: url,
    sandboxUrl: url,
    apiKey: "key",
    domain: "localhost",
  });
  await box.files.makeDir("/watched");
  const seen = deferred();
  const watch = await box.files.watchDir("/watched", seen.resolve, { includeEntry: true });
  await box.files.write("/watched/file", "text");
  await seen.promise;
  await Promise.all([watch.stop(), box.files.list("/watched")]);
  const command = await box.commands.run("while echo more; do sleep 0.1; done", {
    background: true,
  });
  await box.commands.list();
  await command.disconnect();
}

async function useEveryCall(dsec, url) {
  await importBusybox(dsec);
  await dsec.create({ image: "absent" }).catch(() => {});
  const box = await dsec.create({ image: "busybox", job: "job" });
  await box.files.write("/file", "text", { key: "once" });
  const terminal = await box.start(["cat"], { pty: { cols: 9, rows: 9 } });
  await terminal.write(await box.files.read("/file"));
  await terminal.resize({ cols: 8, rows: 8 });
  await terminal.kill();
  await Promise.all([
    terminal.wait(),
    collect(terminal.output()),
    box.commands(),
    box.inspect(),
    dsec.explain(box.id),
    dsec.list(),
    dsec.overview(),
  ]);
  await useAsE2b(url, box.id);
  await box.snapshot("copy");
  await box.verify("cat test", { workspace: "/file", ignore: ["/file"], files: { test: "" } });
  await box.resume();
  await box.pause();
  await dsec.job("job").resume();
  await box.setNetwork({}).catch(() => {});
  await collect(box.trajectory());
  const refused = [box.screen.capture(), box.screen.send([{ type: "click" }])];
  for (const { code } of await Promise.all(refused.map(failureOf)))
    expect(code).toBe("unsupported");
  expect((await dsec.call({ image: "busybox", command: "echo called" })).stdout).toBe("called\n");
  const history = await fetch(`${url}/v1/history`, { headers: { authorization: "Bearer key" } });
  Schema.validateSync(History)(await history.json(), { onExcessProperty: "error" });
}

describeLive("the link", ["crun"], () => {
  it("carries all that gateway and edge say to each other, as its schemas define it", async () => {
    const [seen, faults] = [new Set(), []];
    const value = { node: { drivers: ["oci"], memory: "2GiB" }, retention: { age: "1s" } };
    const daemon = startDaemon({
      ...{ folder: tempFolder(), host: "127.0.0.1", port: 0, adminKey: "key" },
      config: loadConfig(LiveConfig, { value }).value,
      warn: (message) => faults.push(message),
      transports: strictTransports(seen, faults),
    });
    const use = async ({ url }) => {
      const dsec = new Dsec({ url, apiKey: "key" });
      await useEveryCall(dsec, url).finally(() => dsec.removeMany({ all: true }));
      await expect
        .poll(() => [...seen].sort(), { timeout: 20_000 })
        .toEqual(
          Object.keys(calls)
            .filter((it) => !elsewhere.includes(it))
            .sort(),
        );
      await expect.poll(() => dsec.list({ ended: true }), { timeout: 20_000 }).toEqual([]);
    };
    await Effect.runPromise(
      Effect.scoped(Effect.flatMap(daemon, (it) => Effect.promise(() => use(it)))),
    );
    expect(faults).toEqual([]);
  });
});

it("acts on no frame of another version", async () => {
  const [near, far] = localTransports();
  const [warnings, heard] = [[], []];
  new Link(near, (it) => warnings.push(it)).serve((it) => heard.push(it), {});
  for (const version of [2, 1]) far.send({ version, body: { kind: "notice", notice: version } });
  await Promise.resolve();
  expect([heard, warnings]).toEqual([[1], [expect.stringContaining("version 2")]]);
});
