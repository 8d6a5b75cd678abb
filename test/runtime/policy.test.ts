/** Versions of the policy on a gateway without edges, and modules on their way between machines. */
import * as Effect from "effect/Effect";
import { cpSync, mkdirSync, readdirSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, it } from "vitest";
import { readWantedPolicy } from "../../src/cli/policy-input.ts";
import { loadConfig } from "../../src/config/load.ts";
import { loadPolicyModule } from "../../src/config/policy-module.ts";
import { LiveConfig } from "../../src/runtime/config.ts";
import { startGateway } from "../../src/runtime/gateway/gateway.ts";
import { LiveCore } from "../../src/runtime/live-core.ts";
import { blockOf, settingsOf } from "../../src/runtime/policy/block.ts";
import { PolicyFollower } from "../../src/runtime/policy/follower.ts";
import { packModule, unpackModule } from "../../src/runtime/policy/module-files.ts";
import { Dsec } from "../../src/sdk/index.ts";
import { readScenario } from "../../src/sim/scenario/load.ts";
import { tempFolder } from "../sim/run.ts";

function withGateway(folder, overrides, use) {
  const warnings = [];
  const config = loadConfig(LiveConfig, { overrides }).value;
  const options = {
    folder,
    config,
    host: "127.0.0.1",
    port: 0,
    adminKey: "key",
    joinToken: "join",
  };
  const serve = Effect.gen(function* () {
    const gateway = yield* startGateway({ ...options, warn: (it) => warnings.push(it) });
    yield* gateway.serve;
    const dsec = new Dsec({ url: gateway.url, apiKey: "key" });
    const running = () => gateway.services.cluster.policy.settings;
    const using = () => use(dsec.policy, running, warnings).finally(() => dsec.close());
    return yield* Effect.promise(using);
  });
  return Effect.runPromise(Effect.scoped(serve));
}

function tree(files) {
  const folder = tempFolder();
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), text);
  }
  return folder;
}

describe("a gateway's policy", () => {
  it("follows its configuration only when that has changed", async () => {
    let folder = tempFolder();
    const limitAfter = (set, act = async () => {}) => {
      // A store stays locked until its process ends.
      cpSync(folder, (folder = tempFolder()), { recursive: true });
      return withGateway(folder, set, async (policy, running, warnings) => {
        await act(policy);
        return [(await policy.status()).version, running().queueLimit, warnings.length];
      });
    };
    const apply = (policy) => policy.apply({ policy: { queueLimit: 2 } });
    expect(await limitAfter(["policy.queueLimit=1"], apply)).toEqual([2, 2, 0]);
    expect(await limitAfter(["policy.queueLimit=1"])).toEqual([2, 2, 1]);
    expect(await limitAfter(["policy.queueLimit=3"])).toEqual([3, 3, 0]);
    // As a gateway with a new data folder would start: without a block, and with the last one.
    rmSync(join(folder, "gateway/configured-policy.v1"));
    expect(await limitAfter([], apply)).toEqual([4, 2, 0]);
    expect(await limitAfter(["policy.queueLimit=3"])).toEqual([4, 2, 1]);
    expect(await limitAfter([])).toEqual([5, 100_000, 0]);
  });

  it("goes back a step at a time, and takes a repeated request once", () =>
    withGateway(tempFolder(), [], async (policy, running) => {
      const versionAfter = async (changing) => (await changing).after.version;
      for (const queueLimit of [2, 3, 3]) await policy.apply({ policy: { queueLimit } });
      expect(await versionAfter(policy.rollback({ key: "once" }))).toBe(2);
      expect(await versionAfter(policy.rollback({ key: "once" }))).toBe(2);
      expect(await versionAfter(policy.rollback())).toBe(1);
      await expect(policy.rollback()).rejects.toThrow("no version came before 1");
      await policy.rollback({ to: 3, note: "it was fine" });
      await expect.poll(() => running().queueLimit).toBe(3);
      const history = (await policy.history()).map((it) => `${it.action} ${it.version}`);
      expect(history.join()).toBe("rollback 3,rollback 1,rollback 2,apply 3,apply 2,configure 1");
    }));

  it("takes --set alone as a change of what is in force", () =>
    withGateway(tempFolder(), ["policy.queueLimit=7"], async (policy) => {
      const set = ["policy.placement.name=random", "policy.pressure.evictAt=99%"];
      const { differences } = await policy.apply(await readWantedPolicy(policy, undefined, set));
      expect(differences.map((it) => `${it.setting} ${it.to} ${it.actsOn}`)).toEqual([
        ...["placement.k null gateways", "placement.name random gateways"],
        ...["placement.weight null gateways", "pressure.evictAt 0.99 edges"],
      ]);
    }));

  it("refuses what is wrong before anything changes", async () => {
    const folder = tempFolder();
    await withGateway(folder, [], async (policy) => {
      const module = (text, path = "p.ts") => ({
        module: { entry: path, files: [{ path, text }] },
      });
      for (const [request, message] of [
        [{ policy: { queueTimout: "1s" } }, "did you mean queueTimeout?"],
        [{ policy: { module: "/etc/p.ts" } }, "send its files"],
        [{ edges: ["absent"] }, 'no edge has the name or number "absent"'],
        [{ ifRevision: 9 }, "has changed the policy meanwhile"],
        [module("", "../p.ts"), "expected a relative path"],
        [module(" ".repeat(3e6)), "over the limit"],
        [module("process.exit(0)"), "p.ts: it ends the process"],
      ]) {
        await expect(policy.apply({ policy: {}, ...request })).rejects.toThrow(message);
      }
      await expect(policy.promote()).rejects.toThrow("no version is on trial");
      await expect(policy.rollback({ to: 2 })).rejects.toThrow("no policy version 2");
      expect(await policy.history()).toHaveLength(1);
    });
    expect(readdirSync(join(folder, "gateway/policies")).join()).not.toContain("probe");
  });
});

