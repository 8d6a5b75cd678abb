import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { dsec, folderWith } from "../cli/bin.ts";
import { broken, hanging } from "./policies.ts";

const check = (folder, ...args) => dsec(folder, "policy", "check", "mine.ts", ...args);

it("passes with one JSON value, and names a method that it never called", async () => {
  const source = `console.log("hello"); export const pressure = { name: "x", choose: (_, all) => all };`;
  const flags = ["--runs", "2", "--json", "--set", "policy.overcommit=none", "--skip", "quotas"];
  const { code, out, err } = await check(folderWith({ "mine.ts": source }), ...flags);
  const report = JSON.parse(out);
  expect({ code, ...report }).toMatchObject({ code: 0, runs: 2, calls: { "pressure.choose": 0 } });
  expect(report.checked).toContain("no-leaks");
  expect(report.checked).not.toContain("quotas");
  expect(err).toContain("pressure.choose was never called");
});

it("reports a policy that never returns, with its settings in the shrunk file", async () => {
  const folder = folderWith({ "mine.ts": hanging, "out/keep": "" });
  // Each step of shrinking waits out a hang, so this starts small.
  const workload = "workload.generator={ period: 1s, jobs: [{ count: 1, size: 2 }] }";
  const set = ["check.timeout=1s", "cluster={ nodes: 1 }", workload].flatMap((it) => ["--set", it]);
  const found = await check(folder, ...set, "--out", "out/it.yaml");
  const [line] = found.out.split("\n");
  expect(found.code).toBe(1);
  expect(line).toMatch(/^Violation of returns .* placement.score did not return/);
  expect(readFileSync(join(folder, "out/it.yaml"), "utf8")).toContain("../mine.ts");
  expect(await dsec(folder, "sim", "out/it.yaml")).toMatchObject({ code: 1, out: `${line}\n` });
});

it("does not pass a policy that exits the process", async () => {
  const source = `export const placement = { name: "x", sampleSize: 1, score: () => process.exit(0) };`;
  const { code, err } = await check(folderWith({ "mine.ts": source }));
  expect({ code, err }).toEqual({ code: 1, err: expect.stringContaining("exited with code 0") });
});

it("refuses bad input with exit code 2", async () => {
  const { code, err } = await check(folderWith());
  expect({ code, err }).toEqual({ code: 2, err: expect.stringContaining("mine.ts: no such file") });
});

it("checks any scenario with dsec sim --check", async () => {
  const folder = folderWith({
    "mine.ts": broken["draws random numbers"][1],
    "it.yaml": "cluster: { nodes: 2 }\nworkload: { generator: { jobs: [{ size: 2, count: 2 }] } }",
  });
  const passed = await dsec(folder, "sim", "it.yaml", "--check", "--json");
  const plain = await dsec(folder, "sim", "it.yaml", "--json");
  expect(passed.err).toContain("No violation of returns, ");
  expect(JSON.parse(passed.out).decisionDigest).toBe(JSON.parse(plain.out).decisionDigest);
  const failed = await dsec(
    folder,
    "sim",
    "it.yaml",
    "--check",
    "--json",
    "--set",
    "policy.module=mine.ts",
  );
  expect({ code: failed.code, ...JSON.parse(failed.out) }).toMatchObject({
    code: 1,
    violation: { invariant: "deterministic" },
  });
});
