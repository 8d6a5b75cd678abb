import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { postgresProgram } from "../cluster/postgres.ts";
import { describeLive } from "../live/machine.ts";
import { tempFolder } from "../sim/run.ts";
import { checkHistory } from "./check.ts";
import { quota } from "./world.ts";

const kinds = ["killGateway", "killEdge", "partitionEdge", "stopDatabase", "fillEdgeDisk"];

/** Each is a history that a faulty cluster would give, and what the checker must say of it. */
const doctorings = [
  ["has run the steps", (it) => it.type === "step" && it.stdout && { stdout: `1\n${it.stdout}` }],
  ["got the answers", (it) => it.type === "create" && { key: "same" }],
  ["has no outcome", (it) => it.type === "final" && { type: "dropped" }],
  ["lacks step", (it) => it.type === "final" && { commands: [] }],
  ["lacks step", (it) => it.type === "final" && { refused: it.commands }],
  ["a command twice", (it) => it.commands && { commands: [...it.commands, ...it.commands] }],
  ["ended as lost for no fault", (it) => it.type === "away" && { type: "dropped" }],
  ["not as a platform fault", (it) => it.type === "step" && { exitCode: 1 }],
  ["not as a platform fault", (it) => it.type === "step" && { error: { outcome: "evicted" } }],
  ["over the quota", (it) => it.type === "create" && { atMs: 0 }],
  ["did not come back", (it) => it.type === "refill" && { count: 1 }],
  ["not reported lost in time", (it) => it.type === "loss" && { atMs: it.fromMs + 31_000 }],
  ["still holds", (it) => it.type === "fenced" && { left: it.held }],
];

describeLive("a cluster on hosts of its own", ["crun", "nft", "ip", postgresProgram], () => {
  it("keeps its promises under faults, by a checker that can fail", { timeout: 400_000 }, () => {
    const out = tempFolder();
    const flags = ["--faults", kinds.length, "--kinds", kinds, "--lost-after", 8, "--out", out];
    const soak = ["--net", "--mount", "node_modules/.bin/jiti", "test/soak/main.ts", ...flags];
    const { status, stdout, stderr } = spawnSync("unshare", soak.map(String), { encoding: "utf8" });
    expect(status, stdout + stderr).toBe(0);

    const lines = readFileSync(join(out, "history.jsonl"), "utf8").trim().split("\n");
    const history = lines.map((line) => JSON.parse(line));
    for (const [finding, doctor] of doctorings) {
      const doctored = history.map((entry) => ({ ...entry, ...doctor(entry) }));
      expect(checkHistory(doctored, { lostAfterMs: 8000, quota }).join("\n")).toContain(finding);
    }
  });
});