it("follows a policy by its content, as a restored database gives a number out again", async () => {
  const config = loadConfig(LiveConfig).value;
  const around = { folder: tempFolder(), config, warn: expect.fail };
  const live = new LiveCore(around, { settings: config.policy });
  const follower = new PolicyFollower(around, "edge", live);
  for (const queueLimit of [1, 2]) {
    await follower.follow({ version: 4, policy: { queueLimit }, module: null });
    expect(live.policy.settings.queueLimit).toBe(queueLimit);
  }
});

describe("what is applied", () => {
  it.each(["burst", "dsec-day", "mixed", "overcommit"])(
    "is what %s is simulated under",
    async (name) => {
      const [file, set] = [`scenarios/${name}.yaml`, ["policy.pressure.minIdle=1.5s"]];
      const { policy } = await readWantedPolicy(null, file, set);
      expect(settingsOf(policy)).toEqual((await readScenario({ file, set })).policy);
      expect(blockOf(settingsOf(policy))).toEqual(policy);
    },
  );

  it.each([
    ["node: { cpu: 1 }", [], "it has no policy block"],
    ["workload: {}\npolcy: {}", [], "did you mean policy?"],
    ["policy: {}", ["cluster.nodes=1"], "begins with policy."],
  ])("is not taken from %j with %j", async (text, set, message) => {
    const file = join(tree({ "a.yaml": text }), "a.yaml");
    await expect(async () => readWantedPolicy(null, file, set)).rejects.toThrow(message);
  });

  it("holds all that a module imports by path, through links and from above its folder", async () => {
    const folder = tree({
      "mine/main.ts": `\uFEFFimport { size } from "./lib/size.js";\r
        import "../shared";
        export const placement = { name: "mine", sampleSize: size, score: () => 0 };`,
      "elsewhere/size.ts": `export const size: number = require("./n.json").n;`,
      "elsewhere/n.json": `{ "n": 7 }`,
      "shared/index.js": "",
      "mine/unused.ts": "",
    });
    symlinkSync("../elsewhere", join(folder, "mine/lib"));
    const packed = packModule(await loadPolicyModule(join(folder, "mine/main.ts")));
    rmSync(folder, { recursive: true });
    expect(packed.files.map(({ path }) => path).sort()).toEqual([
      ...["mine/lib/n.json", "mine/lib/size.ts", "mine/main.ts"],
      "shared/index.js",
    ]);
    const copy = await loadPolicyModule(unpackModule(packed, tempFolder()));
    expect(copy.policies.placement.sampleSize).toBe(7);
  });
});
