import { expect, it } from "vitest";
import { readCommandLine } from "../../src/cli/command-line.ts";
import { commands } from "../../src/cli/commands.ts";

const entries = commands.filter(({ name }) => ["sim", "trace convert"].includes(name));
const read = (line) => readCommandLine(entries, "1.2.3", line.split(" ").filter(Boolean));
const readAny = (...args) => readCommandLine(commands, "1.2.3", args);

it.each([
  [
    "sim --set=a=1 day.yaml --json --set b=2",
    { scenario: "day.yaml", set: ["a=1", "b=2"], json: true },
  ],
  ["sim -- -odd.yaml", { scenario: "-odd.yaml", set: [], json: false }],
  ["trace convert a.swf - --format=swf", { input: "a.swf", output: "-", format: "swf" }],
])("reads %s", async (line, values) => {
  expect((await read(line)).values).toMatchObject(values);
});

it("leaves everything after -- untouched", async () => {
  const argv = ["-h", "--help", "", "--", "--json", "a=b"];
  const { values } = await readAny("exec", "box", "-i", "--timeout", "0.1ms", "--", ...argv);
  expect(values).toMatchObject({ id: "box", argv, stdin: true, timeoutMs: 1, json: false });
});

it("reads units and pairs", async () => {
  const line = "create --image a --cpu 500m --memory 1.5G --ttl 1h30m --label a=b=c --env E=";
  const { values } = await readAny(...line.split(" "));
  expect(values).toMatchObject({ cpu: 0.5, memoryMiB: 1536, ttlMs: 5_400_000 });
  expect([values.labels, values.env]).toEqual([{ a: "b=c" }, { E: "" }]);
});

it.each([
  ["create", "missing --image"],
  ["create --image a --memory lots", "--memory lots: expected a size"],
  ["create --image a --label a", "--label a: expected NAME=VALUE"],
  ["rm --label a=1 --label a=2", "--label gives a twice"],
  ["exec box ls -la", "Put -- before the program"],
  ["http box eighty", "PORT eighty: expected a whole number"],
])("refuses %s", async (line, message) => {
  await expect(readAny(...line.split(" "))).rejects.toThrow(message);
});

it.each(commands.map((it) => it.name))("has help for %s", async (name) => {
  expect((await readAny(...name.split(" "), "--help")).print).toContain(`Usage: dsec ${name}`);
});

it.each([
  ["smi", "unknown command smi; did you mean sim?"],
  ["trace show", "unknown command show; expected convert"],
  ["sim -json", "unknown flag -json; did you mean --json?"],
  ["sim --trace", "--trace needs a value: FILE"],
  ["sim --trace --json", "--trace needs a value: FILE"],
  ["sim --json=no", "--json takes no value"],
  ["sim --seed 1 --seed 2", "--seed is given twice"],
  ["sim a.yaml b.yaml", "unexpected argument b.yaml"],
  ["trace convert a.csv", "missing OUT\nUsage: dsec trace convert IN OUT [--format NAME]"],
])("refuses %s", async (line, message) => {
  await expect(read(line)).rejects.toThrow(message);
});

it.each(["sim --help", "sim day.yaml -h", "help sim"])("%s describes the command", async (line) => {
  const lines = (await read(line)).print.split("\n");
  expect(lines[0]).toBe(
    "Usage: dsec sim [SCENARIO] [--set PATH=VALUE]... [--seed N] [--trace FILE] [--format NAME] " +
      "[--check] [--json] [--timeline] [--report FILE.html]",
  );
  expect(lines).toContain("  --seed N            The seed of all randomness.");
});

it("lists the commands of a group, and prints the version", async () => {
  expect((await read("")).print).toMatch(/dsec sim +Simulate.*\n +dsec trace convert +Write/);
  expect((await read("trace --help")).print).not.toContain("dsec sim");
  expect(await read("--version")).toEqual({ print: "1.2.3" });
});
