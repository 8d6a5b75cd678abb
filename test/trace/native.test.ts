import { gzipSync } from "node:zlib";
import { describe, expect, it } from "vitest";
import { fileWith, read, row, rowsOf } from "./helpers.ts";

const header = "arrival,duration,cpu,memory";
const clean = `${header},job\n0,12.345,0.5,4096,café\n1.5,3600,2,512,b\n`;
const expected = [
  row(0, 12.345, 500, 4096, { job: "café" }),
  row(1.5, 3600, 2000, 512, { job: "b" }),
];

function withArrivals(first: string, second: string): string {
  return clean.replace("\n0,", `\n${first},`).replace("\n1.5,", `\n${second},`);
}

describe("a trace as people save it gives the same rows", () => {
  const variants: Record<string, string | Uint8Array> = {
    clean,
    "no last newline": clean.trimEnd(),
    BOM: `\uFEFF${clean}`,
    CRLF: clean.replaceAll("\n", "\r\n"),
    CR: clean.replaceAll("\n", "\r"),
    "UTF-16": Buffer.from(`\uFEFF${clean}`, "utf16le"),
    "UTF-16 big-endian without a BOM": Buffer.from(clean, "utf16le").swap16(),
    "Windows-1252": Buffer.from(clean, "latin1"),
    gzip: gzipSync(clean),
    "two gzip members": Buffer.concat([gzipSync(clean.slice(0, 40)), gzipSync(clean.slice(40))]),
    tabs: clean.replaceAll(",", "\t"),
    semicolons: clean.replaceAll(",", ";"),
    "decimal commas": clean.replaceAll(",", ";").replaceAll(".", ","),
    "decimal commas and tabs": clean.replaceAll(",", "\t").replaceAll(".", ","),
    "thousands points": clean.replaceAll(",", ";").replaceAll(".", ",").replace("3600", "3.600"),
    "thousands commas": clean.replace("4096", '"4,096"').replace("3600", '"3,600.0"'),
    "every cell quoted, CRLF": clean.replace(/[^,\n]+/g, '"$&"').replaceAll("\n", "\r\n"),
    "spaces around cells": clean.replaceAll(",", " , "),
    "header case": clean.replace(header, "Arrival, DURATION ,Cpu,Memory"),
    "blank lines": `\n${clean.replaceAll("\n", "\n\n,,,,\n")}`,
    "a title with a stray quote": `"Monday, cpu, memory\n\n${clean}`,
    "trailing delimiters": clean.replaceAll("\n", ",\n"),
    "a comment": `${clean}# the end\n`,
    "two files joined": clean.replace("\n1.5", `\n${header},job\n1.5`),
    unsorted: `${header},job\n1.5,3600,2,512,b\n0,12.345,0.5,4096,café\n`,
    "other column order":
      "job,memory,cpu,duration,arrival\ncafé,4096,.5,12.345,0\nb,512,2,3.6e3,1.5",
    "units in cells": `${header},job\n0s,12345ms,500m,4 GiB,café\n1.5s,1h,2 cores,0.5G,b\n`,
    "a clock as duration": clean.replace("3600", "1:00:00").replace("4096", "4Gi"),
    "units in the header":
      "arrival_ms,Duration (s),cpuMilli,memory [GiB],job\n0,12.345,500,4,café\n1500,3600,2000,0.5,b",
    "ISO timestamps": withArrivals("2025-01-31T23:59:59Z", "2025-02-01T02:00:00.5+02:00"),
    "timestamps without a zone": withArrivals("2024-02-29 23:59:59.25", "2024-03-01 00:00:00.75"),
    "American timestamps": withArrivals("1/31/2025 11:59:59 PM", "2/1/2025 12:00:00.5 AM"),
    "British timestamps": withArrivals("31/01/2025 23:59:59", "01/02/2025 00:00:00.5"),
    "either order within a day": withArrivals("3/4/2025 9:00", "3/4/2025 9:00:01.5"),
    "American Excel's short years": withArrivals("1/31/25 23:59:59", "2/1/25 0:00:00.5"),
    "short years with dots": withArrivals("31.01.25 23:59:59", "01.02.25 00:00:00.5"),
    "month names": withArrivals("31-Jan-25 23:59:59", '"February 1, 2025 12:00:00.5 AM"'),
    "people's names for the columns":
      "Start time;Runtime (s);vCPUs;RAM (GB);Job\n0;12,345;0,5;4;café\n1,5;3600;2;0,5;b",
    "such a name beside the real one": `${header},job,start\n0,12.345,.5,4G,café,7\n1.5,1h,2,512,b,8`,
    "Unix seconds": withArrivals("1738367999.1", "1738368000.6"),
    "Unix milliseconds": withArrivals("1738367999100", "1738368000600"),
    "Unix nanoseconds": withArrivals("1738367999100000000", "1738368000600000000"),
    "JSON Lines":
      '{"arrival":0,"duration":12.345,"cpu":"500m","memory":"4G","job":"café","gpu":null}\r\n\n' +
      '{"Arrival":1.5,"duration":"1h","cpu":2,"memory":512,"job":"b"}',
  };
  it.each(Object.keys(variants))("%s", async (name) => {
    expect(await rowsOf(variants[name]!)).toEqual(expected);
  });
});

