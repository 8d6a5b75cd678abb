import { expect, it, onTestFinished, vi } from "vitest";
import { makeSecret } from "../../src/runtime/gateway/keys.ts";
import { Log } from "../../src/runtime/log.ts";

function logOf(format) {
  const lines = [];
  const secrets = ['a"given\\secret', undefined, "key"];
  return { lines, log: new Log({ format, role: "edge", secrets, write: (it) => lines.push(it) }) };
}

it("hides given secrets, made ones and passwords, in messages and in fields", () => {
  const { lines, log } = logOf("json");
  const text = `key a"given\\secret ${makeSecret()} postgres://me:p@ss@db:5432/dsec`;
  log.add("warn", text, { event: "test", cause: text, level: "forged" });
  const safe = "key [secret] [secret] postgres://me:[secret]@db:5432/dsec";
  expect(JSON.parse(lines[0])).toMatchObject({ level: "warn", message: safe, cause: safe });
  log.add("error", "expected postgres://USER:PASSWORD@HOST", { event: "test" });
  expect(lines[1]).toContain("USER:PASSWORD@HOST");
});

it("lets no text pass for a line of its own", () => {
  const { lines, log } = logOf("text");
  log.add("warn", "the job a\n2030-01-01T00:00:00.000Z node 1 is lost", { event: "test" });
  expect(lines[0]).toMatch(/^\S+Z warning: the job a\n {2}2030/);
});

it("counts what it leaves out of a flood, which drowns no other event", () => {
  vi.useFakeTimers();
  onTestFinished(() => vi.useRealTimers());
  const { lines, log } = logOf("json");
  for (let count = 0; count < 5000; count++)
    log.add("warn", "evicted", { event: "platform-fault" });
  log.add("warn", "down", { event: "database-down" });
  vi.advanceTimersByTime(10_000);
  log.add("warn", "evicted", { event: "platform-fault" });
  expect(lines.slice(200).map((it) => JSON.parse(it))).toMatchObject([
    { event: "database-down" },
    { event: "log-flood", of: "platform-fault", lines: 4800 },
    { event: "platform-fault" },
  ]);
});
