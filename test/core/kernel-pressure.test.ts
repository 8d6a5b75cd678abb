/** The ladder on a live node, whose samples also tell of its kernel. */
import { describe, expect, it } from "vitest";
import { oneNode } from "./rigs/node.ts";
import { abilities, times } from "./rigs/parts.ts";

const spec = { memoryMiB: 1000 };

/** It pauses above 920 MiB, evicts above 960, and waits for nothing above 1080. */
function pressed(kernel, sandboxes) {
  const node = oneNode(
    { overcommit: { name: "static", ratio: 10 } },
    { ...spec, backends: { container: abilities(), microvm: abilities() } },
  );
  const hear = node.host.hear.bind(node.host);
  const told = { cacheMiB: 0, swapFreeMiB: 0, limitMiB: 1200, ...kernel };
  node.host.hear = (event) => hear(event._tag === "Sample" ? { ...event, kernel: told } : event);
  for (const { priority = 0, backend = "container", ...use } of sandboxes) {
    node.run({ ...spec, priority, backend }, use);
  }
  node.slow = new Set(["pause", "stop"]);
  node.pass(10_000);
  return node;
}

describe("the ladder on a real kernel", () => {
  const idle = (memoryMiB) => times(3, (priority) => ({ memoryMiB, priority, idle: true }));

  it("pauses no container without swap, and so evicts at once", () => {
    expect(pressed({}, idle(310)).operations).toEqual([]);
    expect(pressed({}, idle(330)).operations).toEqual(["stop 1"]);
    expect(pressed({ swapFreeMiB: 330 }, idle(330)).operations).toEqual(["pause 1"]);
  });

  it("pauses a VM without swap", () => {
    const vm = { memoryMiB: 330, priority: 9, idle: true, backend: "microvm" };
    expect(pressed({}, [...idle(220), vm]).operations).toEqual(["pause 4"]);
  });

  it("promises the same swap to no two pauses, however many samples come", () => {
    const node = pressed({ swapFreeMiB: 50 }, [...idle(20), { memoryMiB: 890 }]);
    expect(node.operations).toEqual(["pause 1", "pause 2"]);
    node.setUse(4, { memoryMiB: 935 });
    node.pass(10_000);
    expect(node.operations).toEqual(["pause 1", "pause 2"]);
  });

  it("neither pauses nor evicts for page cache", () => {
    expect(pressed({ swapFreeMiB: 999, cacheMiB: 200 }, idle(370)).operations).toEqual([]);
    expect(pressed({ cacheMiB: 100 }, idle(370)).operations).toEqual(["stop 1"]);
  });

  it("stops waiting for a slow pause half-way to the kernel's limit", () => {
    const node = pressed({ swapFreeMiB: 999 }, [
      { memoryMiB: 600, idle: true, priority: -1 },
      { memoryMiB: 200 },
      { memoryMiB: 170, priority: 1 },
    ]);
    node.setUse(2, { memoryMiB: 300 });
    node.pass(5000);
    expect(node.operations).toEqual(["pause 1"]);
    node.setUse(2, { memoryMiB: 330 });
    node.pass(20_000);
    expect(node.operations).toEqual(["pause 1", "stop 2"]);
  });
});
