/** A real kube-apiserver and etcd on loopback, for tests and benchmarks. */
import { type ChildProcess, spawn } from "node:child_process";
import { generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, openSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { Agent, request } from "node:https";
import { type AddressInfo, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { kubernetesProgram } from "../../scripts/kubernetes.js";

const token = "test-token";
const readyWithinMs = 120_000;

async function freePort(): Promise<number> {
  const server = createServer();
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = server.address() as AddressInfo;
  await new Promise((resolve) => server.close(resolve));
  return port;
}

export class KubeApiserver {
  readonly folder = mkdtempSync(join(tmpdir(), "dsec-kube-"));
  readonly kubeconfig = join(this.folder, "kubeconfig");
  private url = "";
  private readonly children: ChildProcess[] = [];
  // It makes its own certificate.
  private readonly agent = new Agent({ keepAlive: true, rejectUnauthorized: false });

  async start(...flags: string[]): Promise<void> {
    const at = (name: string): string => join(this.folder, name);
    const [client, peer, port] = [await freePort(), await freePort(), await freePort()];
    const [etcd, peers] = [`http://127.0.0.1:${client}`, `http://127.0.0.1:${peer}`];
    this.url = `https://127.0.0.1:${port}`;
    const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
    writeFileSync(at("accounts.key"), privateKey.export({ type: "pkcs1", format: "pem" }));
    writeFileSync(at("tokens.csv"), `${token},admin,admin,system:masters\n`);
    const config = {
      ...{ apiVersion: "v1", kind: "Config", "current-context": "test" },
      clusters: [{ name: "test", cluster: { server: this.url, "insecure-skip-tls-verify": true } }],
      users: [{ name: "test", user: { token } }],
      contexts: [{ name: "test", context: { cluster: "test", user: "test" } }],
    };
    writeFileSync(this.kubeconfig, JSON.stringify(config), { mode: 0o600 });
    this.run("etcd", [
      ...[
        `--data-dir=${at("etcd")}`,
        `--listen-client-urls=${etcd}`,
        `--listen-peer-urls=${peers}`,
      ],
      ...[`--advertise-client-urls=${etcd}`, `--initial-advertise-peer-urls=${peers}`],
      `--initial-cluster=default=${peers}`,
    ]);
    this.run("kube-apiserver", [
      ...[`--etcd-servers=${etcd}`, "--bind-address=127.0.0.1", `--secure-port=${port}`],
      ...["--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none"],
      ...[`--cert-dir=${at("certs")}`, `--token-auth-file=${at("tokens.csv")}`],
      ...["--authorization-mode=RBAC", "--service-cluster-ip-range=10.96.0.0/24"],
      ...["key-file", "signing-key-file"].map(
        (it) => `--service-account-${it}=${at("accounts.key")}`,
      ),
      ...[
        "--service-account-issuer=https://kubernetes.default.svc",
        "--allow-privileged",
        ...flags,
      ],
    ]);
    for (const untilMs = Date.now() + readyWithinMs; ; await sleep(250)) {
      if (await this.ask("GET", "/readyz").then(Boolean, () => false)) return;
      if (Date.now() < untilMs && this.children.every((it) => it.exitCode === null)) continue;
      throw new Error(readFileSync(at("kube-apiserver.log"), "utf8").slice(-4000));
    }
  }

  /** One of Kubernetes' daemons, until `stop`. Its log is in `folder`. */
  run(program: string, args: readonly string[]): void {
    const log = openSync(join(this.folder, `${program}.log`), "a");
    this.children.push(spawn(kubernetesProgram(program), args, { stdio: ["ignore", log, log] }));
  }

  ask(method: string, path: string, body?: object): Promise<string> {
    const headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
    return new Promise((resolve, reject) => {
      const out = request(this.url + path, { method, headers, agent: this.agent }, (response) => {
        const settle = response.statusCode! < 300 ? resolve : (it: string) => reject(new Error(it));
        text(response).then(settle, reject);
      });
      out.on("error", reject).end(body && JSON.stringify(body));
    });
  }

  async stop(): Promise<void> {
    this.agent.destroy();
    for (const child of this.children.toReversed()) {
      if (child.kill("SIGKILL")) await once(child, "exit");
    }
    rmSync(this.folder, { recursive: true, force: true });
  }
}
