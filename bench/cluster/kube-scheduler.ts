/** kube-scheduler binding pods that are already stored, to nodes that have no kubelet. */
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { forEachAtOnce } from "../../src/sdk/at-once.ts";
import { KubeApiserver } from "../../test/cluster/kube-apiserver.ts";
import { show } from "../show.ts";

const pods = "/api/v1/namespaces/default/pods";
const pollMs = 250;
const limitMs = 600_000;

function nodeOf(name: string): object {
  const room = { cpu: "192", memory: "1536Gi", pods: "3200" };
  const conditions = [{ type: "Ready", status: "True" }];
  return { metadata: { name }, status: { capacity: room, allocatable: room, conditions } };
}

/** It overcommits only by requests below limits, so each asks for what a sandbox uses. */
function podOf(name: string): object {
  const resources = {
    requests: { cpu: "80m", memory: "110Mi" },
    limits: { cpu: "4", memory: "4Gi" },
  };
  return { metadata: { name }, spec: { containers: [{ name: "task", image: "task", resources }] } };
}

async function isBound(kube: KubeApiserver, name: string): Promise<boolean> {
  const pod = JSON.parse(await kube.ask("GET", `${pods}/${name}`)) as {
    spec: { nodeName?: string };
  };
  return pod.spec.nodeName !== undefined;
}

/** Gives the binds a second, from the first to the last. Its start and the pods' creation are left out. */
export async function measureKubeScheduler(nodeCount: number, podCount: number): Promise<number> {
  const kube = new KubeApiserver();
  const namesOf = (count: number): string[] =>
    Array.from({ length: count }, (_, at) => `n${String(at).padStart(7, "0")}`);
  const post = async (path: string, body: object): Promise<void> =>
    void (await kube.ask("POST", path, body));
  try {
    await kube.start(
      ...["--disable-admission-plugins=ServiceAccount,TaintNodesByCondition"],
      ...["--enable-priority-and-fairness=false", "--max-mutating-requests-inflight=0"],
    );
    await forEachAtOnce(namesOf(nodeCount), 16, (it) => post("/api/v1/nodes", nodeOf(it)));
    const names = namesOf(podCount);
    const storingMs = performance.now();
    await forEachAtOnce(names, 64, (it) => post(pods, podOf(it)));
    show(
      "kube-apiserver, pods stored a second",
      (1000 * podCount) / (performance.now() - storingMs),
    );

    const config = join(kube.folder, "scheduler.json");
    const settings = {
      ...{ apiVersion: "kubescheduler.config.k8s.io/v1", kind: "KubeSchedulerConfiguration" },
      clientConnection: { kubeconfig: kube.kubeconfig, qps: 50_000, burst: 50_000 },
      leaderElection: { leaderElect: false },
    };
    writeFileSync(config, JSON.stringify(settings));
    kube.run("kube-scheduler", [`--config=${config}`, "--secure-port=0"]);
    const untilMs = performance.now() + limitMs;
    const timeOf = async (isSo: () => Promise<boolean>): Promise<number> => {
      for (; !(await isSo()); await sleep(pollMs)) {
        if (performance.now() > untilMs) throw new Error("kube-scheduler left pods unbound");
      }
      return performance.now();
    };
    // It takes them in the order of their names. A list would cost the server more, so it comes last.
    const firstMs = await timeOf(() => isBound(kube, names[0]!));
    await timeOf(() => isBound(kube, names.at(-1)!));
    const unbound = `${pods}?limit=1&fieldSelector=spec.nodeName%3D`;
    let askedAtMs = 0;
    await timeOf(async () => {
      askedAtMs = performance.now();
      return (
        (JSON.parse(await kube.ask("GET", unbound)) as { items: unknown[] }).items.length === 0
      );
    });
    return (1000 * podCount) / (askedAtMs - firstMs);
  } finally {
    await kube.stop();
  }
}
