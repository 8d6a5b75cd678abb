/** The dashboard in a real browser. It shares the cluster of monitoring.test.ts. */
import { afterAll, beforeAll, beforeEach, describe, expect, it } from "vitest";
import { chromiumPath, launchChromium } from "../lab/chromium.ts";
import { apiKey } from "./member.ts";
import { small } from "./rig.ts";

const slowly = { timeout: 30_000, interval: 200 };

export function describeDashboard(scene) {
  describe("the dashboard", () => {
    const [requests, complaints] = [[], []];
    let browser, page, served;

    beforeAll(async () => {
      if (!chromiumPath) return;
      browser = await launchChromium(chromiumPath);
      page = await browser.newPage();
      page.on("request", (it) => requests.push(`${it.method()} ${it.url()}`));
      page.on("console", (it) => complaints.push(it.text()));
      page.on("pageerror", (it) => complaints.push(it.message));
      served = await page.goto(`${scene().cluster.gateways[1].url}/dashboard`);
    });
    beforeEach(({ skip }) => skip(!browser, "no Chromium: install it, or set DSEC_CHROMIUM"));
    afterAll(() => browser?.close());

    const textOf = async (selector) => (await page.locator(selector).allTextContents()).join("|");
    const untilText = (selector, text) =>
      expect.poll(() => textOf(selector), slowly).toContain(text);
    async function signIn(key) {
      await page.getByLabel("API key").fill(key);
      await page.keyboard.press("Enter");
    }

    it("shows nothing without a good key", async () => {
      await signIn("wrong");
      await untilText("#refusal", "the API key is wrong");
      expect(await textOf("main")).toBe("");
      expect(complaints.splice(0)).toEqual([expect.stringContaining("401")]);
    });

    it("shows the cluster, and follows it", async () => {
      await signIn(` ${apiKey} `);
      await untilText("#running .value", "6");
      expect(await textOf("#memoryMiB")).toMatch(/of 8 GiB.*192 MiB requested/);
      expect(await textOf("#jobs tbody tr:first-child td")).toMatch(/^train\|default\|4\|/);
      expect(await textOf("#nodes td")).toContain("edge1cloud|ready|2|");
      expect(await textOf("#outcomes td")).toContain("timeout||1");
      expect(await page.locator("#gateways tbody tr").count()).toBe(2);

      const box = await scene().cluster.client.create({ ...small, job: "newcomer" });
      await untilText("#jobs", "newcomer");
      await box.remove();
    });

    it("follows the system's colours, and fits a phone", async () => {
      const ground = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
      const light = await ground();
      await page.emulateMedia({ colorScheme: "dark" });
      expect(await ground()).not.toBe(light);
      await page.setViewportSize({ width: 375, height: 700 });
      expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(375);
      expect((await page.locator("#scope").boundingBox()).height).toBeLessThan(30);
    });

    it("shows a project its own part, and its names as text, also after a reload", async () => {
      await page.getByRole("button", { name: "Sign out" }).click();
      expect(await page.evaluate(() => sessionStorage.length)).toBe(0);
      await signIn(scene().tenant.secret);
      await page.reload();
      await untilText("#scope", "Project tenant");
      expect(await textOf("#jobs td.name")).toBe(scene().hostileJob);
      expect(await page.locator("img, #nodes, #gateways").count()).toBe(0);
    });

    it("only reads, from its own gateway, with no key in a URL", () => {
      const { url } = scene().cluster.gateways[1];
      const allowed = new RegExp(`^GET ${url}/(dashboard(/|/\\w+\\.\\w+)?|v1/overview)$`);
      expect(requests.filter((it) => !allowed.test(it))).toEqual([]);
      expect(complaints).toEqual([]);
      const policy = served.headers()["content-security-policy"];
      expect(policy).toContain("default-src 'none'");
      expect(policy).not.toContain("unsafe");
    });

    it("says so while the gateway does not answer", async () => {
      await page.context().setOffline(true);
      await untilText("#trouble", "does not answer");
      expect(await textOf("#running .value")).toBe("2");
      await page.context().setOffline(false);
      await expect.poll(() => textOf("#trouble"), slowly).toBe("");
    });
  });
}
