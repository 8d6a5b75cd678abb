import { expect, it } from "vitest";
import { readCommandLine } from "../../src/cli/command-line.ts";
import { manualOf } from "../../src/cli/help.ts";
import { sim } from "../../src/cli/sim.ts";
import { traceConvert } from "../../src/cli/trace-convert.ts";

const manuals = [manualOf(sim), manualOf(traceConvert, ["trace"])];
const read = (line) => readCommandLine(manuals, "1.2.3", line.split(" ").filter(Boolean));

it.each([
  ["sim --set=a=1 day.yaml --json --set b=2", "sim --set a=1 --set b=2 --json true day.yaml"],
  ["sim -- -odd.yaml", "sim ./-odd.yaml"],
  ["trace convert a.swf - --format=swf", "trace convert --format swf a.swf -"],
])("tidies %s", (line, tidy) => {
  expect(read(line)).toEqual({ run: tidy.split(" ") });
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
])("refuses %s", (line, message) => {
  expect(() => read(line)).toThrow(message);
});

it.each(["sim --help", "sim day.yaml -h", "help sim"])("%s describes the command", (line) => {
  const lines = read(line).print.split("\n");
  expect(lines[0]).toBe(
    "Usage: dsec sim [SCENARIO] [--set PATH=VALUE]... [--seed N] [--trace FILE] [--format NAME] " +
      "[--json] [--timeline] [--report FILE.html]",
  );
  expect(lines).toContain("  --seed N            The seed of all randomness.");
});

it("lists the commands of a group, and prints the version", () => {
  expect(read("").print).toMatch(/dsec sim +Simulate.*\n +dsec trace convert +Write/);
  expect(read("trace --help").print).not.toContain("dsec sim");
  expect(read("--version")).toEqual({ print: "1.2.3" });
});
