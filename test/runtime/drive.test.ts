import { expect, it } from "vitest";
import { LiveMachine } from "../../src/runtime/drive.ts";

it("carries out the other commands, and hears later events, after one has thrown", () => {
  const machine = {
    handle: (event, _, emit) => [`${event}1`, `${event}2`].forEach((it) => emit(it)),
    wakeAtMs: () => Infinity,
  };
  const done = [];
  const live = new LiveMachine(machine, null, (command) => {
    if (command === "a1") throw new Error("a bug");
    done.push(command);
  });
  expect(() => live.send("a")).toThrow("a bug");
  live.send("b");
  expect(done).toEqual(["a2", "b1", "b2"]);
});
