import { expect, it } from "vitest";
import { replay, run } from "./run.ts";

const generator = { jobs: [{ count: 3, size: 80, inFlight: "100%", projects: ["team"] }] };

it("scales every job's size", async () => {
  const { sandboxes } = await run({ workload: { generator: { ...generator, scale: 0.25 } } });
  expect(sandboxes.requested).toBe(3 * 20);
});

it("resamples a trace's rollouts into the generator's jobs", async () => {
  const rows = [{ duration: 10 }, { duration: 30 }];
  const result = await replay(rows, { workload: { generator, resample: { into: "jobs" } } });
  expect([result.jobs, result.sandboxes.completed]).toEqual([3, 240]);
  expect(result.projects).toMatchObject([{ project: "team" }]);
  expect(result.lifetimeSeconds.max).toBe(30);
  // The eight rollouts of a group share a row.
  const long = (240 * (result.lifetimeSeconds.mean - 10)) / 20;
  expect(long / 8).toBeCloseTo(Math.round(long / 8));
  expect(long).toBeGreaterThan(40);
  expect(long).toBeLessThan(200);
});

it.each([
  [{ into: "jobs", sandboxes: 5 }, /take the place of sandboxes/],
  [{ into: "jobs", over: "1h" }, /expected one of concurrent, over, into/],
  [{ concurrent: 5 }, /expected sandboxes too/],
])("refuses to resample %j", async (resample, message) => {
  await expect(replay([{}], { workload: { resample } })).rejects.toThrow(message);
});
