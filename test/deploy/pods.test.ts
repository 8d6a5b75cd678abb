/** The chart's arguments, variables and files on the real daemons, in a network of their own. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmdirSync } from "node:fs";
import { rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, expect, it } from "vitest";
import { mountedHierarchies } from "../../src/runtime/backends/cgroups/hierarchy.ts";
import { inheritCpuset } from "../../src/runtime/backends/cgroups/refuges.ts";
import { bin, succeed } from "../cli/bin.ts";
import { postgresProgram, startPostgres } from "../cluster/postgres.ts";
import { isAlive, pidsWith } from "../live/host.ts";
import { describeLive, makeBusyboxRoot } from "../live/machine.ts";
import { containerOf, find, helmProgram, render, secretOf } from "./chart.ts";

const service = "dsec-gateway.rl.svc";
const addresses = { service: "192.0.2.1", gateway: "192.0.2.2", edge: "192.0.2.3" };
const networkScript = `ip link set lo up
for address in ${Object.values(addresses).join(" ")}; do ip address add $address dev lo; done
mount --bind "$0" /etc/hosts; echo; read _`;
const joinScript = `for it in $CGROUPS; do echo 0 > $it/cgroup.procs; done; exec "$@"`;

const programs = [helmProgram, postgresProgram, "crun", "nbdfuse", "nft", "ip"];

describeLive("the chart's pods", programs, () => {
  const children = [];
  let folder, podCgroups, postgres, within, objects, edge;

  /** Its files are not where the pod has them, and `dsec-on-host` needs the image. */
  function podOf(kind, role) {
    const fields = { "status.podIP": addresses[role], "spec.nodeName": "10.1.2.3" };
    const workload = find(objects, kind, `dsec-${role}`);
    const { args, env, mounts } = containerOf(objects, workload, join(folder, role), fields);
    const moved = (arg) =>
      mounts.reduce((text, it) => text.replace(`=${it.mountPath}`, `=${it.source}`), arg);
    return { args: args.map(moved), env };
  }

  function start({ args, env }, cgroups = []) {
    const command = ["sh", "-ec", joinScript, "sh", process.execPath, bin, ...args];
    const child = spawn("nsenter", [...within, ...command], {
      env: { PATH: process.env.PATH, CGROUPS: cgroups.join(" "), ...env },
    });
    children.push(child);
    let log = "";
    return new Promise((resolve, reject) => {
      child.stderr.on("data", (text) => (log += text).includes("is ready") && resolve(child));
      child.on("close", () => reject(new Error(log)));
    });
  }

  function startEdge() {
    for (const it of podCgroups) mkdirSync(it);
    podCgroups.filter((it) => it.includes("cpuset")).forEach(inheritCpuset);
    return start(edge, podCgroups);
  }

  /** As the kubelet does once the container has ended. */
  async function destroyPodCgroups() {
    const present = podCgroups.filter(existsSync);
    const members = () =>
      present.flatMap((it) => readFileSync(`${it}/cgroup.procs`, "utf8").match(/\d+/g) ?? []);
    for (const pid of new Set(members())) process.kill(Number(pid), "SIGKILL");
    while (members().length > 0) await sleep(20);
    for (const it of present) rmdirSync(it);
  }

  async function stop(child) {
    if (child.kill("SIGTERM")) await once(child, "exit");
  }

  async function dsec(...args) {
    const env = [
      `DSEC_URL=https://${service}:7420`,
      `DSEC_API_KEY=${secretOf(objects, "dsec-keys", "DSEC_API_KEY")}`,
      `DSEC_CA_FILE=${folder}/edge/tls/ca.crt`,
    ];
    return (await succeed(".", "nsenter", ...within, "env", ...env, bin, ...args)).trim();
  }

  beforeAll(async () => {
    folder = mkdtempSync(join(tmpdir(), "dsec-pod-"));
    podCgroups = mountedHierarchies().map((it) => join(it.mountPoint, basename(folder)));
    writeFileSync(join(folder, "hosts"), `${addresses.service} ${service}\n`);
    const holder = spawn("unshare", ["-n", "-m", "sh", "-ec", networkScript, `${folder}/hosts`]);
    children.push(holder);
    within = ["--target", String(holder.pid), "--net", "--mount"];
    const values = {
      database: { existingSecret: "db" },
      policy: { module: "policy.ts" },
      files: { "policy.ts": readFileSync("examples/policy.ts", "utf8") },
      // A folder that both can reach stands for a shared one.
      config: { layers: { store: join(folder, "layers"), onDemand: true } },
      edge: { config: { node: { drivers: ["oci"] } } },
    };
    [objects, postgres] = await Promise.all([
      render(values),
      startPostgres({ settings: ["fsync=off"] }),
      once(holder.stdout, "data"),
    ]);
    const data = { DSEC_DB: Buffer.from(postgres.url).toString("base64") };
    objects.push({ kind: "Secret", metadata: { name: "db" }, data });
    edge = podOf("DaemonSet", "edge");
    await start(podOf("Deployment", "gateway"));
  });

  afterAll(async () => {
    try {
      await dsec("rm", "--all");
    } finally {
      for (const child of children.toReversed()) await stop(child);
      await destroyPodCgroups();
      await postgres?.stop();
      rmSync(folder, { recursive: true, force: true });
    }
  });

  it("serve a sandbox over TLS that outlives all of its edge's cgroups", async () => {
    const root = makeBusyboxRoot(join(folder, "root"));
    const [first] = await Promise.all([startEdge(), dsec("image", "import", "busybox", root)]);
    const id = await dsec("create", "--image=busybox", "--memory=32MiB", "--network");
    const services = pidsWith(`${folder}/edge/data/edge/`).filter((pid) =>
      readFileSync(`/proc/${pid}/cmdline`, "utf8").includes("main.js"),
    );
    expect(services).toHaveLength(2);
    await stop(first);
    await destroyPodCgroups();
    await startEdge();

    expect(services.filter(isAlive)).toEqual(services);
    const routes = await dsec("exec", id, "--", "sh", "-ec", "cat /bin/bash >/dev/null; ip route");
    expect(routes).toContain("default via");
    const { nodes } = JSON.parse(await dsec("node", "ls", "--json"));
    expect(nodes).toMatchObject([{ name: "10.1.2.3", state: "ready" }]);
  });
});
