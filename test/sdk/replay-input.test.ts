import { createHash } from "node:crypto";
import { Readable } from "node:stream";
import { gzipSync } from "node:zlib";
import { expect, it } from "vitest";
import { Dsec } from "../../src/sdk/index.ts";
import { compareResults } from "../../src/sdk/replay/compare.ts";
import { valuesIn } from "../../src/sdk/replay/lines.ts";
import { resultOf } from "../../src/sdk/result.ts";
import { collect, failureOf } from "../live/rig.ts";
import { fakeGateway } from "./fake-gateway.ts";

const none = { base64: "", totalBytes: 0, omittedBytes: 0, omittedAt: 0 };
const end = { outcome: "exited", exitCode: 0, signal: null, platformFault: false, durationMs: 1 };
const content = { bytes: 2, sha256: createHash("sha256").update("hi").digest("hex") };
const entries = [
  { type: "created", format: 1, request: { image: "tiny" }, secrets: [], digests: [] },
  { type: "write-file", path: "/é😀\u2028", user: null, mode: null, ...content, base64: "aGk=" },
  { type: "command", command: "c", request: { command: "true" } },
  { type: "result", command: "c", end, stdout: none, stderr: none },
].map((it, step) => ({ sandbox: "sb-1-1-1", step, atMs: 0, ...it }));

const linesOf = (list) => list.map((it) => `${JSON.stringify(it)}\n`).join("");
const plain = linesOf(entries);
const powerShell = Buffer.from(`\uFEFF${plain.replaceAll("\n", "\r\n")}`, "utf16le");
const changed = (step, change) => linesOf(entries.with(step, { ...entries[step], ...change }));

it.each([
  [
    "byte order marks",
    plain.replace(/^(?={)/gm, (_, at) => (at === 0 || plain[at - 1] === "\n" ? "\uFEFF" : "")),
  ],
  ["CRLF and blank lines", `\r\n${plain.replaceAll("\n", "\r\n \r\n")}`],
  ["no last newline", plain.trimEnd()],
  ["gzip", gzipSync(plain)],
  ["UTF-16", powerShell],
  ["big-endian UTF-16 in gzip", gzipSync(Buffer.from(powerShell).swap16())],
])("reads a trajectory with %s, a byte at a time", async (_, file) => {
  const bytes = Readable.from([...Buffer.from(file)].map((it) => Buffer.of(it)));
  expect((await collect(valuesIn("file", bytes))).map((it) => it.value)).toEqual(entries);
});

it.each([
  [`\n${plain.slice(0, -9)}`, /line 5: is damaged or cut short/],
  [gzipSync(plain).subarray(0, -30), /gzip data is cut short/],
  [Buffer.from(plain, "latin1"), /line 2: is not UTF-8/],
  [JSON.stringify(entries, null, 2), /line 1: expected one entry on each line/],
  [`${plain}7`, /line 5: expected an entry/],
  ["", /no entries/],
  [linesOf(entries.toSpliced(1, 1)), /line 2: expected step 1 of sb-1-1-1, got 2; .* missing/],
  [plain + plain, /line 5: expected step 4 of sb-1-1-1, got 0; .* repeated/],
  [linesOf(entries.slice(2)), /line 1: .* begins with step 2/],
  [changed(0, { format: 2, request: 7 }), /line 1: has format 2.*newer dsec/],
  [changed(0, { secrets: ["A", "toString"] }), /secrets: give A, toString:/],
  [changed(1, { base64: "aGo=" }), /line 2: its base64 is damaged/],
  [changed(1, { base64: null }), /line 2: .*too large to keep/],
  [changed(2, { request: null }), /line 3: .*too large to keep/],
  [changed(2, { request: { timeoutMs: -1 } }), /line 3: request.timeoutMs: expected a whole/],
  [changed(3, { command: "other" }), /line 4: no command other/],
  [changed(3, { step: "3" }), /line 4: step: expected/],
])("refuses bad trajectory %# before it sends any request", async (file, message) => {
  const { url, stop } = await fakeGateway([]);
  await stop();
  const source = Readable.from([Buffer.from(file)], { objectMode: false });
  const error = await failureOf(new Dsec({ url, retryMs: 0 }).replay(source));
  expect(error).toMatchObject({ code: "invalid", message: expect.stringMatching(message) });
});

it("gives up on a line without an end", async () => {
  const piece = Buffer.alloc(2 ** 20, "x");
  async function* endless() {
    for (;;) yield piece;
  }
  const error = await failureOf(collect(valuesIn("file", endless())));
  expect(error.message).toBe("file, line 1: has over 128 MiB");
});

it("compares only the length of an output that the log has dropped", () => {
  const dropped = (bytes) => ({ ...none, totalBytes: bytes, omittedBytes: bytes });
  const replayed = resultOf("c", end, { ...none, base64: "aGk=", totalBytes: 2 }, none);
  const compare = (stdout) => compareResults({ ...entries[3], stdout }, replayed);
  expect(compare(dropped(2))).toEqual([]);
  expect(compare(dropped(3))).toEqual([
    { field: "stdout", recorded: "3 bytes", replayed: "2 bytes" },
  ]);
  expect(compare(none)).toEqual([{ field: "stdout", recorded: "", replayed: "hi" }]);
});
