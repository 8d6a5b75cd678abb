import { createHash, randomBytes } from "node:crypto";
import { statSync } from "node:fs";
import { expect, it } from "vitest";
import { limits } from "../../src/sdk/api/limits.ts";
import { folderWith } from "../cli/bin.ts";
import { cachedMiB, folderOf, ownMiB, procOfVmm, runInGuest, sh, templatesOf } from "./tools.ts";
import { leaveTraces } from "./pauses.ts";

const patiently = { timeout: 90_000, interval: 500 };
const sumOf = (bytes) => createHash("md5").update(bytes).digest("hex");

/** For a rig whose `vm.coldAfter` is short. */
export function givingBackTests(rig) {
  it("goes back to the host when it is freed, and leaves the template as it was", async () => {
    const memory = folderOf(rig, "templates", templatesOf(rig)[0], "memory");
    const before = statSync(memory);
    const box = await rig.create();
    await sh(box, "dd if=/dev/zero of=/dev/shm/held bs=1M count=120 2>/dev/null");
    const fullMiB = ownMiB(box);
    await sh(box, "rm /dev/shm/held");
    await expect.poll(() => fullMiB - ownMiB(box), patiently).toBeGreaterThan(90);
    const after = statSync(memory);
    expect(after.mtimeMs).toBe(before.mtimeMs);
    // A hole would take blocks away. Writing a new file back may add one, for its extents.
    expect(after.blocks).toBeGreaterThanOrEqual(before.blocks);
  });

  it("goes back to the host when it is page cache that has gone cold", async () => {
    const box = await rig.create();
    const idleMiB = ownMiB(box);
    await sh(box, "dd if=/dev/zero of=/cold bs=1M count=120 2>/dev/null; sync");
    const fullMiB = ownMiB(box);
    expect(fullMiB - idleMiB).toBeGreaterThan(80);
    await expect.poll(() => fullMiB - ownMiB(box), patiently).toBeGreaterThan(60);
    expect(await cachedMiB(box)).toBeLessThan(60);
  });
}

export function fullStackTest(rig, test = it) {
  test("stacks as many layers as a sandbox may have, in order, also after a pause", async () => {
    const layers = Array.from({ length: limits.sandboxStack - 1 }, (_, at) => `layer-${at}`);
    for (const [at, name] of layers.entries()) {
      // Each hides its lower neighbour's file.
      const files = {
        [`stack/${at}`]: "own",
        [`stack/${at - 1}`]: `${at} `,
        [`late/${at}`]: `${at} `,
      };
      await rig.dsec.images.import(name, folderWith(files));
    }
    const box = await rig.create({ layers });
    const all = layers.map((_, at) => `${at} `).join("");
    expect(await sh(box, "cd /stack; cat ./-1 $(seq 0 13)")).toBe(all);
    const expectTraces = await leaveTraces(box);
    await box.pause();
    await expectTraces();
    expect(await sh(box, "cd /late; cat $(seq 0 14)")).toBe(all);
  });
}

/** For a machine with pmem. */
export function sharingTests(rig) {
  it("maps a layer's pages into every guest, none of which can change them", async () => {
    const data = randomBytes(16 * 2 ** 20);
    await rig.dsec.images.import("data", folderWith({ data }));
    const options = { layers: ["data"], privileged: true };
    const [reader, writer] = [await rig.create(options), await rig.create(options)];
    const beforeMiB = await cachedMiB(reader);
    for (const box of [reader, writer]) await sh(box, "dd if=/data of=/dev/null bs=1M 2>/dev/null");
    expect((await cachedMiB(reader)) - beforeMiB).toBeLessThan(4);
    const mapping = /^\S+ (\S+) .*\/layer1\n[^]*?^Rss: *(\d+) kB\nPss: *(\d+)/m;
    const [, rights, rssKiB, pssKiB] = mapping.exec(procOfVmm(reader, "smaps"));
    expect(rights).toBe("r--s");
    expect(Number(rssKiB)).toBeGreaterThanOrEqual(16 * 1024);
    expect(pssKiB / rssKiB).toBeLessThan(0.55);

    const wrote = await runInGuest(
      writer,
      "dd if=/dev/zero of=/dev/pmem1 bs=1M count=1 seek=4 oflag=direct",
    );
    expect(wrote.stderr).toContain("1+0 records out");
    expect(await sh(reader, "md5sum < /data")).toContain(sumOf(data));
  });
}
