/** Projects, quotas and keys on E2B's routes, and requests that are refused. */
import { gzipSync } from "node:zlib";
import { expect, it, onTestFinished } from "vitest";
import { sandboxRoutes } from "../../src/runtime/gateway/e2b/sandbox-routes.ts";
import { snapshotRoutes } from "../../src/runtime/gateway/e2b/snapshot-routes.ts";
import { templateRoutes } from "../../src/runtime/gateway/e2b/template-routes.ts";
import { Dsec } from "../../src/sdk/index.ts";
import { importBusybox } from "../live/rig.ts";
import { controlOf, envdOf } from "./rig.ts";

const hash = "0123456789abcdef";
const listProcesses = ["/process.Process/List", {}];

/** By route: what a stranger sends, and the status and body that it gets. */
const casesFor = (id, buildID) => ({
  create: ["POST", "/sandboxes", { templateID: `private:${buildID}` }, 404],
  list: ["GET", "/v2/sandboxes", undefined, 200, []],
  inspect: ["GET", `/sandboxes/${id}`, undefined, 404],
  kill: ["DELETE", `/sandboxes/${id}`, undefined, 404],
  connect: ["POST", `/v2/sandboxes/${id}/connect`, {}, 404],
  pause: ["POST", `/sandboxes/${id}/pause`, {}, 404],
  setTimeout: ["POST", `/sandboxes/${id}/timeout`, { timeout: 0 }, 404],
  setNetwork: ["PUT", `/sandboxes/${id}/network`, {}, 404],
  measure: ["GET", `/sandboxes/${id}/metrics`, undefined, 404],
  snapshot: ["POST", `/sandboxes/${id}/snapshots`, {}, 404],
  listSnapshots: ["GET", "/snapshots", undefined, 200, []],
  fork: ["POST", `/sandboxes/${id}/fork`, {}, 404],
  requestBuild: ["POST", "/v3/templates", { name: "private" }, 202],
  startBuild: ["POST", `/v2/templates/private/builds/${buildID}`, { fromImage: "private" }, 404],
  buildStatus: ["GET", `/templates/private/builds/${buildID}/status`, undefined, 404],
  findAlias: ["GET", "/templates/aliases/private", undefined, 404],
  offerUpload: ["GET", `/templates/private/files/${hash}`, undefined, 201, { present: false }],
  listTags: ["GET", "/templates/private/tags", undefined, 404],
  addTags: ["POST", "/templates/tags", { target: "private", tags: ["taken"] }, 404],
  removeTags: ["DELETE", "/templates/tags", { name: "private", tags: ["default"] }, 404],
  removeTemplate: ["DELETE", "/templates/private", undefined, 404],
});

