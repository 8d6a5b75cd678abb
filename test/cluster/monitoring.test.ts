/** One cluster, of an own node and a cloud node, whose tests follow on each other. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { stripVTControlCharacters } from "node:util";
import { beforeAll, describe, expect, it, vi } from "vitest";
import { failureOf, importBusybox } from "../live/rig.ts";
import { describeDashboard } from "./dashboard.ts";
import { apiKey, joinToken } from "./member.ts";
import { describeCluster, small } from "./rig.ts";

const slowly = { timeout: 30_000, interval: 200 };
const set = ["cluster.lostAfter=1h", "policy.cloudThreshold=50%"];
const hostileJob = '<img src=x onerror="alert(1)">\x1b[2J\n\u202e';

describeCluster("watching a cluster", { gateways: 1, edges: 0, set }, (cluster) => {
  let own, cloud, first, second, dsec, tenant;

  beforeAll(async () => {
    [first, dsec] = [cluster.gateways[0], cluster.client];
    [second, own, cloud] = await Promise.all([
      cluster.addGateway({ flags: ["--log-format", "json"], set: ["defaults.cloud=false"] }),
      cluster.addEdge({ set: ["node.maxSandboxes=6", "node.cpu=64"] }),
      cluster.addEdge({ set: ["node.cloud=true", "log.format=json"] }),
    ]);
    const { secret } = await dsec.keys.create("tenant");
    tenant = { secret, client: cluster.clientOf(second, { apiKey: secret }) };
    await importBusybox(tenant.client);
    const isHeardBy = async (client) =>
      (await client.nodes.list()).nodes.every((it) => it.gateways.length === 2 && it.load);
    for (const it of [dsec, cluster.clientOf(second)])
      await vi.waitUntil(() => isHeardBy(it), slowly);
  });

  const listed = async ({ node }) => (await dsec.nodes.list()).nodes.find((it) => it.node === node);
  const placeOf = async (options, client = dsec) =>
    (await client.create({ ...small, ...options })).info.node;
  const linesOf = ({ log }) =>
    log
      .trimEnd()
      .split("\n")
      .map((line) => JSON.parse(line));
  const get = ({ url }, path, key) =>
    fetch(url + path, { headers: key ? { authorization: `Bearer ${key}` } : {} });
  async function scrape(member, key) {
    const lines = (await (await get(member, "/metrics", key)).text()).matchAll(/^(\w.*) (\S+)$/gm);
    return Object.fromEntries([...lines].map(([, name, value]) => [name, Number(value)]));
  }

  it("sends a cloud node only the overflow of what may go there", async () => {
    const places = [];
    for (let count = 0; count < 4; count++) places.push(await placeOf({ job: "train" }));
    expect(places).toEqual([own.node, own.node, own.node, cloud.node]);

    const flags = ["--image", "busybox", "--memory", "32", "--job", "brief", "--json"];
    const { stdout } = await cluster.dsec(["create", ...flags, "--cloud", "false"]);
    expect(JSON.parse(stdout).node).toBe(own.node);
    expect(await placeOf({ job: hostileJob }, tenant.client)).toBe(own.node);
    expect(await placeOf({ job: hostileJob, cloud: true }, tenant.client)).toBe(cloud.node);
    await dsec.removeMany({ job: "brief" });
  });

  it("lists nodes and gateways", async () => {
    const load = { cloud: false, sandboxes: 4, requested: { cpu: 4, memoryMiB: 128 } };
    await expect
      .poll(() => listed(own), slowly)
      .toMatchObject({ name: "edge0", state: "ready", epoch: 1, load });
    const { stdout } = await cluster.dsec(["node", "ls"]);
    expect(stdout).toMatch(/edge1 +ready +2 .* 64 MiB \/ 4 GiB +yes +1 +\S+ +1,2\n/);
    expect(stdout).toMatch(new RegExp(`\n2 +${second.url} +ready +2 `));
    expect((await failureOf(tenant.client.nodes.list())).code).toBe("forbidden");
    expect((await failureOf(tenant.client.nodes.drain(own.node))).code).toBe("forbidden");
  });

  it("drains a node over a restart, and sums what then waits at both gateways", async () => {
    const [box] = await dsec
      .list({ job: "train" })
      .then((all) => all.filter((it) => it.node === own.node));
    const waited = await cluster.dsec(["node", "drain", "edge0", "--wait", "--timeout", "1s"]);
    expect([waited.code, waited.stdout]).toEqual([
      124,
      expect.stringContaining("with 4 sandboxes"),
    ]);
    let isBack = false;
    // Some reach the edge after it has let go of its agents, and before it has closed its links.
    const callers = Array.from({ length: 4 }, async () => {
      while (!isBack) await (await dsec.sandbox(box.id).start("true")).wait();
    });
    const calling = Promise.all(callers).catch((error) => error);
    await dsec.sandbox(box.id).run("sleep 0.1");
    await own.kill("SIGTERM");
    await expect
      .poll(() => listed(own), slowly)
      .toMatchObject({ state: "restarting", isDraining: true });
    await own.start();
    isBack = true;
    expect(await calling).not.toBeInstanceOf(Error);
    expect((await dsec.sandbox(box.id).run("echo on")).stdout).toBe("on\n");

    const waiting = [dsec, cluster.clientOf(second)].map((it) =>
      placeOf({ job: "late", cloud: false }, it),
    );
    const queuedOf = async (client) => (await client.overview()).totals.queued;
    await expect.poll(() => queuedOf(dsec), slowly).toBe(2);
    expect(await queuedOf(tenant.client)).toBe(0);
    expect(await scrape(first, apiKey)).toMatchObject({
      dsec_queue_sandboxes: 1,
      'dsec_cluster_nodes{state="draining"}': 1,
    });
    expect((await cluster.dsec(["node", "undrain", String(own.node)])).code).toBe(0);
    expect(await Promise.all(waiting)).toEqual([own.node, own.node]);
    await dsec.removeMany({ job: "late" });
  });

  it("shows a project only its own part, and its text as text", async () => {
    const [box] = await tenant.client.list();
    await tenant.client.sandbox(box.id).run("sleep 9", { timeoutMs: 50 });
    const timeout = { outcome: "timeout", platformFault: false, sandboxes: 0, commands: 1 };
    await expect
      .poll(() => tenant.client.overview(), slowly)
      .toMatchObject({
        ...{ project: "tenant", cluster: null, outcomes: [timeout] },
        totals: { running: 2, requested: { cpu: 2, memoryMiB: 64 } },
        jobs: [{ job: hostileJob, running: 2 }],
      });
    const { stdout } = await cluster.dsec(["top"], { DSEC_API_KEY: tenant.secret });
    expect(stdout).toMatch(/<img src=x onerror="alert\(1\)">.* 2 +0 +0 /);
    expect(stdout.replaceAll("\n", "")).not.toMatch(/\p{Cc}|\u202e|train|edge0/u);
    const whole = JSON.parse((await cluster.dsec(["top", "--json"])).stdout);
    expect(whole.jobs.slice(0, 2).map(({ job }) => job)).toEqual(["train", hostileJob]);
  });

  it("keeps top fresh on a terminal, and gives the terminal back", async () => {
    const command = `stty rows 16 cols 80; ${process.execPath} dist/cli/main.js top --every 1s`;
    const env = { ...process.env, TERM: "xterm", DSEC_URL: first.url, DSEC_API_KEY: apiKey };
    const terminal = spawn("script", ["-qec", command, "/dev/null"], { env });
    let shown = "";
    terminal.stdout.setEncoding("utf8").on("data", (text) => (shown += text));
    const closed = once(terminal, "close");
    try {
      await expect.poll(() => shown.split("\x1b[H").length, slowly).toBeGreaterThan(2);
    } finally {
      terminal.stdin.write("q");
    }
    expect(await closed).toEqual([0, null]);
    const screen = shown.split("\x1b[H")[1];
    expect(screen).toMatch(/6 running[^]*train[^]*and \d more[^]*edge\d/);
    const lines = stripVTControlCharacters(screen).split(/\r*\n/);
    expect(lines.length).toBeLessThanOrEqual(16);
    expect(lines.filter((it) => it.length > 80)).toEqual([]);
    expect(lines.find((it) => it.includes("train"))).toMatch(/ MiB +128 MiB$/);
    expect([shown.includes("\x1b[2J"), shown.endsWith("\x1b[?1049l")]).toEqual([false, true]);
  });

  it("has metrics that name no tenant, and all that the alert rules read", async () => {
    const statusWith = async (key) => (await get(first, "/metrics", key)).status;
    expect([await statusWith(), await statusWith(tenant.secret)]).toEqual([401, 403]);
    await failureOf(dsec.create({ image: "absent" }));
    await failureOf(dsec.create({ ...small, memoryMiB: 2 ** 20 }));
    await get(first, "/v1/no/such/route", apiKey);
    const box = await dsec.create({ ...small, cloud: false });
    await box.pause();
    await expect
      .poll(async () => (await dsec.overview()).jobs, slowly)
      .toContainEqual(
        expect.objectContaining({ job: "", paused: 1, requested: { cpu: 0, memoryMiB: 0 } }),
      );
    await box.remove();

    const [gateway, edge] = [await scrape(first, apiKey), await scrape(own)];
    expect(gateway).toMatchObject({
      'dsec_creates_total{result="ready"}': 7,
      'dsec_creates_total{result="refused"}': 2,
      'dsec_placements_total{result="unplaceable"}': 1,
      'dsec_create_duration_seconds_count{backend="container"}': 7,
      'dsec_http_requests_total{route="sandboxes.create",status="201"}': 7,
      'dsec_http_requests_total{route="none",status="404"}': 1,
      dsec_cluster_memory_capacity_bytes: 8 * 2 ** 30,
      dsec_database_up: 1,
    });
    expect(edge).toMatchObject({
      'dsec_node_sandboxes{state="running"}': 4,
      'dsec_sandboxes_ended_total{outcome="stopped",platform_fault="false"}': 3,
      'dsec_sandbox_operations_total{operation="pause",result="ok"}': 1,
      'dsec_sandbox_start_duration_seconds_count{backend="container"}': 3,
      dsec_node_memory_requested_bytes: 128 * 2 ** 20,
      dsec_node_gateways: 2,
    });
    const series = Object.keys({ ...gateway, ...edge });
    expect(series.filter((it) => /tenant|train|busybox|sb-/.test(it))).toEqual([]);
    const names = new Set(series.map((it) => it.split("{")[0]));
    const ruled = readFileSync("deploy/prometheus/alerts.yaml", "utf8").match(/dsec_\w+/g);
    expect(ruled.filter((it) => !names.has(it))).toEqual([]);
    const page = readFileSync("docs/monitoring.md", "utf8");
    const families = [...names].map((it) => it.replace(/_(bucket|sum|count)$/, ""));
    const isNamed = (it) => page.includes(it.replace(/_(capacity|requested|used)_/, "_KIND_"));
    expect(families.filter((it) => it.startsWith("dsec_") && !isNamed(it))).toEqual([]);
  });

  describeDashboard(() => ({ cluster, tenant, hostileJob }));

  describe("in trouble", () => {
    it("goes on without the database, and with an edge out of reach", async () => {
      expect((await failureOf(dsec.nodes.remove("edge1"))).message).toContain("still reaches");
      await Promise.all([cluster.postgres.kill(), cloud.kill()]);
      try {
        await expect
          .poll(() => dsec.overview(), slowly)
          .toMatchObject({
            notices: [
              expect.stringContaining("database"),
              expect.stringContaining("1 node, last seen with 2"),
            ],
            totals: { running: 4 },
            cluster: { gateways: [{ state: "no-database" }, { state: "no-database" }] },
          });
        expect(await listed(cloud)).toMatchObject({ state: "unreachable", gateways: [] });
        expect(await scrape(first, apiKey)).toMatchObject({ dsec_database_up: 0 });
        const hasty = cluster.clientOf(first, { retryMs: 0 });
        expect((await failureOf(hasty.nodes.remove("edge1"))).code).toBe("unavailable");
      } finally {
        await cluster.postgres.start();
      }
      const states = async () => (await dsec.nodes.list()).gateways.map(({ state }) => state);
      await expect.poll(states, slowly).toEqual(["ready", "ready"]);
    });

    it("gives up on a node by hand, and fences it if it returns", async () => {
      await cluster.clientOf(second).nodes.remove("edge1");
      expect(await listed(cloud)).toBeUndefined();
      const lost = { outcome: "lost", platformFault: true, sandboxes: 1, commands: 0 };
      await expect
        .poll(async () => (await tenant.client.overview()).outcomes, slowly)
        .toContainEqual(lost);

      await cloud.start("node.name=edge0");
      await expect
        .poll(() => listed(cloud), slowly)
        .toMatchObject({ epoch: 2, load: { sandboxes: 0 } });
      const unclear = await cluster.dsec(["node", "drain", "edge0", "egde0"]);
      expect(unclear.code).toBe(2);
      expect(unclear.stderr).toContain('the nodes 0, 1 are all named "edge0"');
      expect(unclear.stderr).toContain('did you mean "edge0"?');
      expect((await dsec.overview()).outcomes).toContainEqual({ ...lost, sandboxes: 2 });
    });

    it("waits until a drained node is empty, and until an undrained one admits", async () => {
      const draining = cluster.dsec(["node", "drain", String(own.node), "--wait"]);
      await expect.poll(async () => (await listed(own)).state, slowly).toBe("draining");
      await Promise.all([dsec, tenant.client].map((it) => it.removeMany({ all: true })));
      expect(await draining).toMatchObject({
        code: 0,
        stdout: expect.stringContaining("is drained"),
      });
      expect((await dsec.nodes.undrain(own.node)).load.isAdmitting).toBe(true);
    });

    it("has logged it all, as JSON or as text, without a secret", async () => {
      expect(
        (await cluster.dsec(["policy", "apply", "--set", "policy.queueTimeout=3m"])).code,
      ).toBe(0);
      await expect.poll(() => cloud.log, slowly).toContain('"event":"policy-changed"');
      const [ofGateway, ofEdge] = [linesOf(second), linesOf(cloud)];
      const events = [
        "ready",
        "node-joined",
        "node-restarting",
        "database-down",
        "database-up",
        "node-removed",
      ];
      expect(ofGateway.map(({ event }) => event)).toEqual(expect.arrayContaining(events));
      expect(ofEdge).toContainEqual({
        ...{ time: expect.stringMatching(/^\d{4}-.*Z$/), level: "warn", role: "edge" },
        ...{ event: "platform-fault", message: expect.stringContaining("ended as lost") },
        ...{ node: cloud.node, sandbox: expect.stringMatching(/^sb-/), project: "tenant" },
        ...{ job: hostileJob, outcome: "lost", reason: "its node was declared lost" },
      });
      expect(ofEdge.filter(({ event }) => event === "undrained")).toEqual([]);
      expect(first.log).toMatch(/Z node \d \(edge0\) is draining\n/);
      const all = [first, second, own, cloud].map(({ log }) => log).join("");
      for (const it of [apiKey, joinToken, tenant.secret, "\x1b"]) expect(all).not.toContain(it);
    });
  });
});