it("keeps numeric arrivals, rounds times to microseconds and sizes up", async () => {
  const trace = await read(fileWith(`${header}\n100.0000004,0.0000016,1,0.2\n50,1,1,1\n`));
  expect(trace.rows).toEqual([row(50, 1, 1000, 1), row(100, 0.000002, 1000, 1)]);
  expect(trace).toMatchObject({ format: "csv", rowCount: 2, spanSeconds: 100, notes: [] });
});

it("counts timestamps from the earliest, wherever it is", async () => {
  const trace = await read(fileWith(`${header}\n2025-01-02,1,1,1\n2025-01-01,2,1,1\n`));
  expect(trace.rows).toEqual([row(0, 2, 1000, 1), row(86_400, 1, 1000, 1)]);
  expect(trace.spanSeconds).toBe(86_400);
});

it("reads every optional column", async () => {
  const trace = await read(
    fileWith(
      `${header},disk,gpu,backend,image size,priority,QoS,node_labels,use\n` +
        "0,9,1,1,2G,0.5,MicroVM,1GiB,-3,Best Effort,gpu=T4; zone=a,0 500m 1G|2.5 0 10 idle\n" +
        "1,9,1,1,NA,,,,,,,\n",
    ),
  );
  const use = [
    { atSeconds: 0, cpuMilli: 500, memoryMiB: 1024, idle: false },
    { atSeconds: 2.5, cpuMilli: 0, memoryMiB: 10, idle: true },
  ];
  expect(trace.rows).toEqual([
    row(0, 9, 1000, 1, {
      ...{ diskMiB: 2048, gpuMilli: 500, backend: "microvm", imageMiB: 1024, priority: -3 },
      ...{ qos: "best-effort", nodeLabels: { gpu: "T4", zone: "a" }, use },
    }),
    row(1, 9, 1000, 1),
  ]);
  expect(trace.hasUse).toBe(false);
});

it("notes everything that it leaves out or assumes", async () => {
  const path = fileWith(`Monday\n${header},projcet,colour\n45682.4,1,1,1\n45683.5,1,1,1\n# end\n`);
  expect((await read(path)).notes).toEqual([
    `skipped text above the table (1 line, at ${path}:1)`,
    'ignored the unknown column "projcet"; did you mean "project"?',
    'ignored the unknown column "colour"',
    `a row is short of cells; its last ones are taken as empty (2 lines, the first at ${path}:3)`,
    `skipped a comment (1 line, at ${path}:5)`,
    "arrivals are taken as seconds; if they are spreadsheet dates, format them as dates",
  ]);
});

it("notes a column that it takes for another, and memory that may be in GiB", async () => {
  const notesOf = async (text: string) => (await read(fileWith(text))).notes;
  expect(await notesOf("Submitted,duration,cpu,RAM\n0,1,1,4\n0,1,1,16\n")).toEqual([
    'took the column "Submitted" as arrival',
    'took the column "RAM" as memory',
    'bare memory is taken as MiB, and no row has over 16; if they are GiB, name the column "memory (GiB)"',
  ]);
  expect(await notesOf(`${header} (MiB)\n0,1,1,16\n`)).toEqual([]);
  expect(await notesOf(`${header}\n0,1,1,16MiB\n`)).toEqual([]);
});

it("stays native when its extra columns are another format's", async () => {
  const content = `${header},app,func,end_timestamp\n0,1,2,3,a,f,9\n`;
  expect(await rowsOf(content)).toEqual([row(0, 1, 2000, 3)]);
});

it("keeps characters and quoted cells that straddle chunks", async () => {
  const job = `${"😀é".repeat(50)}\n`.repeat(20) + "end";
  const lines = Array.from({ length: 200 }, (_, index) => `${index},1,1,1,"${job}"\n`);
  const trace = await read(fileWith(`${header},job\n${lines.join("")}`));
  expect(trace.rows).toEqual(lines.map((_, index) => row(index, 1, 1000, 1, { job })));
  expect(trace.notes).toEqual([]);
});
