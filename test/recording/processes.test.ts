import { spawn } from "node:child_process";
import { once } from "node:events";
import { fileURLToPath } from "node:url";
import { describe, expect, it, onTestFinished } from "vitest";
import { dsec, execute } from "../cli/bin.ts";
import { nodeSpec, sandbox } from "../core/rigs/parts.ts";
import { tempFolder } from "../sim/run.ts";
import { bytesOf, recorded, replay, segmentsOf } from "./rig.ts";

const script = fileURLToPath(new URL("recording-process.js", import.meta.url));

function argumentsOf(options) {
  const spec = sandbox({ cpuMilli: 100, memoryMiB: 100 });
  return [script, JSON.stringify({ nodeSpec: nodeSpec(), spec, ...options })];
}

describe("a recording process", () => {
  it("can be replayed while it rotates, and after each kill -9", async () => {
    const [data, maxBytes] = [tempFolder(), 400_000];
    for (let life = 0; life < 2; life++) {
      const child = spawn(process.execPath, argumentsOf({ data, maxBytes }));
      onTestFinished(() => child.kill("SIGKILL"));
      const exit = once(child, "exit");
      await Promise.race([once(child.stdout, "data"), exit]);
      for (let look = 0; look < 8; look++) expect((await replay(data)).mismatches).toBe(0);
      child.kill("SIGKILL");
      expect((await exit)[1]).toBe("SIGKILL");
      const result = await replay(data);
      expect(result.mismatches).toBe(0);
      expect(result.decisions).toBeGreaterThan(100);
    }
    expect(bytesOf(segmentsOf(data, "node"))).toBeLessThan(1.25 * maxBytes);
  });

  it("outlives writes that fail half way, warns once, and goes on in new segments", async () => {
    const data = tempFolder();
    const command = [process.execPath, ...argumentsOf({ data, maxBytes: 2 ** 26, rounds: 300 })];
    // A limit on the size of files fails a write as a full disk does, and needs no mount.
    const { code, err } = await execute(
      data,
      "sh",
      "-c",
      'ulimit -f 100; exec "$@"',
      "sh",
      ...command,
    );
    expect(code, err).toBe(0);
    expect(err.trim().split("\n")).toEqual([expect.stringMatching(/cannot record to .*EFBIG/)]);
    const result = await replay(data);
    expect(result.mismatches).toBe(0);
    expect(result.segments).toBeGreaterThan(1);
  });
});

describe("dsec replay", () => {
  it("exits with 0 for a match, 1 for a mismatch and 2 for nothing to compare", async () => {
    const { data, seen } = recorded(10);
    const [same, changed, empty] = await Promise.all([
      dsec(data, "replay", ".", "--json"),
      dsec(data, "replay", ".", "--set", "policy.overcommit=none"),
      dsec(tempFolder(), "replay", ".", "--json"),
    ]);
    expect([same.code, changed.code, empty.code], same.err).toEqual([0, 1, 2]);
    const clean = { mismatches: 0, segments: 3, firstMismatch: null };
    expect(JSON.parse(same.out)).toEqual({ ...seen, ...clean });
    expect(changed.out).toMatch(/decisions, [1-9][\d,]* mismatches.\nThe first is at .*jsonl:\d+/);
    expect(empty).toMatchObject({ out: "", err: expect.stringContaining("no recordings here") });
  });
});
