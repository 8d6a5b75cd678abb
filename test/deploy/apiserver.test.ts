import { X509Certificate } from "node:crypto";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { kubernetesProgram } from "../../scripts/kubernetes.js";
import { KubeApiserver } from "../cluster/kube-apiserver.ts";
import { describeLive } from "../live/machine.ts";
import { chart, helmProgram, render, runProgram, secretOf, withValues } from "./chart.ts";

const passedOn = {
  env: [{ name: "AWS_REGION", value: "eu-west-1" }],
  envFrom: [{ secretRef: { name: "s3" } }],
  volumes: [{ name: "layers", persistentVolumeClaim: { claimName: "layers" } }],
  volumeMounts: [{ name: "layers", mountPath: "/layers" }],
  ...{ podAnnotations: { note: "a: b" }, serviceAccountName: "s3", priorityClassName: "high" },
  tolerations: [{ key: "dsec", operator: "Exists" }],
  affinity: { podAntiAffinity: {} },
};

/** The other side of each choice. */
const ownEverything = {
  image: { repository: "dsec", tag: "1", pullSecrets: ["pull"] },
  secrets: { existingSecret: "keys" },
  database: { existingSecret: "db", key: "uri" },
  tls: { existingSecret: "cert", hasAuthority: false },
  ...{ ipv6: true, files: { "policy.ts": "export {};\n" } },
  service: { type: "LoadBalancer", port: 443, annotations: { note: "a" } },
  gateway: { ...passedOn, maxUnavailable: "50%" },
  edge: { ...passedOn, maxUnavailable: 3, cpuRequest: 2, join: "https://dsec.example" },
};

function apiserverTests() {
  let server;
  const run = (name, args, input) =>
    runProgram(name, args, { input, kubeconfig: server.kubeconfig });
  const list = async (path) => JSON.parse(await server.ask("GET", path)).items;

  async function release(verb, values) {
    const { flags, input } = withValues(values);
    await run("helm", [verb, "dsec", chart, ...flags], input);
    const secrets = await list(
      "/api/v1/namespaces/rl/secrets?fieldSelector=type!=helm.sh/release.v1",
    );
    return secrets.map(({ metadata: { name }, data }) => ({
      ...{ kind: "Secret", metadata: { name }, data },
    }));
  }

  beforeAll(async () => {
    server = new KubeApiserver();
    await server.start();
    const labels = { "pod-security.kubernetes.io/warn": "restricted" };
    await server.ask("POST", "/api/v1/namespaces", { metadata: { name: "rl", labels } });
  });
  afterAll(() => server.stop());

  it("passes strict validation, with only the edge's pods privileged", async () => {
    const strictly = ["create", "--dry-run=server", "--validate=strict", "--filename=-"];
    const create = (items) =>
      run("kubectl", strictly, JSON.stringify({ apiVersion: "v1", kind: "List", items }));
    const objects = await render();
    for (const items of [objects, await render(ownEverything)]) {
      const { out, err } = await create(items);
      expect(out.match(/ created /g)).toHaveLength(items.length);
      expect(err.trim().split("\n")).toEqual([expect.stringMatching(/PodSecurity.*"edge"/)]);
    }
    const edge = objects.find(({ kind }) => kind === "DaemonSet");
    edge.spec.template.spec.hostPid = true;
    await expect(create([edge])).rejects.toThrow(/unknown field.*hostPid/);
  });

  it("keeps its secrets over upgrades and a new install, and signs for new names", async () => {
    const first = await release("install", {});
    expect(first).toHaveLength(4);
    expect(await release("upgrade", { policy: { queueTimeout: "7m" } })).toEqual(first);
    const generations = async (kind) =>
      (await list(`/apis/apps/v1/namespaces/rl/${kind}`)).map((it) => it.metadata.generation);
    expect([await generations("deployments"), await generations("daemonsets")]).toEqual([[2], [1]]);

    const renamed = await release("upgrade", { tls: { extraNames: ["dsec.example"] } });
    const certificate = new X509Certificate(secretOf(renamed, "dsec-tls", "tls.crt"));
    const authority = new X509Certificate(secretOf(first, "dsec-tls", "ca.crt"));
    expect(certificate.checkHost("dsec.example")).toBeDefined();
    expect(certificate.verify(authority.publicKey)).toBe(true);

    await run("helm", ["uninstall", "dsec", "--namespace", "rl"]);
    const lasting = (secrets) => secrets.filter((it) => it.metadata.name !== "dsec-tls");
    expect(lasting(await release("install", {}))).toEqual(lasting(first));
  });
}

describe.runIf(process.env.DSEC_SLOW)("the chart (DSEC_SLOW=1)", () => {
  describeLive("on a kube-apiserver", [helmProgram, kubernetesProgram("etcd")], apiserverTests);
});
