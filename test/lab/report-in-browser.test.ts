import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import type { Browser, BrowserContextOptions, Page } from "playwright-core";
import { afterAll, beforeAll, beforeEach, expect, onTestFinished, test } from "vitest";
import { renderReport } from "../../src/lab/report/html.ts";
import type { SimulationResult } from "../../src/sim/result.ts";
import { chromiumPath, launchChromium } from "./chromium.ts";
import { makeEmptyResult, makeResult, makeResultNamed } from "./results.ts";

const allCharts = [
  ...["concurrency", "creates", "cpu", "memory", "waiting", "start-latency", "losses"],
  ...["balance", "node-sandboxes", "node-memory"],
];
const patiently = { timeout: 20_000 };

let browser: Browser | undefined;
let folder: string;

beforeAll(async () => {
  folder = mkdtempSync(join(tmpdir(), "dsec-report-"));
  if (chromiumPath) browser = await launchChromium(chromiumPath);
});
beforeEach(({ skip }) => skip(!browser, "no Chromium: install it, or set DSEC_CHROMIUM"));
afterAll(async () => {
  await browser?.close();
  rmSync(folder, { recursive: true });
});

/** Opens the report as a file. The test fails if the page logs, throws or requests anything. */
async function open(result: SimulationResult, options: BrowserContextOptions = {}): Promise<Page> {
  const path = join(folder, "report.html");
  const url = pathToFileURL(path).href;
  writeFileSync(path, renderReport(result));
  const page = await browser!.newPage({ offline: true, ...options });
  const complaints: string[] = [];
  page.on("console", (message) => complaints.push(message.text()));
  page.on("pageerror", (error) => complaints.push(error.message));
  page.on("request", (request) => request.url() !== url && complaints.push(request.url()));
  onTestFinished(async () => {
    await page.close();
    expect(complaints).toEqual([]);
  });
  await page.goto(url);
  return page;
}

/** For each chart, the colours of its opaque pixels that are not grey, as axes and grid are. */
function seriesColors(page: Page): Promise<Record<string, string[]>> {
  return page.evaluate(() => {
    const entries = [...document.querySelectorAll("canvas")].map((canvas) => {
      // Reading the chart's own canvas repeatedly would make Chromium log a warning.
      const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
      copy.drawImage(canvas, 0, 0);
      const { data } = copy.getImageData(0, 0, canvas.width, canvas.height);
      const colors = new Set<string>();
      for (let at = 0; at < data.length; at += 4) {
        if (data[at + 3] < 200) continue;
        const rgb = [data[at], data[at + 1], data[at + 2]];
        if (Math.max(...rgb) - Math.min(...rgb) > 80) colors.add(rgb.join());
      }
      return [canvas.closest("figure").id, [...colors]];
    });
    return Object.fromEntries(entries);
  });
}

async function drawnCharts(page: Page): Promise<string[]> {
  const charts = Object.entries(await seriesColors(page));
  return charts.filter(([, colors]) => colors.length > 0).map(([id]) => id);
}

async function readoutAt(page: Page, id: string, share: number): Promise<string> {
  const plot = page.locator(`#${id} .u-over`);
  const { width } = await plot.boundingBox();
  await plot.hover({ position: { x: share * width, y: 100 } });
  return page.locator(`#${id} .readout`).innerText();
}

const overflowPixels = (page: Page): Promise<number> =>
  page.evaluate(() => document.documentElement.scrollWidth - innerWidth);

test.for([
  ["a day", makeResult({ cloudNodes: 20 })],
  ["months on 10,000 nodes", makeResult({ points: 1024, stepSeconds: 8000, nodes: 10_000 })],
] as const)("every chart of %s is drawn", async ([, result]) => {
  const page = await open(result);
  expect(await drawnCharts(page)).toEqual(allCharts);
  expect(await page.innerText("body")).toContain("Simulated, not measured");
  expect(await page.textContent("main")).not.toMatch(/NaN|undefined|Infinity|∞/);
});

test("one second on one node, without losses, is drawn", async () => {
  const result = makeResult({ points: 1, stepSeconds: 1, nodes: 1, lossless: true });
  const page = await open({
    ...result,
    placement: { ...result.placement, peakWaiting: 1 },
    timeline: { ...result.timeline, waiting: [1], peakCreatesPerSecond: [1] },
  });
  expect(await drawnCharts(page)).toEqual(allCharts.filter((id) => id !== "losses"));
  expect(await page.innerText("#losses")).toContain("No losses");
  expect(await readoutAt(page, "concurrency", 0.9)).toBe("0 to 1s\nLive: 840");
});

test("a run without sandboxes says so", async () => {
  const page = await open(makeEmptyResult());
  expect(await page.innerText("main")).toContain("requested no sandboxes");
  expect(await page.locator("canvas").count()).toBe(0);
});

test("hostile names stay text", async () => {
  const name = `</title></script><!--<script>alert(1)</script><img src=x> "'&amp; $& ${"w".repeat(300)}`;
  const page = await open(makeResultNamed(name));
  expect(await page.title()).toContain(name);
  // The heading, three lines under it, two checks, a note, a pool and two projects.
  expect(await page.getByText(name, { exact: true }).count()).toBe(10);
  expect(await page.locator("img").count()).toBe(0);
  expect(await drawnCharts(page)).toEqual(allCharts);
  expect(await overflowPixels(page)).toBe(0);
});

test("the charts follow the theme and shrink to a phone", async () => {
  const page = await open(makeResult(), { colorScheme: "light" });
  const nodeColors = async (): Promise<string[]> => (await seriesColors(page))["node-memory"];
  expect(await nodeColors()).toContain("31,102,204");
  await page.emulateMedia({ colorScheme: "dark" });
  await expect.poll(nodeColors, patiently).toContain("98,164,255");
  await page.setViewportSize({ width: 320, height: 700 });
  const width = async (): Promise<number> =>
    (await page.locator("#cpu canvas").boundingBox()).width;
  await expect.poll(width, patiently).toBeLessThan(320);
  expect(await overflowPixels(page)).toBe(0);
});

test("the keyboard hides a series", async () => {
  const page = await open(makeResult());
  const evicted = "238,138,43";
  expect((await seriesColors(page)).losses).toContain(evicted);
  await page.getByRole("checkbox", { name: "evicted" }).press("Space");
  const { losses } = await seriesColors(page);
  expect(losses).not.toContain(evicted);
  expect(losses).not.toEqual([]);
});

test("zooming one chart zooms the others, until a double click", async () => {
  const page = await open(makeResult());
  const plot = page.locator("#concurrency .u-over");
  await plot.hover();
  const { x, y, width } = await plot.boundingBox();
  await page.mouse.down();
  await page.mouse.move(x + 0.75 * width, y + 100, { steps: 4 });
  await page.mouse.up();
  expect(await readoutAt(page, "memory", 0.05)).toMatch(/^12h .*\nRequested: \d+ TiB/);
  await plot.dblclick();
  expect(await readoutAt(page, "memory", 0.05)).toMatch(/^1h /);
});

test("without scripts, the values are still there", async () => {
  const result = makeResult();
  const page = await open(result, { javaScriptEnabled: false });
  await page.click("#concurrency summary");
  const peak = result.peakConcurrent.toLocaleString("en-US");
  expect(await page.innerText("#concurrency table")).toContain(peak);
  expect(await page.isVisible("#concurrency .plot")).toBe(false);
});
