import { appendFileSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { describe, expect, it } from "vitest";
import { formatReplay } from "../../src/runtime/recording/replay-text.ts";
import { tempFolder } from "../sim/run.ts";
import { bytesOf, editLine, recorded, replay, segmentsOf } from "./rig.ts";

/** Its first segments are gone, so each checkpoint holds sandboxes and a policy's state. */
const rotated = () => recorded(60, { maxBytes: 200_000, nodes: 3 }).data;

describe("a replay under another policy", () => {
  it.each([
    "policy.overcommit=none",
    "policy.overcommit.name=percentile-sum",
    "policy.overcommit.cpu=max",
    "policy.placement=round-robin",
    "policy.placement.name=best-fit",
    "policy.projects.team.sandboxes=1",
    "policy.userIsolation=true",
    "policy.warmUp.period=1s",
  ])("has mismatches with %s, and the core does not fail", async (override) => {
    const { mismatches, warnings } = await replay(rotated(), { set: [override] });
    expect(mismatches).toBeGreaterThan(0);
    expect(warnings).toEqual([]);
  });

  it("has none if the change is no change, and says so if it only makes no difference", async () => {
    const data = rotated();
    const same = await replay(data, { set: ["policy.queueTimeout=10m"] });
    expect(same).toMatchObject({ mismatches: 0, warnings: [] });
    const unused = await replay(data, { set: ["policy.pauseLimit=1h"] });
    expect(unused).toMatchObject({ mismatches: 0, warnings: [expect.stringMatching(/alike/)] });
  });

  it("takes only the policy block of a file, with --set on top", async () => {
    const data = rotated();
    const config = join(data, "any.yaml");
    const policy = "{ overcommit: none, projects: { team: { sandboxes: 500 } } }";
    writeFileSync(config, `port: 1\ncluster: { nodes: [2] }\npolicy: ${policy}\n`);
    expect((await replay(data, { config })).mismatches).toBeGreaterThan(0);
    const undone = await replay(data, { config, set: ["policy.overcommit=per-resource"] });
    expect(undone).toMatchObject({ mismatches: 0, warnings: [] });
  });

  it.each([
    [{ set: ["overcommit=none"] }, /did you mean policy.overcommit/],
    [{ set: ["policy.overcommit=nothing"] }, /--set policy.overcommit=nothing: policy.overcommit/],
    [{ config: "missing.yaml" }, /missing.yaml: no such file/],
  ])("refuses %j", async (options, message) => {
    await expect(replay(recorded(1).data, options)).rejects.toThrow(message);
  });
});

describe("a replay of an edited segment", () => {
  function edited(pattern, replacement) {
    const { data } = recorded(8);
    const [file] = segmentsOf(data, "node");
    return { data, file, line: editLine(file, pattern, replacement) };
  }

  it("points at a changed command, however small the change", async () => {
    const { data, file, line } = edited(/"memoryUsedMiB":101,/, '"memoryUsedMiB":101.000001,');
    const result = await replay(data);
    expect(result).toMatchObject({ mismatches: 1, firstMismatch: { file, line } });
    expect(formatReplay(result)).toContain('replayed  {"_tag":"Report","memoryUsedMiB":101}');
  });

  it.each([
    ["a command too few", /(?<="Commit".*"commands":)\[.*\]/, "[]", { recorded: null }],
    ["a command too many", /(?<="Commit".*)\]\}$/, ",null]}", { replayed: null }],
    ["a changed event", /"ok":true/, '"ok":false', { replayed: { outcome: "failed" } }],
    [
      "an event that the core fails on",
      /"changed":\[\],/,
      "",
      { replayed: { threw: expect.any(String) } },
    ],
  ])("counts %s", async (_, pattern, replacement, first) => {
    const { data, line } = edited(pattern, replacement);
    expect((await replay(data)).firstMismatch).toMatchObject({ line, ...first });
  });

  it("reports a policy that has lost its hash, and replays under it", async () => {
    const { data, file } = edited(/"name":"per-resource"/, '"name":"none"');
    const { mismatches, warnings } = await replay(data);
    expect(mismatches).toBeGreaterThan(0);
    expect(warnings).toEqual([`${file}:1: the recorded policy no longer matches its hash`]);
  });

  it("says that the core is another, and replays even so", async () => {
    const { data } = edited(/"version":"[^"]*"/, '"version":"0.0.0"');
    const warnings = [expect.stringMatching(/recorded by core 0.0.0/)];
    expect(await replay(data)).toMatchObject({ mismatches: 0, segments: 3, warnings });
  });

  it.each([
    [/"format":1/, '"format":2', "the recording has format 2"],
    [/"format":1,/, "", "damaged: the line is not a segment's header"],
    [/"kind":"node"/, '"kind":"placer"', "expected a node segment"],
    [/"queueLimit":\d+/, '"queueLimit":"many"', "this dsec cannot read the recorded policy"],
    [/"checkpoint":"\[/, '"checkpoint":"', "this is not a whole checkpoint"],
    [/"Commit".*/, "\0\0\0", "damaged: the line is not JSON"],
    [/.*"Commit".*/, "null", "damaged: the line is not a JSON object"],
    [/^\{"atMs":[\d.]+/, '{"atMs":null', "damaged: expected an event"],
  ])("names the file and line when %s becomes %j", async (pattern, replacement, cause) => {
    const { data, file, line } = edited(pattern, replacement);
    const error = await replay(data).catch((it) => it);
    expect(error._tag).toBe("InputError");
    expect(error.message).toContain(`${file}:${line}: ${cause}`);
  });

  it("takes a torn last line, a torn header and an empty file for no damage", async () => {
    const { data, seen } = recorded(3);
    const [file] = segmentsOf(data, "node");
    truncateSync(file, bytesOf([file]) - 5);
    appendFileSync(file.replace("1.jsonl", "2.jsonl"), '{"format":1,"ki');
    appendFileSync(file.replace("1.jsonl", "3.jsonl"), "");
    expect(await replay(data)).toMatchObject({ mismatches: 0, events: seen.events - 1 });
  });
});

describe("a replay", () => {
  it("refuses a folder with no recordings", async () => {
    await expect(replay(tempFolder())).rejects.toThrow(/recordings: no recordings here/);
    await expect(replay(join(tempFolder(), "none"))).rejects.toThrow(/no recordings here/);
  });

  // It stands for what users have on disk. A later core may decide otherwise, but must open it.
  it("opens stored segments of format 1", async () => {
    const data = fileURLToPath(new URL("fixtures/format-1", import.meta.url));
    const { segments, events, warnings } = await replay(data);
    expect({ segments, events }).toEqual({ segments: 3, events: 22 });
    expect(warnings.filter((it) => !it.startsWith("recorded by core"))).toEqual([]);
  });
});
