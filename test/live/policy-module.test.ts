import { rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, expect, it, vi } from "vitest";
import { dsec } from "../cli/bin.ts";
import { describeLive } from "./machine.ts";
import { drivers, useRig } from "./rig.ts";

const source = `
import type { PlacementPolicy } from "dsec-ts";
export const placement: PlacementPolicy = {
  name: "mine",
  sampleSize: 1,
  filter: (_, spec) => spec.memoryMiB !== 77,
  score() { throw new Error("oops"); },
};
export const overcommit = {
  memory: { name: "late", predictPeak: async () => { throw new Error("later"); } },
};`;

describeLive("a daemon with a policy module", ["crun"], () => {
  const path = join(tmpdir(), `dsec-policy-${crypto.randomUUID()}.ts`);
  beforeAll(() => writeFileSync(path, source, { flag: "wx" }));
  afterAll(() => rmSync(path));
  const quick = ["policy.warmUp.period=0s", "policy.queueTimeout=1s"];
  const rig = useRig(drivers.crun, `policy.module=${path}`, ...quick);

  it("obeys what works of it", async () => {
    // The SDK would try again for a minute.
    const { status } = await fetch(`${rig.daemon.url}/v1/sandboxes`, {
      method: "POST",
      headers: { authorization: `Bearer ${rig.daemon.apiKey}`, "content-type": "application/json" },
      body: JSON.stringify({ image: "busybox", memoryMiB: 77 }),
    });
    expect(status).toBe(429);
  });

  it("outlives what fails, warns sparingly, and replays without a mismatch", async () => {
    await vi.waitUntil(() => rig.daemon.log.includes("predictPeak returned a promise"), 30_000);
    for (let made = 0; made < 3; made++) await rig.create({ memoryMiB: 64 });
    // Four picks have failed, and a slow machine may see a second minute.
    expect(rig.daemon.log.match(/policy "mine": score threw Error: oops/g).length).toBeLessThan(3);
    await rig.daemon.kill("SIGTERM");
    const { code, out, err } = await dsec(".", "replay", rig.daemon.folder, "--json");
    await rig.daemon.start();
    expect({ code, ...JSON.parse(out) }).toMatchObject({ code: 0, mismatches: 0 });
    expect(err).toContain("score threw Error: oops");
  });
});
