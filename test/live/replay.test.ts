import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { dsec } from "../cli/bin.ts";
import { describeLive } from "./machine.ts";
import { drivers, useRig } from "./rig.ts";

describeLive("the recording of a live daemon", ["crun"], () => {
  const rig = useRig(drivers.fncall, "recording=1MiB", "policy.projects.default.sandboxes=100");
  const segments = (kind) => readdirSync(join(rig.daemon.folder, "recordings", kind)).sort();
  const work = (calls) =>
    Promise.all(
      Array.from({ length: 8 }, async () => {
        for (let at = 0; at < calls / 8; at++)
          await rig.dsec.call({ image: "busybox", argv: ["true"] });
      }),
    );
  async function replay(...flags) {
    const { code, out } = await dsec(".", "replay", rig.daemon.folder, "--json", ...flags);
    return { code, ...JSON.parse(out) };
  }

  it("replays without a mismatch after rotation and after kill -9, within its bound", async () => {
    await work(400);
    expect(segments("node")[0]).not.toBe("00000001.jsonl");
    const interrupted = work(80);
    await rig.dsec.create({ image: "busybox", ttlMs: 300 });
    await rig.daemon.kill();
    const afterKill = await replay();
    expect(afterKill).toMatchObject({ code: 0, mismatches: 0 });
    expect(afterKill.decisions).toBeGreaterThan(1000);

    await rig.daemon.start();
    await interrupted;
    expect(await replay()).toMatchObject({ code: 0, mismatches: 0 });
    await rig.daemon.kill("SIGTERM");
    const sizes = segments("node").map(
      (it) => statSync(join(rig.daemon.folder, "recordings/node", it)).size,
    );
    expect(sizes.reduce((a, b) => a + b)).toBeLessThan(1.1 * 2 ** 20);
  });

  it.each(["policy.overcommit=none", "policy.maxConcurrentStarts=1"])(
    "has mismatches under %s",
    async (change) => {
      const { code, mismatches } = await replay("--set", change);
      expect([code, mismatches > 0]).toEqual([1, true]);
    },
  );
});
