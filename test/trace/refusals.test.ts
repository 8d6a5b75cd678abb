import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { describe, expect, it } from "vitest";
import { limits } from "../../src/sim/trace/limits.ts";
import { fileWith, folderWith, read, refusal } from "./helpers.ts";

const header = "arrival,duration,cpu,memory";
const json = '"arrival":0,"duration":1,"cpu":1,"memory":1';

type Case = [name: string, content: string | Uint8Array, messageStart: string];

function refuses(cases: readonly Case[]): void {
  it.each(cases)("%s", async (_, content, start) => {
    const message = await refusal(read(fileWith(content)));
    expect(message.slice(0, "day.csv".length + start.length)).toBe(`day.csv${start}`);
    expect(message.length).toBeLessThan(300);
  });
}

describe("wrong values", () => {
  it("gives file, line, column, expectation and value", async () => {
    expect(await refusal(read(fileWith(`${header}\n0,1,1,1\n\n0,1,1,x\n`)))).toBe(
      'day.csv:4: memory: expected MiB or a size such as 4GiB, from 0 to 64TiB, got "x"',
    );
  });

  refuses([
    ["negative", `${header}\n0,-1,1,1`, ":2: duration: expected"],
    ["empty", `${header}\n0,1,,1`, ":2: cpu: expected"],
    ["infinite", `${header}\n0,1e999,1,1`, ":2: duration: expected"],
    ["hexadecimal", `${header}\n0,1,0x10,1`, ":2: cpu: expected"],
    ["bytes as MiB", `${header}\n0,1,1,4294967296`, ":2: memory: expected"],
    ["a fraction as priority", `${header},priority\n0,1,1,1,0.5`, ":2: priority: expected a whole"],
    ["a backend", `${header},backend\n0,1,1,1,docker`, ":2: backend: expected one of fncall"],
    ["a date that does not exist", `${header}\n2025-02-29,1,1,1`, ":2: arrival: expected"],
    ["neither seconds nor Unix time", `${header}\n20250131093000,1,1,1`, ":2: arrival: expected"],
    ["a curve that starts late", `${header},use\n0,1,1,1,1 1 1`, ":2: use: step 1: at: expected 0"],
    ["a curve that goes back", `${header},use\n0,9,1,1,0 1 1|5 1 1|4 1 1`, ":2: use: step 3: at"],
    ["a short step", `${header},use\n0,9,1,1,0.3`, ":2: use: step 1: fields: expected"],
    ["a label without a value", `${header},node_labels\n0,1,1,1,gpu`, ":2: node_labels: expected"],
    ["after a cell of three lines", `${header},job\n0,1,1,1,"a\nb\nc"\nx,1,1,1,d`, ":5: arrival"],
    ["far down", `${header}\n${"0,1,1,1\n".repeat(50_000)}0,1,1,x`, ":50002: memory"],
    ["far down, quoted", `${header},job\n${'0,1,1,1,"a\nb"\n'.repeat(20_000)}x`, ":40002: arrival"],
  ]);
});

describe("ambiguous values", () => {
  refuses([
    ["a comma", `${header}\n0,"1,536",1,1`, ':2: duration: "1,536" may be thousands or a fraction'],
    [
      "a point among semicolons",
      "arrival;duration;cpu;memory\n0;1.536;1;1",
      ':2: duration: "1.536"',
    ],
    ["both marks", "arrival;duration;cpu;memory\n0.5;1,536;0,5;1", ':2: duration: "1,536" may'],
    ["day or month", `${header}\n3/4/2025,1,1,1\n4/4/2025,1,1,1`, ':3: arrival: "4/4/2025" may'],
    [
      "seconds and dates",
      `${header}\n5,1,1,1\n2025-01-01,1,1,1`,
      ":3: arrival: expected time from",
    ],
    [
      "a zone on some rows",
      `${header}\n2025-01-01T00:00Z,1,1,1\n2025-01-01T00:00,1,1,1`,
      ":3: arrival: expected timestamps with a zone",
    ],
  ]);
});

