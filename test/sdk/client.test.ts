import { inspect } from "node:util";
import { expect, it, onTestFinished, vi } from "vitest";
import { isPlatformFault, Outcome } from "../../src/core/model.ts";
import { Dsec, DsecError } from "../../src/sdk/index.ts";
import { folderWith } from "../cli/bin.ts";
import { fakeGateway, finished, output, problem, reply } from "./fake-gateway.ts";

it("agrees with the core on whose fault each outcome is", () => {
  const faults = Outcome.literals.map((outcome) => new DsecError("ended", "", { outcome }));
  expect(faults.map((it) => it.platformFault)).toEqual(Outcome.literals.map(isPlatformFault));
});

it("marks a cut in the text, and not in the bytes", async () => {
  const { box } = await fakeGateway([finished(output("headtail", 92, 4))]);
  const result = await box.run("yes");
  const stdout = "head\n[... 92 bytes omitted ...]\ntail";
  expect({ ...result }).toMatchObject({ stdout, truncated: true, stdoutTotalBytes: 100 });
  expect(result.stdoutBytes).toEqual(Buffer.from("headtail"));
  expect(JSON.parse(JSON.stringify(result))).toMatchObject({ stdout, exitCode: 0 });
  expect(inspect(result)).toContain("92 bytes omitted");
});

it.each([
  ["label", ({ dsec }) => dsec.removeMany({ job: "j", label: { a: "b" } })],
  ["labels.run", ({ dsec }) => dsec.removeMany({ labels: { run: undefined } })],
  ["labels", ({ dsec }) => dsec.removeMany({ job: "j", labels: new Map([["a", "b"]]) })],
  ["id", ({ dsec }) => dsec.sandbox("").remove()],
  ["count", ({ dsec }) => dsec.create({ image: "a", count: 2 })],
  ["count", ({ dsec }) => dsec.createMany(1.5, { image: "a" })],
  ["onStdOut", ({ box }) => box.run("a", { onStdOut() {} })],
  ["lossless", ({ box }) => box.run("a", { lossless: true })],
  ["stdin", ({ box }) => box.run("a", { stdin: 5 })],
  ["owner", ({ box }) => box.files.write("a", "b", { owner: "c" })],
  ["localPath", ({ box }) => box.files.upload(`${folderWith()}/missing`, "b")],
  ["path", ({ box }) => box.fetch(80, "no-slash")],
  ["url", () => new Dsec({ url: "localhost:1" })],
])("refuses a bad %s, and sends nothing", async (field, act) => {
  const gateway = await fakeGateway([reply({})]);
  await expect(async () => act(gateway)).rejects.toMatchObject({ code: "invalid", field });
  expect(gateway.requests).toEqual([]);
});

it("lists every page", async () => {
  const pages = [
    reply({ sandboxes: [{ id: "a" }], next: "a" }),
    reply({ sandboxes: [{ id: "b" }], next: null }),
  ];
  const { dsec, requests } = await fakeGateway(pages);
  expect(await dsec.list({ labels: { x: "1&2", y: true } })).toEqual([{ id: "a" }, { id: "b" }]);
  expect(requests[1].url).toBe("/v1/sandboxes?label=x%3D1%262&label=y&after=a");
});

it("tells a service's errors from the gateway's, and stays within the port's route", async () => {
  const own = problem(502, "port-closed", { "x-dsec-problem": "1" });
  const { box, requests } = await fakeGateway([problem(503, "unavailable"), own]);
  const response = await box.fetch(80, "/../../x?a=b", { headers: { Authorization: "mine" } });
  expect([response.status, (await response.json()).code]).toEqual([503, "unavailable"]);
  expect(requests[0].url).toBe("/v1/sandboxes/box/ports/80/x?a=b");
  expect(requests[0].headers).toMatchObject({ authorization: "mine", "x-dsec-key": "secret" });
  await expect(box.fetch(80)).rejects.toMatchObject({ code: "port-closed", platformFault: false });
});

it("reads client.env only if neither the URL nor the key is given", async () => {
  const url = "http://127.0.0.1:1234";
  const folder = folderWith({
    "client.env": `export DSEC_URL=${url}\nexport DSEC_API_KEY='it'\\''s'\n`,
  });
  vi.resetModules();
  vi.doMock("../../src/sdk/data-folder.ts", () => ({ defaultDataFolder: () => folder }));
  vi.stubEnv("DSEC_URL", "").stubEnv("DSEC_API_KEY", "");
  onTestFinished(() => vi.unstubAllEnvs());
  const { settingsOf } = await import("../../src/sdk/settings.ts");
  expect(settingsOf({})).toMatchObject({ urls: [new URL(url)], apiKey: "it's" });
  expect(settingsOf({ url }).apiKey).toBeUndefined();
});
