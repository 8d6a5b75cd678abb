import { expect, test } from "vitest";
import { closestName } from "../../src/config/suggest.ts";

const known = ["nodes", "cpu", "gpu", "memory", "queueTimeout", "k", "seed"];

test.each([
  ["node", "nodes"],
  ["ndoes", "nodes"],
  ["cup", "cpu"],
  ["gpus", "gpu"],
  ["mem", "memory"],
  ["memory_mib", "memory"],
  ["QUEUE_TIMOUT", "queueTimeout"],
  ["x", undefined],
  ["", undefined],
  ["colour", undefined],
])("%j suggests %j", (word, expected) => {
  expect(closestName(word, known)).toBe(expected);
});
