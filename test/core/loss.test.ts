import { expect, it } from "vitest";
import { judgeSilence } from "../../src/core/loss.ts";

/** At second 100, with 20 s for a loss. A negative time is of a node that announced a restart. */
function judge(heardAtSeconds, trustedSinceSeconds = 0) {
  const sightings = heardAtSeconds.map((at, node) => ({
    node,
    heardAtMs: at * 1000,
    isExcused: at < 0,
  }));
  const watch = { lostAfterMs: 20_000, trustedSinceMs: trustedSinceSeconds * 1000 };
  return judgeSilence(sightings, watch, 100_000);
}

it.each([
  ["one of three", [80, 100, 100], [0]],
  ["one that has been silent for less", [81, 100, 100], []],
  ["the only one", [80], [0]],
  ["half", [80, 70, 100, 100], [0, 1]],
  ["most", [80, 80, 100], []],
  ["most, a few seconds apart", [80, 86, 100], []],
  ["all", [10, 10], []],
  ["one that is restarting", [-1, 100], []],
  ["one beside two that are restarting", [-1, -1, 80, 100], [2]],
])("judges the silence of %s", (_, heardAtSeconds, lost) => {
  expect(judge(heardAtSeconds).lost).toEqual(lost);
});

it("counts no silence from before an outage, or from while most were silent", () => {
  expect(judge([10, 100], 81).lost).toEqual([]);
  expect(judge([10, 10, 100]).trustedSinceMs).toBe(100_000);
});