describe("wrong shapes", () => {
  refuses([
    ["empty", "", ": the file is empty"],
    ["only a header", header, ": no rows"],
    ["no header", "0,1,1,1\n", ":1: expected a header with the columns arrival, duration"],
    ["a misspelt column", "arrival,duraton,cpu,memory", ':1: no column "duration"; is "duraton"'],
    [
      "no such column",
      "arrival,End,cpu,memory",
      ':1: no column "duration"; add it, or give that name to one of "arrival", "End", "cpu"',
    ],
    ["a split timestamp", "Date,Time,duration,cpu,memory", ':1: "Date" and "Time" could each be'],
    [
      "a short year",
      `${header}\n25/01/31,1,1,1`,
      ':2: arrival: "25/01/31" may have the day or the year',
    ],
    ["a column twice", `${header},Memory (GiB)`, ":1: two columns give memory"],
    ["a row above the header", `0,1,1,1\n${header}\n0,1,1,1`, ":1: looks like a row"],
    ["unquoted decimal commas", `${header}\n0,1,5,1,1`, ":2: expected 4 cells, got 5"],
    ["an open quote", `${header},job\n0,1,1,1,"a\n0,1,1,1,b\n`, ":2: a quote is opened and never"],
    ["text after a quote", `${header},job\n0,1,1,1,"a"b\n`, ":2: a quoted cell does not end"],
    ["totals", `job,${header}\na,0,1,1,1\nTotal,0,1,1,1\n`, ":3: looks like a row of totals"],
    ["a newer version", `${header},dsec_version\nx,1,1,1,2`, ":2: the trace has format version 2"],
    ["a newer header", "at,dsec_version\n0,2", ":2: the trace has format version 2"],
    ["newer JSON", '{"at":0,"dsec_version":2}', ":1: the trace has format version 2"],
    ["cut JSON", `{${json}}\n{${json}`, ":2: expected one whole JSON object"],
    ["a JSON array", `[{${json}}]`, ":1: expected one whole JSON object"],
    ["a misspelt key", `{${json.replace("cpu", "cup")}}`, ':1: no value for "cpu"; is "cup"'],
    ["a key twice", `{${json},"CPU":2}`, ':1: "CPU" repeats another key'],
    ["a list as text", `{${json},"job":[1]}`, ":1: job: expected text or a number"],
    ["cut gzip", gzipSync(`${header}\n0,1,1,1\n`).subarray(0, -9), ": the gzip data is cut short"],
    ["a workbook", "PK\x03\x04....", ": is a zip archive or an Excel workbook"],
    ["a program", "\x7fELF\x02\x01\x01\0\0\0", ": is not text"],
  ]);
});

describe("limits", () => {
  const steps = "0 1 1|".repeat(limits.useSteps);
  const manyRows = "0,1,1,1,b\n".repeat(limits.lineChars / 9);
  refuses([
    ["line", `${header}\n${"1".repeat(limits.lineChars + 1)}`, ":2: the line is longer than"],
    ["open quote", `${header},job\n0,1,1,1,"a\n${manyRows}"`, ":2: a quote is opened and never"],
    ["columns", header + ",x".repeat(limits.columns), ":1: more than 256 columns"],
    ["text", `${header},job\n0,1,1,1,${"a".repeat(limits.textChars + 1)}`, ":2: job: expected at"],
    ["steps", `${header},use\n0,1,1,1,${steps}0 1 1`, ":2: use: more than 100,000 steps"],
    [
      "span",
      `${header}\n2001-01-01,1,1,1\n2025-01-01,1,1,1`,
      ":3: arrival: expected a time within",
    ],
    ["gzip", gzipSync(header + `\n${" ".repeat(2 ** 20)}`.repeat(40)), ": unpacks to over 300"],
  ]);
});

it("explains a missing file, a folder and an unknown format", async () => {
  const folder = folderWith();
  expect(await refusal(read(join(folder, "no.csv")))).toBe("no.csv: no such file or folder");
  expect(await refusal(read(folder))).toBe(": is a folder; name the trace file in it");
  expect(await refusal(read(folder, "opneb"))).toMatch(/^--format: .* did you mean "openb"\?$/);
});
