import { createHash } from "node:crypto";
import { mkdirSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { describe, expect, it, vi } from "vitest";
import { coreVersion } from "../../src/runtime/recording/core-version.ts";
import { recordMachine } from "../../src/runtime/recording/recorder.ts";
import { coreOf } from "../core/rigs/parts.ts";
import { tempFolder } from "../sim/run.ts";
import { bytesOf, recorded, recordedCluster, replay, segmentsOf } from "./rig.ts";

const KiB = 1024;

describe("a recorder", () => {
  it("changes no decision, and writes every one to files that only their owner can read", async () => {
    const [open, closed] = [recordedCluster(), recordedCluster()];
    closed.close();
    for (const it of [open, closed]) it.work(10);
    open.close();
    expect(open.rig.nodes[0].log).toEqual(closed.rig.nodes[0].log);
    expect(readdirSync(closed.data)).toEqual([]);
    const clean = { mismatches: 0, segments: 3, firstMismatch: null, warnings: [] };
    expect(await replay(open.data)).toEqual({ ...open.seen, ...clean });
    expect(statSync(segmentsOf(open.data, "node")[0]).mode & 0o777).toBe(0o600);
  });

  it("flushes after 100 ms without being closed", async ({ onTestFinished }) => {
    vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
    onTestFinished(() => vi.useRealTimers());
    const { data, work, seen, close } = recordedCluster();
    onTestFinished(close);
    work(2);
    await expect(replay(data)).rejects.toThrow(/no decisions/);
    vi.advanceTimersByTime(100);
    expect(await replay(data)).toMatchObject(seen);
  });

  it("keeps its folder within the bound across restarts, and what is left replays", async () => {
    const [data, maxBytes] = [tempFolder(), 200 * KiB];
    const notes = join(data, "recordings/node/notes.txt");
    mkdirSync(join(notes, ".."), { recursive: true });
    writeFileSync(notes, "");
    for (const count of [60, 3, 3, 60]) {
      const { work, close } = recordedCluster({ data, maxBytes });
      for (let made = 0; made < count; made++) {
        work(1);
        expect(bytesOf(segmentsOf(data, "node"))).toBeLessThanOrEqual(maxBytes);
      }
      close();
    }
    const files = segmentsOf(data, "node");
    expect(bytesOf(files)).toBeGreaterThan(0.7 * maxBytes);
    expect(files[0]).not.toMatch(/00000001/);
    expect(files).toContain(notes);
    const result = await replay(data);
    expect(result).toMatchObject({ mismatches: 0, warnings: [] });
    expect(result.segments).toBeGreaterThan(10);
  });

  it("does not thrash when a checkpoint is larger than the whole bound", async () => {
    const { data, rig } = recorded(40, { maxBytes: KiB });
    const [file, ...others] = segmentsOf(data, "node");
    const headerBytes = readFileSync(file, "utf8").indexOf("\n");
    const writtenBytes = JSON.stringify(rig.nodes[0].log).length;
    expect(others).toEqual([]);
    expect(bytesOf([file])).toBeLessThan(2 * headerBytes + 4 * KiB);
    expect(Number(/(\d+)\.jsonl/.exec(file)[1])).toBeLessThan((3 * writtenBytes) / headerBytes);
    expect(await replay(data)).toMatchObject({ mismatches: 0 });
  });

  it("warns once while it cannot write, and resumes when it can", async () => {
    const { data, work, close, warnings } = recordedCluster();
    mkdirSync(join(data, "recordings"));
    writeFileSync(join(data, "recordings/node"), "in the way");
    work(5);
    rmSync(join(data, "recordings/node"));
    work(5);
    close();
    expect(warnings).toEqual([expect.stringMatching(/cannot record to .*node: EEXIST/)]);
    expect(await replay(data)).toMatchObject({ mismatches: 0, segments: 3 });
  });

  it("passes on what the driver throws, and leaves that half event out", async () => {
    const [data, core] = [tempFolder(), coreOf()];
    const options = { folder: join(data, "recordings/ledger"), kind: "ledger", maxBytes: 2 ** 20 };
    const ledger = recordMachine(core.ledger(), { ...options, policy: core.settings, warn() {} });
    const ask = (nowMs, emit) => ledger.handle({ _tag: "AskUsage", placer: 0 }, nowMs, emit);
    ask(0, () => undefined);
    const fail = () => {
      throw new Error("the driver's bug");
    };
    expect(() => ask(1, fail)).toThrow("the driver's bug");
    ask(60_000, () => undefined);
    ledger.close();
    expect(await replay(data)).toMatchObject({ events: 2, segments: 2, mismatches: 0 });
  });
});

describe("the core's version", () => {
  it("has the hash of the core's files", () => {
    const folder = fileURLToPath(new URL("../../src/core", import.meta.url));
    const names = readdirSync(folder, { recursive: true }).filter((it) => it.endsWith(".ts"));
    const hash = createHash("sha256");
    for (const name of names.sort()) {
      hash.update(readFileSync(join(folder, name), "utf8").replaceAll("\r\n", "\n"));
    }
    const now = hash.digest("hex").slice(0, 16);
    expect(coreVersion.hash, `write ${now} in src/runtime/recording/core-version.ts`).toBe(now);
  });
});