export function guardCases(rig) {
  const admin = (...call) => controlOf(rig.daemon.url, rig.daemon.apiKey)(...call);
  async function member(project, options) {
    const { id, secret } = await rig.dsec.keys.create(project, options);
    const dsec = new Dsec({ url: rig.daemon.url, apiKey: secret });
    onTestFinished(() => dsec.close());
    return { id, dsec, control: controlOf(rig.daemon.url, secret) };
  }
  async function create(control = admin, options = {}) {
    const { status, body } = await control("POST", "/sandboxes", {
      templateID: "busybox",
      ...options,
    });
    expect(status, body.message).toBe(201);
    onTestFinished(() => control("DELETE", `/sandboxes/${body.sandboxID}`));
    return { ...body, envd: envdOf(rig.daemon.url, body) };
  }

  it("shows a project nothing of another's on any route", async () => {
    const [owner, stranger] = [await member("org/a"), await member("org")];
    await importBusybox(owner.dsec, "private");
    const box = await create(owner.control, { templateID: "private" });
    await owner.control("POST", `/sandboxes/${box.sandboxID}/snapshots`, {});
    const { buildID } = (await owner.control("POST", "/v3/templates", { name: "private" })).body;
    const offer = () => owner.control("GET", `/templates/private/files/${hash}`);
    const { url } = (await offer()).body;
    const emptyTar = { method: "PUT", body: Buffer.alloc(1024) };
    expect((await fetch(url.replace(hash, "f".repeat(16)), emptyTar)).status).toBe(401);
    await fetch(url, emptyTar);
    expect((await offer()).body.present).toBe(true);

    const cases = casesFor(box.sandboxID, buildID);
    const routes = [...sandboxRoutes, ...snapshotRoutes, ...templateRoutes];
    expect(Object.keys(cases).map((it) => `e2b.${it}`)).toEqual(routes.map((it) => it.action));
    const reader = await member("org/a", { permissions: ["read"] });
    for (const [at, [method, path, json, status, body = {}]] of Object.values(cases).entries()) {
      expect(await stranger.control(method, path, json), path).toMatchObject({ status, body });
      expect((await controlOf(rig.daemon.url, "e2b_00")(method, path, json)).status).toBe(401);
      const { status: ofReader } = await reader.control(method, path, json);
      expect(ofReader, path).toBe(routes[at].needs === "read" ? 200 : 403);
    }
    expect((await box.envd("/health")).status).toBe(204);
  });

  it("takes a token for one sandbox, and for as long as its key lasts", async () => {
    const { id, dsec, control } = await member("tokens");
    await importBusybox(dsec);
    const [first, second] = [await create(control), await create(control)];
    const crossed = envdOf(rig.daemon.url, { ...second, envdAccessToken: first.envdAccessToken });
    expect((await first.envd(...listProcesses)).status).toBe(200);
    expect(await crossed(...listProcesses)).toMatchObject({ body: { code: "unauthenticated" } });
    expect((await crossed("/files?path=/etc/passwd")).status).toBe(401);
    expect(
      (await controlOf(rig.daemon.url, first.envdAccessToken)("GET", "/v2/sandboxes")).status,
    ).toBe(401);
    await dsec.removeMany({ all: true });
    await rig.dsec.keys.revoke(id);
    expect((await first.envd("/health")).status).toBe(401);
  });

  it("holds creates and forks to the project's quota", async () => {
    await rig.dsec.projects.set("capped", { sandboxes: 1 });
    const { dsec, control } = await member("capped");
    await importBusybox(dsec);
    const { sandboxID } = await create(control);
    const refused = await Promise.all([
      control("POST", "/v2/sandboxes", { templateID: "busybox" }),
      control("POST", `/sandboxes/${sandboxID}/fork`, {}),
    ]);
    const body = { code: 429, message: expect.stringContaining("capped has no quota left") };
    expect(refused).toMatchObject([{ body }, { body }]);
    expect([(await dsec.list()).length, (await dsec.images.list()).length]).toEqual([1, 1]);
  });

  it("audits changes to templates", async () => {
    const { id, control } = await member("audited");
    await control("POST", "/v3/templates", { name: "new" });
    await control("DELETE", "/templates/absent");
    await control("GET", "/v2/sandboxes");
    const entries = await rig.dsec.audit({ key: id });
    expect(entries.map((it) => `${it.action} ${it.result}`).sort()).toEqual([
      "e2b.removeTemplate not-found",
      "e2b.requestBuild ok",
    ]);
  });

  it("refuses by name what it does not implement, and starts nothing", async () => {
    const { sandboxID } = await create();
    const before = (await rig.dsec.list()).length;
    const creates = {
      mcp: { mcp: { search: {} } },
      volumeMounts: { volumeMounts: [{ name: "data", path: "/data" }] },
      autoPauseMemory: { autoPause: true, autoPauseMemory: false },
      "network.denyOut": { network: { denyOut: ["192.0.2.1"] } },
      "network.maskRequestHost": { network: { maskRequestHost: "example.org" } },
      optionOfNextYear: { optionOfNextYear: 1 },
    };
    const cases = [
      ...Object.entries(creates).map(([name, it]) => [
        name,
        "POST",
        "/sandboxes",
        { templateID: "busybox", ...it },
      ]),
      ["memory", "POST", `/sandboxes/${sandboxID}/pause`, { memory: false }],
      ["memory", "POST", `/sandboxes/${sandboxID}/snapshots`, { memory: true }],
      ["fromImageRegistry", "POST", "/v2/templates/a/builds/b", { fromImageRegistry: {} }],
      ["region", "GET", "/v2/sandboxes?region=eu"],
    ];
    for (const [name, ...call] of cases) {
      const message = expect.stringMatching(new RegExp(`^${name}: dsec does not implement`));
      expect(await admin(...call)).toEqual({ status: 400, body: { code: 400, message } });
    }
    expect(await admin("POST", "/volumes", {})).toEqual({
      status: 501,
      body: { code: 501, message: 'dsec does not implement POST "/volumes"' },
    });
    expect((await rig.dsec.list()).length).toBe(before);
  });

  it("names the cause of bad input, and keeps the file that was there", async () => {
    const { envd } = await create();
    const creates = [
      ["{", /not JSON/],
      [{ timeout: -1 }, /^timeout: expected/],
      [{ templateID: "absent" }, /"absent" does not exist; .*dsec image import/],
      [{ metadata: { "dsec.backnd": "vm" } }, /^metadata: dsec.backnd: .*did you mean backend/],
      [{ metadata: { "e2b/build": "" } }, /^metadata: names that start with/],
    ];
    for (const [json, cause] of creates) {
      expect((await admin("POST", "/sandboxes", json)).body.message).toMatch(cause);
    }
    const raw = { "content-type": "application/octet-stream" };
    await envd("/files?path=/whole", "old", raw);
    const uploads = [
      [gzipSync("new".repeat(1000)).subarray(0, 20), { ...raw, "content-encoding": "gzip" }],
      [
        '--b\r\nContent-Disposition: form-data; name="file"; filename="/whole"\r\n\r\ncut short',
        { "content-type": "multipart/form-data; boundary=b" },
      ],
      ["no boundary", { "content-type": "multipart/form-data" }],
    ];
    for (const upload of uploads) {
      expect((await envd("/files?path=/whole", ...upload)).body.message).toMatch(
        /^the body is damaged/,
      );
    }
    expect((await envd("/files?path=/whole")).body).toBe("old");
    expect((await envd("/files?path=/a%00b")).status).toBe(400);
    expect((await envd("/files?path=/a&username=nobody", "", raw)).body.message).toContain(
      'no user or group "nobody"',
    );
    const streamed = { "content-type": "application/connect+json" };
    expect((await envd("/process.Process/Start", "{}", streamed)).body).toContain(
      "must be one frame",
    );
    const watcher = await envd("/filesystem.Filesystem/GetWatcherEvents", { watcherId: "wrong" });
    expect(watcher.body.code).toBe("not_found");
  });

  it("makes one sandbox for one Idempotency-Key", async () => {
    const headers = { "x-api-key": rig.daemon.apiKey, "idempotency-key": "any text" };
    const request = { method: "POST", headers, body: '{"templateID": "busybox"}' };
    const send = async () => (await fetch(`${rig.daemon.url}/v2/sandboxes`, request)).json();
    const first = await send();
    onTestFinished(() => rig.dsec.sandbox(first.sandboxID).remove());
    expect([await send(), first.envdVersion]).toEqual([first, "0.6.4"]);
  });
}
