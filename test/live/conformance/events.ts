import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { constants, tmpdir } from "node:os";
import { join } from "node:path";
import { expect, it, onTestFinished } from "vitest";
import { buildProbe, ioctls, macros } from "../../agent/calls.ts";
import { collect } from "../rig.ts";

export async function eventsOf(box) {
  return (await collect(box.trajectory())).filter(({ type }) => type === "event");
}

export const limitHit = (limit, command) => ({ event: "limit-hit", limit, command });

async function uploadProbe(box) {
  const folder = mkdtempSync(join(tmpdir(), "dsec-probe-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  buildProbe(join(folder, "probe"));
  await box.files.write("/bin/probe", readFileSync(join(folder, "probe")), { mode: 0o755 });
}

export function eventTests(rig) {
  it("logs a flood, a timeout and denied calls before their results, and nothing else", async () => {
    const box = await rig.create();
    await uploadProbe(box);
    await box.run("seq 3; unshare -U true; mount -t tmpfs none /tmp", { maxOutputBytes: 200 });
    await box.run("yes | head -c 300000 >&2", { key: "flood", maxOutputBytes: 200 });
    await box.run("sleep 999", { key: "slow", timeoutMs: 100 });
    // With no file and no name, neither could do anything if it were let through.
    const { ioctl, delete_module } = macros();
    const calls = `probe call ${delete_module} 0; probe call ${ioctl} -1 ${ioctls.XFS_IOC_SWAPEXT}`;
    const result = await box.run(calls, { key: "calls" });
    expect(result.stdout).toBe(`${constants.errno.EPERM}\n`.repeat(2));
    expect(result.untrusted).toBe(rig.backend === "vm" ? true : undefined);

    // Docker's own filter refuses the first before ours is asked.
    const denied = ["delete_module", "XFS_IOC_SWAPEXT"].slice(rig.backend === "docker" ? 1 : 0);
    const entries = await collect(box.trajectory());
    const told = entries.filter(({ type }) => type === "event" || type === "result");
    expect(told).toMatchObject([
      { type: "result" },
      { event: "output-flood", command: "flood", stream: "stderr", totalBytes: 300_000 },
      { type: "result", command: "flood" },
      limitHit("time", "slow"),
      { type: "result", command: "slow" },
      ...denied.map((call) => ({ event: "call-denied", call, command: "calls" })),
      { type: "result", command: "calls" },
    ]);
  });

  if (!rig.isVm) return;
  it("marks the results of a privileged sandbox, and will not protect its paths", async () => {
    const box = await rig.create({ privileged: true });
    expect(await box.run("true")).toMatchObject({ exitCode: 0, untrusted: true });
    await expect(rig.create({ privileged: true, protect: ["/etc"] })).rejects.toMatchObject({
      code: "unsupported",
      field: "protect",
    });
  });
}
