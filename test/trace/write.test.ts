import { lstatSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import fc from "fast-check";
import Papa from "papaparse";
import { expect, it } from "vitest";
import { Backend, Qos } from "../../src/core/model.ts";
import { limits } from "../../src/sim/trace/limits.ts";
import type { TraceRow } from "../../src/sim/trace/row.ts";
import { writeTrace } from "../../src/sim/trace/write.ts";
import { folderWith, read, refusal, row } from "./helpers.ts";

const awkward = fc.constantFrom(..."'\"=+-@,;|#{ \t\r\n\0\uFEFFa1é😀", "NA", "__proto__", "total");
const text = fc.oneof(fc.string({ unit: awkward, maxLength: 5 }), fc.string({ unit: "binary" }));
const seconds = fc
  .oneof(fc.nat(2_000_000), fc.maxSafeNat())
  .map((microseconds) => (microseconds % (limits.seconds * 1e6)) / 1e6);
const step = fc.record({
  atSeconds: seconds,
  cpuMilli: fc.nat(limits.cpuMilli),
  memoryMiB: fc.nat(limits.memoryMiB),
  idle: fc.boolean(),
});
const anyRow: fc.Arbitrary<TraceRow> = fc.record(
  {
    arrivalSeconds: seconds,
    durationSeconds: seconds,
    cpuMilli: fc.nat(limits.cpuMilli),
    memoryMiB: fc.nat(limits.memoryMiB),
    diskMiB: fc.nat(limits.diskMiB),
    gpuMilli: fc.nat(limits.gpuMilli),
    backend: fc.constantFrom(...Backend.literals),
    ...{ job: text, project: text, user: text, image: text, group: text },
    imageMiB: fc.nat(limits.diskMiB),
    priority: fc.integer({ min: -limits.priority, max: limits.priority }),
    qos: fc.constantFrom(...Qos.literals),
    nodeLabels: fc.dictionary(text, text, { maxKeys: 3 }),
    use: fc
      .array(step, { minLength: 1, maxLength: 4 })
      .map((steps) =>
        steps
          .toSorted((a, b) => a.atSeconds - b.atSeconds)
          .map((it, index) => (index === 0 ? { ...it, atSeconds: 0 } : it)),
      ),
  },
  { requiredKeys: ["arrivalSeconds", "durationSeconds", "cpuMilli", "memoryMiB"] },
);

it.each(["a.csv", "a.csv.gz", "a.jsonl", "a.jsonl.gz"])("%s reads back the same", async (name) => {
  const path = join(folderWith(), name);
  await fc.assert(
    fc.asyncProperty(fc.array(anyRow, { minLength: 1 }), async (rows) => {
      expect(await writeTrace(path, [rows.slice(0, 2), [], rows.slice(2)])).toBe(rows.length);
      const trace = await read(path);
      expect(trace.rows).toEqual(rows.toSorted((a, b) => a.arrivalSeconds - b.arrivalSeconds));
      expect(trace.format).toBe(name.split(".")[1]);
    }),
  );
});

it("writes the documented text", async () => {
  const folder = folderWith();
  const use = [
    { atSeconds: 0, cpuMilli: 500, memoryMiB: 200, idle: false },
    { atSeconds: 1.5, cpuMilli: 0, memoryMiB: 90, idle: true },
  ];
  const rows = [row(0.1 + 0.2, 2, 500, 64, { nodeLabels: { gpu: "T4" }, use })];
  await writeTrace(join(folder, "a.csv"), [rows]);
  await writeTrace(join(folder, "a.jsonl.gz"), [rows]);
  expect(readFileSync(join(folder, "a.csv"), "utf8")).toBe(
    "arrival,duration,cpu,memory,disk,gpu,backend,job,project,user,image,image_size,group," +
      "priority,qos,node_labels,use,dsec_version\n" +
      "0.3,2,0.5,64,,,,,,,,,,,,gpu=T4,0 0.5 200|1.5 0 90 idle,1\n",
  );
  expect(gunzipSync(readFileSync(join(folder, "a.jsonl.gz"))).toString()).toBe(
    '{"arrival":0.3,"duration":2,"cpu":0.5,"memory":64,"node_labels":{"gpu":"T4"},"use":' +
      '[{"at":0,"cpu":0.5,"memory":200},{"at":1.5,"cpu":0,"memory":90,"idle":true}],' +
      '"dsec_version":1}\n',
  );
});

it("writes no text that a spreadsheet would run", async () => {
  const path = join(folderWith(), "a.csv");
  const jobs = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\r=1"];
  await writeTrace(path, [jobs.map((job) => row(0, 1, 1, 1, { job }))]);
  const { data } = Papa.parse<{ job: string }>(readFileSync(path, "utf8").trim(), { header: true });
  expect(data.map((it) => it.job)).toEqual(jobs.map((job) => `'${job}`));
});

it.each(["a.csv", "a.csv.gz"])("leaves the old %s alone if the rows fail", async (name) => {
  const folder = folderWith({ [name]: "old" });
  function* failing(): Generator<TraceRow[]> {
    yield [row(0, 1, 1, 1)];
    throw new Error("source broke");
  }
  await expect(writeTrace(join(folder, name), failing())).rejects.toThrow("source broke");
  expect(readdirSync(folder)).toEqual([name]);
  expect(readFileSync(join(folder, name), "utf8")).toBe("old");
});

it("writes through a link", async () => {
  const folder = folderWith({ "real.csv": "old" });
  symlinkSync("real.csv", join(folder, "link.csv"));
  await writeTrace(join(folder, "link.csv"), [[row(0, 1, 1, 1)]]);
  expect(lstatSync(join(folder, "link.csv")).isSymbolicLink()).toBe(true);
  expect((await read(join(folder, "real.csv"))).rowCount).toBe(1);
});

it("explains a path that it cannot write", async () => {
  const folder = folderWith({ "folder.csv/file": "" });
  const refusalOf = (name: string): Promise<string> => refusal(writeTrace(join(folder, name), []));
  expect(await refusalOf("a.xlsx")).toMatch(/^a.xlsx: expected a name that ends in .csv/);
  expect(await refusalOf("no/a.csv")).toBe("no/a.csv: no such file or folder");
  expect(await refusalOf("folder.csv")).toBe("folder.csv: is a folder");
});
