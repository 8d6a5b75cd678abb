import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, it } from "vitest";
import { folderOfMember, parseHierarchies } from "../../src/runtime/backends/cgroups/hierarchy.ts";
import { cgroupReaderOf } from "../../src/runtime/backends/cgroups/usage.ts";
import { checkOci } from "../../src/runtime/backends/oci/check.ts";
import { describeLive, makeBusyboxRoot } from "../live/machine.ts";
import { attach, blueprintOf, buildGuestPrograms, clearSite, imageFolder } from "./rig.ts";
import { leftovers, makeSite, nothing, openDriver } from "./rig.ts";

describe("finding a process's cgroup", () => {
  const mount = (root, point, type, options) =>
    `40 36 0:36 ${root} ${point} rw,relatime shared:9 - ${type} cgroup ${options}`;

  it("prefers v1 on a hybrid machine, where controllers may share a mount", () => {
    const hierarchies = parseHierarchies(
      [
        mount("/", "/cg/unified", "cgroup2", "rw"),
        mount("/", "/cg/cpu,cpuacct", "cgroup", "rw,cpu,cpuacct"),
        mount("/", "/cg/the\\040memory", "cgroup", "rw,memory"),
      ].join("\n"),
    );
    const membership = "3:memory:/a:b\n2:cpu,cpuacct:/c\n0::/d\n";
    expect(folderOfMember(membership, "cpuacct", hierarchies)).toBe("/cg/cpu,cpuacct/c");
    expect(folderOfMember(membership, "memory", hierarchies)).toBe("/cg/the memory/a:b");
  });

  it("allows for a mount of only a part of v2", () => {
    const hierarchies = parseHierarchies(mount("/outer", "/cg", "cgroup2", "rw,nsdelegate"));
    expect(folderOfMember("0::/outer/a\n", "memory", hierarchies)).toBe("/cg/a");
    expect(folderOfMember("0::/other/a\n", "memory", hierarchies)).toBeNull();
    expect(folderOfMember("0::/../outer\n", "memory", hierarchies)).toBeNull();
  });
});

describeLive("the oci driver and its machine", ["crun", "runc"], () => {
  beforeAll(buildGuestPrograms);

  async function withDriver(site, limits, body) {
    makeBusyboxRoot(imageFolder(site), { bash: false });
    const driver = await openDriver(site, limits);
    try {
      await body(driver);
    } finally {
      await driver.close();
      await clearSite(site);
    }
  }

  it("reads the cgroup of a process, and of none that is gone", () => {
    const reader = cgroupReaderOf(process.pid);
    expect(reader.read().cpuMs).toBeGreaterThan(0);
    reader.close();
    expect(cgroupReaderOf(2 ** 22 + 1)).toBeNull();
  });

  it("finds all that it needs, and says how to get a missing runtime", async () => {
    expect((await checkOci()).filter((it) => !it.ok)).toEqual([]);
    expect((await checkOci("/missing/crun")).filter((it) => !it.ok)).toMatchObject([
      { detail: "/missing/crun is not installed", remedy: expect.stringMatching(/install/) },
    ]);
  });

  it("fails a start with the runtime's own message", async () => {
    const site = makeSite();
    site.runtime = join(site.base, "runtime");
    const script = '#!/bin/sh\n[ "$1" = --version ] || { echo "out of luck" >&2; exit 1; }\n';
    writeFileSync(site.runtime, script, { mode: 0o755 });
    await withDriver(site, {}, async (driver) => {
      await expect(driver.start(blueprintOf())).rejects.toThrow(/runtime failed: out of luck$/);
      // The kernel frees the loop device a moment after its last mount.
      await expect.poll(() => leftovers(site)).toEqual(nothing);
    });
  });

  it("keeps room for the agents when the sandboxes together meet the node's limits", () =>
    withDriver(makeSite(), { memoryMiB: 128, pids: 64 }, async (driver) => {
      const blueprint = blueprintOf({ memoryMiB: 1024, pids: 1000 });
      const { run, text, session } = await attach(await driver.start(blueprint));
      expect((await run("dd if=/dev/zero of=/dev/null bs=200M count=1")).cause).toBe("node-oom");
      expect(await text("for n in $(seq 80); do sleep 60 & done")).toMatch(/can't fork/);
      await session.ping();
      await (await driver.start(blueprintOf())).remove();
    }));

  it("writes more than its memory to its disk, in many files", () =>
    withDriver(makeSite(), {}, async (driver) => {
      const blueprint = blueprintOf({ memoryMiB: 24, diskMiB: 128 });
      const { run } = await attach(await driver.start(blueprint));
      const files = "mkdir /many; cd /many; seq 12000 | xargs touch";
      const result = await run(`set -e; dd if=/dev/zero of=/big bs=1M count=80; ${files}`);
      expect(result).toMatchObject({ cause: "exited", exitCode: 0 });
    }));
});
