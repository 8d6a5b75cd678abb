import { once, setMaxListeners } from "node:events";
import { beforeAll, describe, expect, it } from "vitest";
import { rules } from "../../src/runtime/gateway/http/rules.ts";
import { dial } from "../../src/runtime/link/dial.ts";
import { permissions } from "../../src/sdk/api/permissions.ts";
import { failureOf, importBusybox } from "../live/rig.ts";
import * as Isolation from "./isolation.ts";
import { apiKey } from "./member.ts";
import { describeCluster, small } from "./rig.ts";

const { allOfProject, owner, strangers } = Isolation;
const slowly = { timeout: 30_000, interval: 200 };
const ofCluster = ["monitor", "operate", "admin"];
const set = ["policy.projects.lab.memory=1GiB"];

describeCluster("tenants on two gateways", { edges: 1, set }, (cluster) => {
  /** A new key, and a client with it for each gateway. */
  async function principal(project, options = {}, maker = cluster.client) {
    const key = await maker.keys.create(project, options);
    const via = cluster.gateways.map((it) =>
      cluster.clientOf(it, { apiKey: key.secret, retryMs: 0 }),
    );
    return { ...key, via, dsec: via[1] };
  }
  const codeOf = (promise) =>
    promise.then(
      () => "ok",
      ({ code }) => code,
    );

  describe("every route", () => {
    let url, operations, ours, made, cases;
    const send = (secret, operation) => {
      const id = operation.name === "keys.revoke" ? made.spare.id : made.box.id;
      return Isolation.send(url, secret, operation, { ...made.values, id }, cases[operation.name]);
    };
    const needsOf = ({ name }) =>
      ({ ports: "run", metrics: "monitor" })[name] ?? rules.find((it) => it.action === name).needs;

    beforeAll(async () => {
      url = cluster.gateways[1].url;
      await cluster.client.projects.set(owner, { sandboxes: 100 });
      ours = await principal(owner, { permissions: allOfProject });
      made = await Isolation.furnish(ours.via[0]);
      cases = Isolation.casesFor(made.values);
      const rank = ({ name }) => Object.keys(cases).indexOf(name);
      operations = (await Isolation.operationsAt(url)).sort((a, b) => rank(a) - rank(b));
    });

    it("has a case, unless no project's permissions open it", () => {
      const open = operations.filter((it) => !ofCluster.includes(needsOf(it)));
      expect([...new Set(open.map(({ name }) => name))]).toEqual(Object.keys(cases));
    });

    it("refuses a key that has all but its permission", async () => {
      const implying = { read: ["run", "images"], monitor: ["operate"] };
      for (const lacking of permissions) {
        const dropped = [lacking, "admin", ...(implying[lacking] ?? [])];
        const { secret } = await principal(owner, {
          permissions: permissions.filter((it) => !dropped.includes(it)),
        });
        for (const operation of operations.filter((it) => needsOf(it) === lacking)) {
          const { status, text } = await send(secret, operation);
          expect(status, operation.name).toBe(403);
          if (operation.method !== "HEAD") expect(text).toContain(lacking);
        }
        if (lacking === "run")
          expect((await Isolation.upgrade(url, secret, made.box.id)).status).toBe(403);
      }
    });

    it.each(Object.entries(strangers))("shows and yields nothing to a %s", async (who, project) => {
      const { secret } = await principal(project, { permissions: allOfProject });
      const { id, digest } = made.values;
      const state = async () => [
        ...(await ours.dsec.list({ ended: true })).map((it) => [it.id, it.state, it.network]),
        ...[await ours.dsec.images.list(), await ours.dsec.job("ours").rollouts()],
        ...[(await ours.dsec.job("ours").inspect()).lease, await made.box.files.readText("/mark")],
      ];
      const before = await state();
      for (const operation of operations) {
        const { name, template } = operation;
        const { status, text } = await send(secret, operation);
        const [expected] = cases[name] ?? [403];
        expect.soft(status, `${name}: ${text}`).toBe(expected.call?.(null, who) ?? expected);
        if (status >= 300) continue;
        if (name === "audit.list") {
          // It holds the names that the stranger has just asked for.
          const callers = new Set(JSON.parse(text).entries.map(({ key }) => key.project));
          expect.soft(callers.has(owner), name).toBe(who === "parent");
          continue;
        }
        const isGoverned = who === "parent" && /^\/v1\/(keys|projects)/.test(template);
        const secrets = [
          id,
          digest,
          ...(template.includes("{job}") ? [] : ["ours"]),
          ...(isGoverned ? [] : ["classified", "private", "first", `"${owner}"`]),
        ];
        expect
          .soft(
            secrets.filter((it) => text.includes(it)),
            name,
          )
          .toEqual([]);
      }
      expect((await Isolation.upgrade(url, secret, id)).status).toBe(404);
      expect(await state()).toEqual(before);
      expect(
        await codeOf(cluster.clientOf({ url }, { apiKey: made.spare.secret }).keys.self()),
      ).toBe(who === "parent" ? "unauthorized" : "ok");
      made.spare = await ours.dsec.keys.create(owner, { name: "classified" });
    });

    it("is audited, unless it only reads or uses sandboxes and jobs", async () => {
      const key = await principal("ops", { permissions: [...allOfProject, "operate"] });
      const values = { ...made.values, node: "absent" };
      const changing = operations.filter(({ method }) => method !== "GET");
      for (const it of changing) await Isolation.send(url, key.secret, it, values, cases[it.name]);
      const ofUse = /^(ports|commands|files|screens|sandboxes\.(?!snapshot)|jobs\.(?!remove))/;
      const entries = await cluster.client.audit({ key: key.id });
      expect(entries.map(({ action }) => action).reverse()).toEqual(
        changing.map(({ name }) => name).filter((it) => !ofUse.test(it)),
      );
      expect(entries.map(({ result }) => result)).not.toContain("unknown");
    });

    it("cuts the tunnel of a key that is revoked through another gateway", async () => {
      const key = await principal(owner, {}, ours.via[0]);
      const { status, socket } = await Isolation.upgrade(url, key.secret, made.box.id);
      socket.write("ping");
      expect([status, ...(await once(socket, "data"))]).toEqual([101, "ping"]);
      await Promise.all([once(socket, "close"), ours.via[0].keys.revoke(key.id)]);
      expect(await codeOf(key.dsec.list())).toBe("unauthorized");
    });

    it("finds for the owner all that it hid from the others", async () => {
      for (const operation of operations.filter(({ name }) => cases[name]?.[0] === 404)) {
        const { status, text } = await send(ours.secret, operation);
        expect.soft([401, 403, 404], `${operation.name}: ${text}`).not.toContain(status);
      }
    });
  });

  it("holds nested quotas under creates through both at once, and gives them back", async () => {
    await cluster.client.projects.set("lab", { sandboxes: 8, memoryMiB: 4096 });
    const lead = await principal("lab", { permissions: allOfProject });
    const { projects } = lead.via[0];
    const overreaching = [
      ["lab", { sandboxes: 9 }],
      ["lab/x", { sandboxes: 9 }],
      ["lab/x", { memoryMiB: 2048 }],
    ];
    for (const it of overreaching) expect(await codeOf(projects.set(...it))).toBe("forbidden");
    expect(await codeOf(cluster.client.projects.set("__proto__"))).toBe("invalid");
    await projects.set("lab/x", { cpu: 1.5 });
    await projects.set("lab/y", { sandboxes: 8 });
    const [x, y] = await Promise.all(
      ["lab/x/deep", "lab/y"].map((it) => principal(it, {}, lead.via[0])),
    );
    await Promise.all([x, y].map(({ dsec }) => importBusybox(dsec)));

    const leave = new AbortController();
    setMaxListeners(0, leave.signal);
    const options = { ...small, cpu: 0.5, signal: leave.signal };
    const ask = ({ via }, count) =>
      Array.from({ length: count }, (_, at) => codeOf(via[at % 2].create(options)));
    const counts = () => Promise.all([x, y].map(async ({ dsec }) => (await dsec.list()).length));
    const creates = ask(x, 10);
    await expect.poll(counts, slowly).toEqual([3, 0]);
    creates.push(...ask(y, 12));
    await expect.poll(counts, slowly).toEqual([3, 5]);
    // Each placer asks the ledger again every second.
    await new Promise((resolve) => setTimeout(resolve, 2500));
    expect(await counts()).toEqual([3, 5]);
    expect((await lead.dsec.projects.list())[0]).toEqual({
      name: "lab",
      quota: { cpu: null, memoryMiB: 4096, sandboxes: 8 },
      effective: { cpu: null, memoryMiB: 1024, sandboxes: 8 },
      used: { cpu: 4, memoryMiB: 256, sandboxes: 8 },
    });

    await projects.set("lab/x", { cpu: 0 });
    await expect.poll(() => Promise.all(creates.slice(0, 10)), slowly).toContain("busy");
    expect(await x.dsec.removeMany({ all: true })).toHaveLength(3);
    await expect.poll(counts, slowly).toEqual([0, 8]);
    await cluster.client.projects.set("lab", { sandboxes: "none" });
    await projects.set("lab/y", { sandboxes: 10 });
    await expect.poll(counts, slowly).toEqual([0, 10]);
    leave.abort();
    await Promise.all(creates);
    await projects.set("lab/y", { sandboxes: 0 });
    expect(await codeOf(projects.remove("lab/y"))).toBe("conflict");
  });

  it("audits management calls, refused ones too, and never a secret", async () => {
    const sinceMs = Date.now();
    const run = async (secret, ...args) => cluster.dsec(args, { DSEC_API_KEY: secret });
    const can = ["--can", "delegate,audit", "--name", "Ann", "--ttl", "1h"];
    const ann = (await run(apiKey, "key", "create", "shop", ...can)).stdout.trim();
    const dsec = cluster.clientOf(cluster.gateways[1], { apiKey: ann });
    expect((await run(ann, "project", "set", "shop/a", "--memory", "2GiB")).stdout).toMatch(
      /shop\/a +0\/none +0\/none +0\/2048/,
    );
    const stranger = cluster.clientOf(cluster.gateways[0], { apiKey: "a-wrong-key" });
    for (const refused of [
      () => dsec.keys.create("lab"),
      () => dsec.joinTokens.create(),
      () => dsec.keys.revoke(ann),
      () => cluster.client.keys.revoke(apiKey),
      () => stranger.projects.remove("shop/a"),
    ]) {
      await failureOf(refused());
    }
    await dsec.projects.remove("shop/a");

    const all = await cluster.client.audit({ sinceMs });
    expect(all.map((it) => [it.key?.name, it.project, it.request, it.result]).reverse()).toEqual([
      ["admin", "shop", "POST /v1/keys", "ok"],
      ["Ann", "shop/a", "PATCH /v1/projects/shop/a", "ok"],
      ["Ann", "shop", "POST /v1/keys", "forbidden"],
      ["Ann", "shop", "POST /v1/join-tokens", "forbidden"],
      ["Ann", "shop", "DELETE /v1/keys/[secret]", "not-found"],
      ["admin", null, "DELETE /v1/keys/[secret]", "not-found"],
      [undefined, null, "DELETE /v1/projects/shop/a", "unauthorized"],
      ["Ann", "shop/a", "DELETE /v1/projects/shop/a", "ok"],
    ]);
    expect(JSON.parse(all.at(-2).detail)).toMatchObject({ memoryMiB: 2048 });
    expect(JSON.parse((await run(ann, "audit", "--json")).stdout)).toEqual(
      all.filter((it) => it.project !== null),
    );
    expect(await codeOf(dsec.audit({ project: "lab" }))).toBe("forbidden");
    const whole = await cluster.client.audit({ limit: Infinity });
    expect(whole.map(({ action }) => action)).toEqual(
      expect.arrayContaining(["images.put", "jobs.remove"]),
    );
    expect(JSON.stringify(whole)).not.toMatch(new RegExp(`dsec_|${apiKey}|a-wrong-key|FROM_IMAGE`));
  });

  it("admits an edge's link by a new join token, until that is revoked", async () => {
    const { joinTokens } = cluster.client;
    const { id, secret } = await joinTokens.create("rack 7");
    const link = () =>
      dial(cluster.gateways[1].url, { role: "edge", secret, trust: {} }).then(
        (it) => (it.close("done"), "ok"),
        (error) => error.problem.code,
      );
    expect(await link()).toBe("ok");
    expect(await joinTokens.list()).toContainEqual({
      id,
      name: "rack 7",
      createdAtMs: expect.any(Number),
    });
    expect(await codeOf(cluster.clientOf(cluster.gateways[0], { apiKey: secret }).list())).toBe(
      "unauthorized",
    );
    await joinTokens.revoke(id);
    await expect.poll(link, slowly).toBe("unauthorized");
  });

  it("runs commands with a key that a gateway has never seen, while the database is down", async () => {
    const [key, marker] = [await principal("default"), await principal("default")];
    const box = await key.via[0].create(small);
    // It has heard of both once it knows the later one.
    await marker.via[1].keys.self();
    await cluster.postgres.kill();
    let refusal;
    try {
      expect((await key.via[1].sandbox(box.id).run("echo up")).stdout).toBe("up\n");
      refusal = await codeOf(key.via[1].images.remove("busybox"));
    } finally {
      await cluster.postgres.start();
    }
    const results = async () =>
      (await cluster.client.audit({ key: key.id })).map((it) => it.result);
    expect(refusal).toBe("unavailable");
    await expect.poll(results, slowly).toEqual([refusal]);
  });
});
