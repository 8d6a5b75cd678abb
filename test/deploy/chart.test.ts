import { readFileSync } from "node:fs";
import { expect, it } from "vitest";
import { loadConfig } from "../../src/config/load.ts";
import { LiveConfig } from "../../src/runtime/config.ts";
import { ScenarioFile } from "../../src/sim/scenario/schema.ts";
import { succeed } from "../cli/bin.ts";
import { describeLive } from "../live/machine.ts";
import { tempFile } from "../sim/run.ts";
import { find, helmProgram, render } from "./chart.ts";

// Making certificates is most of a rendering's time.
const renderPlain = (values, ...flags) => render({ tls: { enabled: false }, ...values }, ...flags);

function configOf(objects, role) {
  const text = find(objects, "ConfigMap", `dsec-${role}`).data["config.json"];
  return loadConfig(LiveConfig, { file: tempFile("config.json", text) }).value;
}

describeLive("the Helm chart", [helmProgram], () => {
  const block = "policy:\n  queueLimit: 2000000\n  overcommit: { name: static, ratio: 2.5 }\n";

  it.each([
    ["the paper's day", readFileSync("scenarios/dsec-day.yaml", "utf8")],
    ["a scenario without a block", "workload: { generator: { jobs: [{ size: 2 }] } }"],
    ["a block in another letter case", `workload: {}\n${block.replace("policy", "Policy")}`],
    ["a file from Windows", `\uFEFF${block.replaceAll("\n", "\r\n")}`],
  ])("deploys the very policy of %s", async (_, text) => {
    const file = tempFile("scenario.yaml", text);
    const objects = await renderPlain({}, "--set-file", `scenario=${file}`);
    const simulated = loadConfig(ScenarioFile, { file, includes: ["costs"] }).value.policy;
    expect(configOf(objects, "gateway").policy).toEqual(simulated);
  });

  it("restarts gateways for a new policy, and no edge", async () => {
    const both = [await renderPlain({}), await renderPlain({ policy: { queueTimeout: "7m" } })];
    const [gateways, edges] = [
      both.map((it) => find(it, "Deployment", "dsec-gateway").spec),
      both.map((it) => find(it, "DaemonSet", "dsec-edge").spec),
    ];
    expect(both.map((it) => configOf(it, "gateway").policy.queueTimeout)).toEqual([12e4, 42e4]);
    expect(gateways[1]).not.toEqual(gateways[0]);
    expect(edges[1]).toEqual(edges[0]);
  });

  it.each([
    [1400, { memory: 1_433_600, headroom: 71_680 }, "1506304Mi"],
    [0, {}, "1024Mi"],
  ])("requests all that an edge with %i GiB may use", async (sandboxMemoryGiB, sizes, memory) => {
    const objects = await renderPlain({
      config: { node: { cloud: true, maxSandboxes: 9 } },
      edge: { sandboxMemoryGiB, config: { node: { cloud: false } } },
    });
    const [{ resources }] = find(objects, "DaemonSet", "dsec-edge").spec.template.spec.containers;
    expect(resources.requests.memory).toBe(memory);
    const expected = { ...sizes, cloud: false, maxSandboxes: 9, labels: {} };
    expect(configOf(objects, "edge").node).toEqual(expected);
  });

  it.each([
    [{ image: {} }, "set image.repository"],
    [{ gateway: { replica: 3 } }, "replica"],
    [{ edge: { sandboxMemoryGiB: "8Gi" } }, "sandboxMemoryGiB"],
    [{ config: { policy: {} } }, "give it as the value policy"],
    [{ config: { node: { memory: "8GiB" } } }, "follow from edge.sandboxMemoryGiB"],
    [{ scenario: "day.yaml" }, "--set-file"],
    [{ scenario: block, policy: { queueLimit: 1 } }, "not both"],
  ])("refuses %j", async (values, cause) => {
    await expect(renderPlain(values)).rejects.toThrow(cause);
  });
});

describeLive("the systemd units", ["systemd-analyze"], () => {
  it("get no complaint from systemd", async () => {
    const units = ["gateway", "edge"].map((it) => `deploy/systemd/dsec-${it}.service`);
    // It only warns of a misspelt setting.
    const said = await succeed(".", "sh", "-c", 'systemd-analyze verify "$@" 2>&1', "sh", ...units);
    expect(said).not.toContain("dsec");
  });

  it("make the edge's folder before they hide it from the gateway", () => {
    const unit = readFileSync("deploy/systemd/dsec-gateway.service", "utf8");
    const hidden = /^InaccessiblePaths=-(.+)$/m.exec(unit)[1];
    expect(/^ExecStartPre=\+.* mkdir .* (\S+)$/m.exec(unit)?.[1]).toBe(hidden);
  });
});
